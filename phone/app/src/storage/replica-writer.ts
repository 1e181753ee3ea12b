// Writes one workspace's replica in the background, in order. Changes that arrive during a write form one batch.
import type { Change, Message } from "../protocol";
import { extendReplica, startReplica } from "./replica";
import type { Cursor, WorkspaceKey } from "./database";

interface Batch {
  cursor: Cursor;
  changes: Map<string, Change>;
  messages: Message[];
}

export class ReplicaWriter {
  #queue = Promise.resolve();
  /** The last batch in the queue. It takes more changes until its write begins. */
  #openBatch?: Batch;

  constructor(private readonly key: WorkspaceKey) {}

  start(host: Cursor): void {
    this.#openBatch = undefined;
    this.#enqueue(() => startReplica(this.key, host));
  }

  /** Each of `changes` must be newer than any given before for its thread. */
  extend(cursor: Cursor, changes: Change[], messages: Message[]): void {
    const batch = (this.#openBatch ??= this.#newBatch(cursor));
    batch.cursor = cursor;
    for (const change of changes) batch.changes.set(change.thread_id, change);
    batch.messages.push(...messages);
  }

  #newBatch(cursor: Cursor): Batch {
    const batch: Batch = { cursor, changes: new Map(), messages: [] };
    this.#enqueue(() => {
      if (this.#openBatch === batch) this.#openBatch = undefined;
      return extendReplica(this.key, batch.cursor, [...batch.changes.values()], batch.messages);
    });
    return batch;
  }

  /** Nothing is written after a failure: a later cursor would claim changes that were not saved. */
  #enqueue(write: () => Promise<void>): void {
    this.#queue = this.#queue.then(write);
    this.#queue.catch((error: unknown) => {
      this.#openBatch = undefined;
      console.warn("history is not being saved on this device", error);
    });
  }
}
