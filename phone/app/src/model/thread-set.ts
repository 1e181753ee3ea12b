// The latest change of each thread of one workspace, and their order.
import { computed, signal } from "@preact/signals";
import type { Change, Thread } from "../protocol";

interface Entry {
  change: Change;
  /** What the list is sorted by. */
  time: number;
}

function newestFirst(a: Entry, b: Entry): number {
  return b.time - a.time || (b.change.thread?.last ?? 0) - (a.change.thread?.last ?? 0);
}

export class ThreadSet {
  /** The map is changed in place, since it can be large. Replacing the wrapper notifies the signal's subscribers. */
  readonly #latest = signal({ byThread: new Map<string, Entry>() });
  /** It stays sorted but for the latest entries, which makes the next sort quick. */
  #listed: Entry[] = [];
  #staged: Entry[] = [];

  /** The newest message first. */
  readonly all = computed(() => {
    const { byThread } = this.#latest.value;
    this.#listed = this.#listed
      .filter((it) => it.change.thread && byThread.get(it.change.thread_id) === it)
      .sort(newestFirst);
    return this.#listed.map(({ change }) => change.thread as Thread);
  });

  /** Null if the thread was deleted, undefined if it is not known. */
  get(id: string): Thread | null | undefined {
    return this.#latest.value.byThread.get(id)?.change.thread;
  }

  /** Adds the changes that are newer than their threads, and returns those. */
  merge(changes: Change[]): Change[] {
    const added = this.#add(changes);
    this.#list(added);
    return added.map(({ change }) => change);
  }

  /** Like `merge`, but the threads are listed only by `listStaged`. Pages in no order would make the rows jump. */
  stage(changes: Change[]): void {
    this.#staged = this.#staged.concat(this.#add(changes)).sort(newestFirst);
  }

  listStaged(): void {
    this.#list(this.#staged.splice(0));
  }

  clear(): void {
    this.#staged = [];
    this.#latest.value = { byThread: new Map() };
  }

  #add(changes: Change[]): Entry[] {
    const { byThread } = this.#latest.peek();
    const entries = changes
      .filter((it) => it.seq > (byThread.get(it.thread_id)?.change.seq ?? 0))
      .map((change) => {
        const { thread } = change;
        return { change, time: thread ? Date.parse(thread.listed_at ?? thread.updated_at) : 0 };
      });
    for (const entry of entries) byThread.set(entry.change.thread_id, entry);
    return entries;
  }

  #list(entries: Entry[]): void {
    if (entries.length === 0) return;
    this.#listed = this.#listed.concat(entries);
    this.#latest.value = { ...this.#latest.peek() };
  }
}
