// The upload of a queued message, taking one back, and the messages whose workspace is gone.
import { formatSize } from "../files/size";
import { DraftFiles } from "../model/draft-files";
import { draftAt, newThread } from "../model/drafts";
import { hosts, workspaces } from "../model/hosts";
import { allOutgoing, withdrawnTooLate } from "../model/outbox";
import type { Workspace } from "../model/workspace";
import { canTransfer } from "../model/transfers";
import { NEW_THREAD } from "../paths";
import type { Outgoing } from "../storage/database";
import { removeOutgoing } from "../storage/outbox";
import { runAction, showToast, toSentence } from "./overlays";
import { go } from "./router";

export function Upload({ workspace, outgoing }: { workspace: Workspace; outgoing: Outgoing }) {
  const progress = workspace.outbox.uploader.progressOf(outgoing);
  const bytes = progress?.bytes ?? 0;
  const total = (outgoing.submission.files ?? []).reduce((sum, { size }) => sum + size, 0);
  return (
    <>
      {canTransfer(workspace) ? (
        <p class="upload">
          <progress aria-label="Upload" value={bytes} max={total} />
          {formatSize(bytes)} of {formatSize(total)}
        </p>
      ) : (
        <p class="hint">Files wait on this phone until {workspace.host.name} is back and the app is open.</p>
      )}
      {progress?.retryError && <p class="rejection">{toSentence(progress.retryError)} Trying again.</p>}
      <div class="remedies">
        <button onClick={() => runAction(() => workspace.outbox.withdraw([outgoing]))}>Cancel</button>
      </div>
    </>
  );
}

export function TakeBack({ workspace, outgoing }: { workspace: Workspace; outgoing: Outgoing }) {
  if (outgoing.isWithdrawn)
    return <p class="hint">It does not count, unless the host has stored it already.</p>;
  if (workspace.host.updateNeeded(["withdraw"])) return <Discard outgoing={outgoing} />;
  return (
    <div class="remedies take-back">
      <button onClick={() => runAction(() => workspace.outbox.withdraw([outgoing]))}>Take back</button>
    </div>
  );
}

/** For a host that takes nothing back. A message that its broker cannot carry would otherwise block the outbox. */
function Discard({ outgoing }: { outgoing: Outgoing }) {
  const discard = async () => {
    await removeOutgoing([outgoing]);
    showToast({ title: "Discarded", text: "A copy that was sent may still arrive." });
  };
  return (
    <div class="remedies take-back">
      <button onClick={() => runAction(discard)}>Discard</button>
    </div>
  );
}

export function announceLateWithdrawal(): void {
  const outgoing = withdrawnTooLate.value;
  if (outgoing)
    showToast({ title: "Too late to take back: the host has it", text: outgoing.display.slice(0, 80) });
}

/** Only what was typed or attached can be edited. An option such as "Allow" means nothing as a message. */
export function isEditable({ submission }: Outgoing): boolean {
  return Boolean(submission.text) || submission.files !== undefined;
}

/** Moves a message into the draft of its thread. */
export function editInThread({ host, workspace, submission }: Outgoing, thread: string): void {
  draftAt(host, workspace, thread).append(submission.text ?? "");
  new DraftFiles(host, workspace, thread).appendStored(submission.files);
}

/** Moves a message into the draft of a new thread. The draft keeps its workspace, so that no other gets it unasked. */
export function editAsNewThread({ host, workspace, submission }: Outgoing): void {
  newThread.text.append(submission.text ?? "");
  new DraftFiles().appendStored(submission.files);
  newThread.workspace.set([host, workspace].join());
  if (submission.subject) newThread.subject.set(submission.subject);
}

export function Undeliverable() {
  const entries = allOutgoing.value.filter(
    (it) =>
      hosts.value.some(({ id }) => id === it.host) &&
      !workspaces.value.some(({ host, id }) => host.id === it.host && id === it.workspace),
  );
  return entries.map((outgoing) => {
    const discard = () => runAction(() => removeOutgoing([outgoing]));
    const edit = () => {
      editAsNewThread(outgoing);
      go(NEW_THREAD);
      discard();
    };
    return (
      <article key={outgoing.submission.id} class="undeliverable" aria-label="Not sent">
        <p class="rejection">Not sent: the host no longer has the workspace {outgoing.workspace}.</p>
        <p dir="auto">{outgoing.display}</p>
        <div class="remedies">
          {isEditable(outgoing) && <button onClick={edit}>Edit</button>}
          <button onClick={discard}>Discard</button>
        </div>
      </article>
    );
  });
}
