// Chooses the screen. A wide window shows Home beside it; a narrow one shows one at a time.
import { useSignalEffect } from "@preact/signals";
import { isOutcomeNote } from "../model/cards";
import { isFilteredOut } from "../model/filter";
import { arrival } from "../model/session";
import { hosts, workspaces } from "../model/hosts";
import { viewedFile } from "../parts/files";
import { Bar, Empty } from "../parts/frame";
import { lazy } from "../parts/lazy";
import { previewOf } from "../parts/markdown";
import { Confirmation, toSentence, showToast, Toasts } from "../parts/overlays";
import { path } from "../parts/router";
import { announceLateWithdrawal, Undeliverable } from "../parts/unsent";
import { ARCHIVE, CHANGES, HOME, NEW_THREAD, PAIR, SEARCH, SETTINGS, THREAD } from "../paths";
import { Home } from "./home";
import { NewThread } from "./new-thread";
import { Pair } from "./pair";
import { Conversation } from "./thread";

const AgentChanges = lazy(async () => (await import("./changes")).AgentChanges);
const Archive = lazy(async () => (await import("./archive")).Archive);
const Search = lazy(async () => (await import("./search")).Search);
const Settings = lazy(async () => (await import("./settings")).Settings);
const Viewer = lazy(async () => (await import("../parts/viewer")).Viewer);

export function App() {
  useSignalEffect(announceArrival);
  useSignalEffect(announceLateWithdrawal);
  const at = path.value;
  const code = at.startsWith(PAIR) ? at.slice(PAIR.length) : undefined;
  const screen = screenAt(at);
  return (
    <>
      {code !== undefined || hosts.value.length === 0 ? (
        <Pair key={code} code={code ?? ""} />
      ) : (
        <main class={screen ? "panes deep" : "panes"}>
          <Home />
          {screen ?? (
            <section class="screen vacant">
              <Empty title="No thread is open">Choose one on the left, or start a new one.</Empty>
            </section>
          )}
        </main>
      )}
      {viewedFile.value && <Viewer key={viewedFile.value} viewed={viewedFile.value} />}
      <Toasts />
      <Confirmation />
    </>
  );
}

export function StorageFailure({ error }: { error: unknown }) {
  return (
    <Empty title="mship cannot use this browser's storage">
      {toSentence(error)} Allow this site to store data, then try again.
      <button class="button" onClick={() => location.reload()}>
        Try again
      </button>
    </Empty>
  );
}

function screenAt(at: string) {
  if (at === NEW_THREAD) return <NewThread />;
  if (at === SEARCH) return <Search />;
  if (at === ARCHIVE) return <Archive />;
  if (at === SETTINGS) return <Settings />;
  const prefix = [THREAD, CHANGES].find((it) => at.startsWith(it));
  if (!prefix) return undefined;

  const [hostId, workspaceId, target] = at.slice(prefix.length).split("/");
  const workspace = workspaces.value.find(({ host, id }) => host.id === hostId && id === workspaceId);
  if (workspace && target) {
    if (prefix === CHANGES) return <AgentChanges key={at} workspace={workspace} agent={target} />;
    return <Conversation key={at} workspace={workspace} id={target} />;
  }
  const mayAppear = hosts.value.some(
    ({ id, hasListedWorkspaces }) => id === hostId && !hasListedWorkspaces.value,
  );
  return (
    <section class="screen">
      <Bar>
        <h1>{prefix === CHANGES ? "Changes" : "Thread"}</h1>
      </Bar>
      <div class="scroller">
        <Empty title={mayAppear ? "Waiting for the host…" : "No such workspace"} />
        <Undeliverable />
      </div>
    </section>
  );
}

/** An app in view gets no push, so this shows a toast, unless the message is already on screen. */
function announceArrival(): void {
  if (!arrival.value) return;
  const { workspace, message } = arrival.value;
  arrival.value = undefined;
  const href = workspace.pathOf(message.thread_id);
  const thread = workspace.thread(message.thread_id);
  const isOnScreen = path.value === href || (path.value === HOME && !isFilteredOut(workspace));
  if (thread && !isOnScreen && !isOutcomeNote(message))
    showToast({ title: thread.subject, text: previewOf(thread), href });
}
