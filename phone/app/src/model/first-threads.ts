// The threads that Home begins with. Of a large replica, these are read first and the rest once Home is drawn.
import type { Thread } from "../protocol";
import type { WorkspaceKey } from "../storage/database";
import { THREADS_PER_READ } from "../storage/replica";
import { draftAt } from "./drafts";

/** A list grows by this many rows at a time. */
export const ROWS_PER_PAGE = 40;

/** Stored with the workspace's drafts, and removed with them. No thread id starts with a dash. */
const storedAt = (key: WorkspaceKey) => draftAt(...key, "-first");

/** Their ids, which may be out of date. There are none if the replica is small enough to be read at once. */
export function firstThreads(key: WorkspaceKey): string[] {
  return storedAt(key).text.peek().split(",").filter(Boolean);
}

/**
 * Keeps a page each of the newest threads, the newest that need the operator, and the oldest with open cards.
 * Both lists have the newest first.
 */
export function rememberFirstThreads(key: WorkspaceKey, all: Thread[], needingAttention: Thread[]): void {
  const lists = [
    all.filter(({ archived }) => !archived),
    needingAttention,
    needingAttention.filter(({ cards }) => cards.length > 0).reverse(),
  ];
  const first = all.length > THREADS_PER_READ ? lists.flatMap((it) => it.slice(0, ROWS_PER_PAGE)) : [];
  const ids = [...new Set(first.map(({ id }) => id))].join();
  try {
    if (ids !== storedAt(key).text.peek()) storedAt(key).set(ids);
  } catch (error) {
    console.warn("the next start may begin with older threads", error);
  }
}
