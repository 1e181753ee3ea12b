// The IndexedDB database that all tabs and the push workers share.
import { type DBSchema, type IDBPDatabase, openDB } from "idb";
import type { Credential } from "../link/transport";
import type { Change, Message, Submission } from "../protocol";

/** A host that this device is paired with. */
export interface Pairing {
  id: string;
  name: string;
  credential: Credential;
  /** Whether the operator wants notifications from it. Unset until they have said. */
  push?: boolean;
}

export type WorkspaceKey = [host: string, workspace: string];

/** How far a copy of a workspace is whole. */
export interface Cursor {
  epoch: string;
  seq: number;
}

/** A message that the host is not known to have stored. */
export interface Outgoing {
  host: string;
  workspace: string;
  submission: Submission;
  /** What the operator sees of it: the chosen options, then the text. */
  display: string;
  createdAt: string;
  /** Why it was rejected for good. */
  error?: string;
}

interface Schema extends DBSchema {
  hosts: { key: string; value: Pairing };
  cursors: { key: WorkspaceKey; value: Cursor };
  /** The latest change of each thread. A deletion stays, so that a slower tab cannot undo it. */
  threads: { key: [...WorkspaceKey, thread: string]; value: Change };
  messages: { key: [...WorkspaceKey, thread: string, seq: number]; value: Message };
  /** Keyed in the order of writing. */
  outbox: { key: number; value: Outgoing; indexes: { id: string } };
}

let connection: Promise<IDBPDatabase<Schema>> | undefined;

export function database(): Promise<IDBPDatabase<Schema>> {
  connection ??= openDB<Schema>("mship", 1, {
    upgrade(db) {
      db.createObjectStore("hosts", { keyPath: "id" });
      db.createObjectStore("cursors");
      db.createObjectStore("threads");
      db.createObjectStore("messages");
      db.createObjectStore("outbox", { autoIncrement: true }).createIndex("id", "submission.id");
    },
    // A browser may close the database while the app sleeps.
    terminated: () => (connection = undefined),
  });
  return connection;
}

/** All keys that begin with `prefix`. An array sorts after every string and number. */
export function under(...prefix: string[]): IDBKeyRange {
  return IDBKeyRange.bound(prefix, [...prefix, []]);
}

/** The stores that tabs must tell each other about. Each tab hears of the rest from the host. */
type Shared = "hosts" | "outbox";

const tabs = new BroadcastChannel("mship");
const readers = new Map<Shared, () => Promise<void>>();
tabs.onmessage = ({ data }: MessageEvent<Shared>) => void readers.get(data)?.();

/** Runs `read` now, and after each write to `store` from anywhere. */
export function follow(store: Shared, read: () => Promise<void>): Promise<void> {
  readers.set(store, read);
  return read();
}

export async function announce(store: Shared): Promise<void> {
  tabs.postMessage(store);
  await readers.get(store)?.();
}
