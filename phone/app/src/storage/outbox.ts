// The outbox: what the operator wrote, from before it is first sent until the host has stored it.
import { type HostVersion, outdatedSide } from "../link/version";
import {
  type Feature,
  type IdentifiedSubmission,
  randomId,
  type Submission,
  TEXT_BYTES,
  type WireError,
} from "../protocol";
import { broadcastChange, database, type Outgoing, type WorkspaceKey } from "./database";

export async function readOutbox(): Promise<Outgoing[]> {
  return (await database()).getAll("outbox");
}

/**
 * Resolves once the message is on disk. A second answer to one card returns the first.
 * `needs` names the features that `content` relies on: a host without them would silently ignore those fields.
 */
export async function enqueue(
  [host, workspace]: WorkspaceKey,
  content: Omit<Submission, "id">,
  display: string,
  needs?: Feature[],
): Promise<Outgoing> {
  // Past the packet limit a broker disconnects without a receipt, and the message would block all later ones.
  if (new Blob([JSON.stringify(content.text ?? "")]).size - '""'.length > TEXT_BYTES) {
    throw new Error(`the text is too large: the limit is ${TEXT_BYTES / 1024} KiB`);
  }
  const tx = (await database()).transaction("outbox", "readwrite", { durability: "strict" });
  const earlier =
    content.answer && answerTo(content.answer.card, queuedFor([host, workspace], await tx.store.getAll()));
  if (earlier) return earlier;

  const outgoing = {
    host,
    workspace,
    submission: { ...content, id: randomId() },
    needs,
    display,
    createdAt: new Date().toISOString(),
  };
  await Promise.all([tx.store.add(outgoing), tx.done]);
  await broadcastChange("outbox");
  return outgoing;
}

export function markRejected(outgoing: Outgoing, { error, code }: WireError): Promise<void> {
  return rewrite([outgoing], { ...outgoing, error, code });
}

export function removeOutgoing(entries: Outgoing[]): Promise<void> {
  return rewrite(entries);
}

/** Replaces or removes entries. One that another tab has removed stays removed. */
async function rewrite(entries: Outgoing[], replacement?: Outgoing): Promise<void> {
  const tx = (await database()).transaction("outbox", "readwrite");
  const writes = entries.map(async ({ submission }) => {
    const row = await tx.store.index("id").openCursor(submission.id);
    await (replacement ? row?.update(replacement) : row?.delete());
  });
  await Promise.all([...writes, tx.done]);
  await broadcastChange("outbox");
}

/** The entries that wait to go to one workspace. */
export function queuedFor([host, workspace]: WorkspaceKey, outbox: Outgoing[]): Outgoing[] {
  return outbox.filter((it) => it.host === host && it.workspace === workspace && it.error === undefined);
}

export function answerTo(card: string, queued: Outgoing[]): Outgoing | undefined {
  return queued.find(({ submission }) => submission.answer?.card === card);
}

/**
 * The queued messages that a host of this version would understand. One that it would not holds back the rest of
 * its thread. Each message names the one before, so that the host stores them in order however they arrive.
 */
export function sendable(queued: Outgoing[], version: HostVersion): IdentifiedSubmission[] {
  const heldThreads = new Set<string>();
  const submissions: IdentifiedSubmission[] = [];
  for (const outgoing of queued) {
    if (outdatedSide(version, outgoing.needs)) heldThreads.add(threadOf(outgoing));
    if (!heldThreads.has(threadOf(outgoing)))
      submissions.push({ ...outgoing.submission, prev: submissions.at(-1)?.id });
  }
  return submissions;
}

export function threadOf({ submission }: Outgoing): string {
  return submission.thread_id ?? submission.id;
}
