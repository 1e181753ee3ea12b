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
import { broadcastChange, type Outgoing, withDatabase, type WorkspaceKey } from "./database";

export function readOutbox(): Promise<Outgoing[]> {
  return withDatabase((db) => db.getAll("outbox"));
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
  const outgoing = {
    host,
    workspace,
    submission: { ...content, id: randomId() },
    needs,
    display,
    createdAt: new Date().toISOString(),
  };
  const stored = await withDatabase(async (db) => {
    const tx = db.transaction("outbox", "readwrite", { durability: "strict" });
    const queued = queuedFor([host, workspace], await tx.store.getAll());
    const earlier =
      queued.find(({ submission }) => submission.id === outgoing.submission.id) ??
      (content.answer && answerTo(content.answer.card, queued));
    if (earlier) return earlier;
    await Promise.all([tx.store.add(outgoing), tx.done]);
    return outgoing;
  });
  await broadcastChange("outbox");
  return stored;
}

export function markRejected(outgoing: Outgoing, { error, code }: WireError): Promise<void> {
  return updateOutgoing([outgoing], { error, code });
}

export function updateOutgoing(entries: Outgoing[], fields: Partial<Outgoing>): Promise<void> {
  return rewrite(entries, fields);
}

export function removeOutgoing(entries: Outgoing[]): Promise<void> {
  return rewrite(entries);
}

/** Sets `fields` in the entries, or without any, removes them. One that another tab has removed stays removed. */
async function rewrite(entries: Outgoing[], fields?: Partial<Outgoing>): Promise<void> {
  await withDatabase(async (db) => {
    const tx = db.transaction("outbox", "readwrite", { durability: fields ? "strict" : "default" });
    const writes = entries.map(async ({ submission }) => {
      const row = await tx.store.index("id").openCursor(submission.id);
      await (fields ? row?.update({ ...row.value, ...fields }) : row?.delete());
    });
    await Promise.all([...writes, tx.done]);
  });
  await broadcastChange("outbox");
}

/** The entries that wait to go to one workspace. */
export function queuedFor([host, workspace]: WorkspaceKey, outbox: Outgoing[]): Outgoing[] {
  return outbox.filter((it) => it.host === host && it.workspace === workspace && it.error === undefined);
}

export function answerTo(card: string, queued: Outgoing[]): Outgoing | undefined {
  return queued.find(({ submission, isWithdrawn }) => submission.answer?.card === card && !isWithdrawn);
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
    const prev = submissions.at(-1)?.id;
    if (outgoing.isWithdrawn) submissions.push({ ...withdrawalOf(outgoing), prev });
    else if (!heldThreads.has(threadOf(outgoing))) submissions.push({ ...outgoing.submission, prev });
  }
  return submissions;
}

/** A host without the feature `withdraw` rejects this for its empty text. Without `text`, it would store it as mail. */
export function withdrawalOf({ submission }: Outgoing): IdentifiedSubmission {
  return { id: submission.id, text: "", withdraw: true };
}

export function threadOf({ submission }: Outgoing): string {
  return submission.thread_id ?? submission.id;
}
