// What needs the operator. The app and the push workers must agree on it.
import { threadPath } from "./paths";
import type { MessagePush, Thread } from "./protocol";

export function needsAttention({ cards, unseen, archived }: Thread): boolean {
  return cards.length > 0 || (unseen && !archived);
}

/** Whether the push is about a card that has closed, or a message that was read or deleted. */
export function isStale({ kind, id, seq }: MessagePush, thread: Thread | null | undefined): boolean {
  if (!thread) return thread === null;
  if (thread.seq < seq) return false;
  return kind === "note" ? !thread.unseen : !thread.cards.some((card) => card.id === id);
}

/** A thread's newer reply replaces its older one. Each card keeps its own notification. */
export function tagOf({ host_id, workspace, thread_id, kind, id }: MessagePush): string {
  return `${threadPath(host_id, workspace, thread_id)}/${kind === "note" ? "" : id}`;
}

/** The address of the thread that a notification leads to. */
export function pathOfTag(tag: string): string {
  return tag.slice(0, tag.lastIndexOf("/"));
}
