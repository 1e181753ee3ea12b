// Writes one workspace's copy in the background: in order, and all that has piled up at once.
import type { Change, Message } from "../protocol";
import { extendCopy, startCopy } from "./copy";
import type { Cursor, WorkspaceKey } from "./database";

interface Batch {
  cursor: Cursor;
  changes: Map<string, Change>;
  messages: Message[];
}

export class Saver {
  #queue = Promise.resolve();
  /** The last write in the queue, until it begins. */
  #open?: Batch;

  constructor(private readonly key: WorkspaceKey) {}

  start(host: Cursor): void {
    this.#open = undefined;
    this.#enqueue(() => startCopy(this.key, host));
  }

  /** Each of `changes` must be newer than any given before for its thread. */
  extend(cursor: Cursor, changes: Change[], messages: Message[]): void {
    const batch = (this.#open ??= this.#openBatch(cursor));
    batch.cursor = cursor;
    for (const change of changes) batch.changes.set(change.thread_id, change);
    batch.messages.push(...messages);
  }

  #openBatch(cursor: Cursor): Batch {
    const batch: Batch = { cursor, changes: new Map(), messages: [] };
    this.#enqueue(() => {
      if (this.#open === batch) this.#open = undefined;
      return extendCopy(this.key, batch.cursor, [...batch.changes.values()], batch.messages);
    });
    return batch;
  }

  /** Nothing is written after a failure: a later cursor would vouch for what was lost. */
  #enqueue(write: () => Promise<void>): void {
    this.#queue = this.#queue.then(write);
    this.#queue.catch((error: unknown) => {
      this.#open = undefined;
      console.warn("history is not being saved on this device", error);
    });
  }
}
