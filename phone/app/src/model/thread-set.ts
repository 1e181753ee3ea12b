// The latest change of each thread of one workspace, and the lists that screens make from them.
import { computed, signal } from "@preact/signals";
import type { Change, Thread } from "../protocol";

interface Entry {
  change: Change;
  /** What the list is sorted by. */
  time: number;
}

export class ThreadSet {
  /** The map is changed in place, since it can be large. Replacing the wrapper notifies the signal's subscribers. */
  readonly #latest = signal({ byThread: new Map<string, Entry>() });
  /** The entries of existing threads. It stays sorted but for the latest ones, which makes the next sort quick. */
  #order: Entry[] = [];

  /** The newest message first. */
  readonly all = computed(() => {
    const { byThread } = this.#latest.value;
    this.#order = this.#order
      .filter((it) => byThread.get(it.change.thread_id) === it)
      .sort((a, b) => b.time - a.time || (b.change.thread?.last ?? 0) - (a.change.thread?.last ?? 0));
    return this.#order.map(({ change }) => change.thread as Thread);
  });

  /** Null if the thread was deleted, undefined if it is not known. */
  get(id: string): Thread | null | undefined {
    return this.#latest.value.byThread.get(id)?.change.thread;
  }

  /** Adds the changes that are newer than their threads, and returns those. */
  merge(changes: Change[]): Change[] {
    const { byThread } = this.#latest.peek();
    const newer = changes.filter((it) => it.seq > (byThread.get(it.thread_id)?.change.seq ?? 0));
    for (const change of newer) {
      const { thread } = change;
      const entry = { change, time: thread ? Date.parse(thread.listed_at ?? thread.updated_at) : 0 };
      byThread.set(change.thread_id, entry);
      if (thread) this.#order.push(entry);
    }
    if (newer.length > 0) this.#latest.value = { byThread };
    return newer;
  }

  clear(): void {
    this.#latest.value = { byThread: new Map() };
  }
}
