// Taking a queued message back, and the messages whose workspace is gone.
import { newThread } from "../model/drafts";
import { hosts, workspaces } from "../model/hosts";
import { allOutgoing, withdrawnTooLate } from "../model/outbox";
import type { Workspace } from "../model/workspace";
import { NEW_THREAD } from "../paths";
import type { Outgoing } from "../storage/database";
import { removeOutgoing } from "../storage/outbox";
import { runAction, showToast } from "./overlays";
import { go } from "./router";

export function TakeBack({ workspace, outgoing }: { workspace: Workspace; outgoing: Outgoing }) {
  if (outgoing.isWithdrawn)
    return <p class="hint">It does not count, unless the host has stored it already.</p>;
  if (workspace.host.updateNeeded(["withdraw"])) return null;
  return (
    <div class="remedies take-back">
      <button onClick={() => runAction(() => workspace.outbox.withdraw([outgoing]))}>Take back</button>
    </div>
  );
}

export function announceLateWithdrawal(): void {
  const outgoing = withdrawnTooLate.value;
  if (outgoing)
    showToast({ title: "Too late to take back: the host has it", text: outgoing.display.slice(0, 80) });
}

/** Moves a message into the draft of a new thread. The draft keeps its workspace, so that no other gets it unasked. */
export function editAsNewThread({ host, workspace, submission }: Outgoing): void {
  newThread.text.append(submission.text ?? "");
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
          {outgoing.submission.text && <button onClick={edit}>Edit</button>}
          <button onClick={discard}>Discard</button>
        </div>
      </article>
    );
  });
}
