// The rules for the outbox's entries: their limits and threads, and which may be sent in what order.
import { type HostVersion, outdatedSide } from "../link/version";
import { FILES, type IdentifiedSubmission, PREVIEW_CHARS, TEXT_BYTES } from "../protocol";
import type { Outgoing, WorkspaceKey } from "./database";

export const TOO_MANY_FILES = `a message can have at most ${FILES} files`;

export function isTooLong(text: string): boolean {
  return new TextEncoder().encode(JSON.stringify(text)).length - '""'.length > TEXT_BYTES;
}

/** Names the upload of a message's files. The message's own id can change: see `renewId`. */
export function uploadIdOf({ submission }: Outgoing): string | undefined {
  return submission.files?.[0]?.id;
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
    const holdsThread = outgoing.isUploading
      ? opensThread(outgoing)
      : outdatedSide(version, outgoing.needs) !== undefined;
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

export function opensThread({ submission }: Outgoing): boolean {
  return submission.thread_id === undefined;
}

/** The subject of a thread that exists only in the outbox. */
export function subjectOf(entries: Outgoing[]): string {
  const first = entries.find(opensThread) ?? entries[0];
  return first?.submission.subject ?? first?.display.trim().split("\n", 1)[0]?.slice(0, PREVIEW_CHARS) ?? "";
}
