// The stored replica of each workspace. Tabs write to it concurrently, so no write replaces newer data.
// Whatever deletes messages deletes their cached files first.
import type { Change, Message } from "../protocol";
import { type Cursor, prefixRange, withDatabase, type WorkspaceKey } from "./database";
import { dropCached } from "./files";

const STORES = ["cursors", "threads", "messages"] as const;

/** Reading this many threads takes a slow phone about 25 ms. */
export const THREADS_PER_READ = 250;

export interface Replica {
  workspace: string;
  cursor: Cursor;
  changes: Change[];
  /** Only some threads were read. `readThreads` has them all. */
  isPartial: boolean;
}

/** Reads all threads of each workspace, or only those that `firstThreads` returns for it, if it returns any. */
export function readReplicas(
  host: string,
  firstThreads?: (key: WorkspaceKey) => string[],
): Promise<Replica[]> {
  return withDatabase(async (db) => {
    const tx = db.transaction(["cursors", "threads"]);
    const threads = tx.objectStore("threads");
    const replicas: Replica[] = [];
    for await (const { key, value } of tx.objectStore("cursors").iterate(prefixRange(host))) {
      const first = firstThreads?.(key) ?? [];
      const isPartial = first.length > 0;
      const changes = isPartial
        ? (await Promise.all(first.map((id) => threads.get([...key, id])))).filter((it) => it !== undefined)
        : await threads.getAll(prefixRange(...key));
      replicas.push({ workspace: key[1], cursor: value, changes, isPartial });
    }
    return replicas;
  });
}

/** Yields all threads of a replica, a page at a time. Throws if it no longer has every change up to `cursor`. */
export async function* readThreads(key: WorkspaceKey, cursor: Cursor): AsyncGenerator<Change[]> {
  let after = "";
  for (;;) {
    const range = IDBKeyRange.bound([...key, after], [...key, []], true);
    const [stored, changes] = await withDatabase((db) => {
      const tx = db.transaction(["cursors", "threads"]);
      return Promise.all([
        tx.objectStore("cursors").get(key),
        tx.objectStore("threads").getAll(range, THREADS_PER_READ),
      ]);
    });
    if (stored?.epoch !== cursor.epoch || stored.seq < cursor.seq)
      throw new Error("the replica was replaced");
    const last = changes.at(-1);
    if (!last) return;
    yield changes;
    after = last.thread_id;
  }
}

/** Up to `limit` messages of a thread, backwards from `through`. There may be gaps between them. */
export function readMessages(
  key: WorkspaceKey,
  thread: string,
  through: number,
  limit: number,
): Promise<Message[]> {
  return withDatabase(async (db) => {
    const range = IDBKeyRange.bound([...key, thread], [...key, thread, through]);
    const messages: Message[] = [];
    for await (const { value } of db.transaction("messages").store.iterate(range, "prev")) {
      if (messages.push(value) === limit) break;
    }
    return messages;
  });
}

/** Starts an empty replica for the host's epoch, unless another tab already has. */
export async function startReplica(key: WorkspaceKey, host: Cursor): Promise<void> {
  await dropCached([key]);
  return withDatabase(async (db) => {
    const tx = db.transaction(STORES, "readwrite");
    const stored = await tx.objectStore("cursors").get(key);
    if (stored?.epoch === host.epoch && stored.seq <= host.seq) return;
    await Promise.all([
      tx.objectStore("threads").delete(prefixRange(...key)),
      tx.objectStore("messages").delete(prefixRange(...key)),
      tx.objectStore("cursors").put({ epoch: host.epoch, seq: 0 }, key),
      tx.done,
    ]);
  });
}

/** Adds changes and messages to a replica, and advances its cursor in the same transaction. */
export async function extendReplica(
  key: WorkspaceKey,
  cursor: Cursor,
  changes: Change[],
  messages: Message[],
): Promise<void> {
  await dropCached(changes.filter(({ thread }) => !thread).map(({ thread_id }) => [...key, thread_id]));
  return withDatabase(async (db) => {
    const tx = db.transaction(STORES, "readwrite");
    const stored = await tx.objectStore("cursors").get(key);
    if (stored?.epoch !== cursor.epoch) return;

    const threads = tx.objectStore("threads");
    const putChange = async (change: Change) => {
      const old = await threads.get([...key, change.thread_id]);
      if (old && old.seq >= change.seq) return;
      await threads.put(change, [...key, change.thread_id]);
      if (!change.thread) await tx.objectStore("messages").delete(prefixRange(...key, change.thread_id));
    };
    const putMessage = async (message: Message) => {
      const latest = await threads.get([...key, message.thread_id]);
      if (latest?.thread === null && latest.seq > message.seq) return;
      await tx.objectStore("messages").put(message, [...key, message.thread_id, message.seq]);
    };
    await Promise.all([
      Promise.all(changes.map(putChange)).then(() => Promise.all(messages.map(putMessage))),
      cursor.seq > stored.seq && tx.objectStore("cursors").put(cursor, key),
      tx.done,
    ]);
  });
}

/** Deletes the replica of one workspace, or all replicas of one host. */
export async function dropReplica(...prefix: [host: string] | WorkspaceKey): Promise<void> {
  await dropCached([prefix]);
  return withDatabase(async (db) => {
    const tx = db.transaction(STORES, "readwrite");
    await Promise.all([
      ...STORES.map((store) => tx.objectStore(store).delete(prefixRange(...prefix))),
      tx.done,
    ]);
  });
}
