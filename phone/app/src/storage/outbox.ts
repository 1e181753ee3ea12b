// The outbox: what the operator wrote, from before it is first sent until the host has stored it.
import { type HostVersion, outdatedSide } from "../link/version";
import {
  type Feature,
  FILES,
  type IdentifiedSubmission,
  PREVIEW_CHARS,
  randomId,
  type Submission,
  TEXT_BYTES,
  type WireError,
} from "../protocol";
import { broadcastChange, type Outgoing, withDatabase, type WorkspaceKey } from "./database";

export const TOO_MANY_FILES = `a message can have at most ${FILES} files`;

export function isTooLong(text: string): boolean {
  return new Blob([JSON.stringify(text)]).size - '""'.length > TEXT_BYTES;
}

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
  if (isTooLong(content.text ?? ""))
    throw new Error(`the text is too large: the limit is ${TEXT_BYTES / 1024} KiB`);
  if (content.files && content.files.length > FILES) throw new Error(TOO_MANY_FILES);
  const files = content.files?.length ? content.files : undefined;
  const outgoing: Outgoing = {
    host,
    workspace,
    submission: { ...content, files, id: randomId() },
    needs: files ? [...(needs ?? []), "files"] : needs,
    display: display.trim() || !files ? display : files.map(({ name }) => name).join(", "),
    createdAt: new Date().toISOString(),
    isUploading: files && true,
  };
  const stored = await withDatabase(async (db) => {
    const tx = db.transaction("outbox", "readwrite", { durability: "strict" });
    const queued = queuedFor([host, workspace], await tx.store.getAll());
    const earlier =
      queued.find(({ submission }) => submission.id === outgoing.submission.id) ??
      (content.answer && answerTo(content.answer.card, queued));
    if (earlier) return earlier;
    const opener = queued.find((it) => it.isUploading && it.submission.id === content.thread_id);
    const [added, displaced] = opener && !files ? openInPlaceOf(opener, outgoing) : [outgoing];
    if (displaced) await (await tx.store.index("id").openCursor(added.submission.id))?.update(displaced);
    await Promise.all([tx.store.add(added), tx.done]);
    return added;
  });
  await broadcastChange("outbox");
  return stored;
}

/**
 * Lets `later` open the thread, so that it need not wait for the files of `opener`. A thread has the id of its first
 * message, so the two swap ids. Returns `later` and then `opener`, as they are to be stored.
 */
function openInPlaceOf(opener: Outgoing, later: Outgoing): [Outgoing, Outgoing] {
  const { id, to, text, files } = opener.submission;
  return [
    {
      ...later,
      submission: { id, to, subject: subjectOf([opener]), text: later.submission.text },
      needs: opener.needs?.filter((it) => it !== "files"),
    },
    { ...opener, submission: { id: later.submission.id, thread_id: id, text, files, no_answer: true } },
  ];
}

/** Names the upload of a message's files. The message's own id may change meanwhile: see `openInPlaceOf`. */
export function uploadIdOf({ submission }: Outgoing): string | undefined {
  return submission.files?.[0]?.id;
}

/** Lets the message be sent. It goes to the end of the outbox, behind those that have overtaken it. */
export function finishUpload(id: string): Promise<boolean> {
  return endUpload(id, {});
}

/** Marks the message as not sent. Returns false if its upload had ended already. */
export function stopUpload(id: string, rejection: Pick<Outgoing, "error" | "code">): Promise<boolean> {
  return endUpload(id, rejection);
}

async function endUpload(id: string, fields: Partial<Outgoing>): Promise<boolean> {
  const wasUploading = await withDatabase(async (db) => {
    const tx = db.transaction("outbox", "readwrite", { durability: "strict" });
    for await (const row of tx.store) {
      const { value } = row;
      if (!value.isUploading || value.error !== undefined || uploadIdOf(value) !== id) continue;
      await Promise.all([row.delete(), tx.store.add({ ...value, ...fields, isUploading: false }), tx.done]);
      return true;
    }
    return false;
  });
  await broadcastChange("outbox");
  return wasUploading;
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
 * its thread. One that waits for its files holds back nothing, unless it opens the thread.
 * Each message names the one before, so that the host stores them in order however they arrive.
 */
export function sendable(queued: Outgoing[], version: HostVersion): IdentifiedSubmission[] {
  const heldThreads = new Set<string>();
  const submissions: IdentifiedSubmission[] = [];
  for (const outgoing of queued) {
    const holdsThread = outgoing.isUploading ? opensThread(outgoing) : outdatedSide(version, outgoing.needs);
    if (holdsThread) heldThreads.add(threadOf(outgoing));
    const prev = submissions.at(-1)?.id;
    if (outgoing.isWithdrawn) submissions.push({ ...withdrawalOf(outgoing), prev });
    else if (!outgoing.isUploading && !heldThreads.has(threadOf(outgoing)))
      submissions.push({ ...outgoing.submission, prev });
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

function opensThread({ submission }: Outgoing): boolean {
  return submission.thread_id === undefined;
}

/** The subject of a thread that exists only in the outbox. */
export function subjectOf(entries: Outgoing[]): string {
  const first = entries.find(opensThread) ?? entries[0];
  return first?.submission.subject ?? first?.display.trim().split("\n", 1)[0]?.slice(0, PREVIEW_CHARS) ?? "";
}
