// The IndexedDB database that all tabs and the push workers share.
import { type DBSchema, type IDBPDatabase, openDB } from "idb";
import type { LastHello } from "../link/connection";
import type { Credential } from "../link/transport";
import type { HostVersion } from "../link/version";
import type { Change, ErrorCode, Feature, IdentifiedSubmission, Message } from "../protocol";

/** A host that this device is paired with. */
export interface Pairing {
  id: string;
  name: string;
  credential: Credential;
  /** Whether the operator wants notifications from it. Unset until they have chosen. */
  push?: boolean;
  /** The id of each workspace, and the name of its folder. */
  folders?: [string, string][];
  /** From the host's last response to `hello`. Read it with `versionOf`. */
  version?: HostVersion;
  lastHello?: LastHello;
  /** Says that an earlier credential of this device may still be valid, until the operator dismisses it. */
  notice?: string;
  /** The tags of the notifications since the app was last in view, and whether each should still be showing. */
  notified?: Record<string, boolean>;
}

export type WorkspaceKey = [host: string, workspace: string];

/** A replica has every change of `epoch` up to `seq`. */
export interface Cursor {
  epoch: string;
  seq: number;
  /** The host's run that made the change `seq`. It lets the host notice that it was rolled back. */
  run?: string;
}

/** A message that the host is not known to have stored. */
export interface Outgoing {
  host: string;
  workspace: string;
  submission: IdentifiedSubmission;
  /** The features that the host must have before this is sent. */
  needs?: Feature[];
  /** What the operator sees of it: the chosen options, then the text. */
  display: string;
  createdAt: string;
  /** Why it was rejected permanently. */
  error?: string;
  /** The code of `error`, if the host gave one. */
  code?: ErrorCode;
  /** The operator has taken it back, and the host has not yet said whether that was in time. */
  isWithdrawn?: boolean;
  /** The host does not have all its files yet, so it is not sent. */
  isUploading?: boolean;
  /** It is uploading again after it was sent, so a copy of it may still reach the host. */
  wasSent?: boolean;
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

/** The names of the errors that a closed or lost connection causes. */
const CONNECTION_ERRORS = ["UnknownError", "InvalidStateError", "AbortError"];

let onLost: (() => void) | undefined;

/** Sets the callback for when the database cannot be opened again. WebKit then needs the page to be reloaded. */
export function onDatabaseLost(callback: () => void): void {
  onLost = callback;
}

/**
 * Returns a function that runs `work`, and once more on a new connection if the old one has failed. So `work` must be
 * safe to repeat. `open` gets a callback for when the browser closes the database, as it may while the app sleeps.
 */
export function reconnecting<S extends DBSchema>(
  open: (terminated: () => void) => Promise<IDBPDatabase<S>>,
  onOpenFailed: () => void,
) {
  let connection: Promise<IDBPDatabase<S>> | undefined;
  const reopen = async () => open(() => (connection = undefined));
  const connect = () =>
    (connection ??= reopen().catch((error: unknown) => {
      connection = undefined;
      onOpenFailed();
      throw error;
    }));
  return async <T>(work: (db: IDBPDatabase<S>) => Promise<T>): Promise<T> => {
    const used = connect();
    const db = await used;
    try {
      return await work(db);
    } catch (error) {
      if (!(error instanceof DOMException && CONNECTION_ERRORS.includes(error.name))) throw error;
      if (connection === used) connection = undefined;
      db.close();
      return work(await connect());
    }
  };
}

export const withDatabase = reconnecting(
  (terminated) =>
    openDB<Schema>("mship", 1, {
      upgrade(db) {
        db.createObjectStore("hosts", { keyPath: "id" });
        db.createObjectStore("cursors");
        db.createObjectStore("threads");
        db.createObjectStore("messages");
        db.createObjectStore("outbox", { autoIncrement: true }).createIndex("id", "submission.id");
      },
      terminated,
    }),
  () => onLost?.(),
);

/** All keys that begin with `prefix`. An array sorts after every string and number. */
export function prefixRange(...prefix: string[]): IDBKeyRange {
  return IDBKeyRange.bound(prefix, [...prefix, []]);
}

/** The stores whose changes are broadcast to other tabs. Each tab gets all other changes from the host. */
type SharedStore = "hosts" | "outbox";

const tabs = new BroadcastChannel("mship");
const readers = new Map<SharedStore, () => Promise<void>>();
tabs.onmessage = ({ data }: MessageEvent<SharedStore>) => void readers.get(data)?.();

/** Runs `read` now, and after each write to `store` from anywhere. */
export function watchStore(store: SharedStore, read: () => Promise<void>): Promise<void> {
  readers.set(store, read);
  return read();
}

export async function broadcastChange(store: SharedStore): Promise<void> {
  tabs.postMessage(store);
  await readers.get(store)?.();
}
