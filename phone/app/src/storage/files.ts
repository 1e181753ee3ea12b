// The bytes of files: those that are not sent yet, and a bounded cache of those that the hosts have.
//
// They have a database of their own. A new version of the main one could not be opened while an older tab or push
// worker has it open, and those could not open it afterwards.
import { type DBSchema, openDB } from "idb";
import { prefixRange, reconnecting, withDatabase, type WorkspaceKey } from "./database";

/** No host id starts with a dash. */
const UNSENT = "-unsent";
/** WebKit cannot store a `Blob` in a private tab, so a file is stored as buffers of this size. */
const PIECE_BYTES = 4 * 2 ** 20;
const CACHE_BYTES = 64 * 2 ** 20;
const LARGEST_CACHED_BYTES = CACHE_BYTES / 4;
/** A smaller file counts as this large, which bounds the number of entries. */
const SMALLEST_CACHED_BYTES = 32 * 1024;

export type CacheKey = [...WorkspaceKey, thread: string, file: string];
type FileKey = CacheKey | [typeof UNSENT, file: string];

interface Entry {
  key: FileKey;
  size: number;
  usedAt: number;
}

interface Schema extends DBSchema {
  entries: { key: string[]; value: Entry };
  pieces: { key: [...FileKey, index: number]; value: ArrayBuffer };
}

const STORES = ["entries", "pieces"] as const;

const withFiles = reconnecting(
  (terminated) =>
    openDB<Schema>("mship-files", 1, {
      upgrade(db) {
        db.createObjectStore("entries", { keyPath: "key" });
        db.createObjectStore("pieces");
      },
      terminated,
    }),
  // If the browser has lost the main database too, using that one starts the recovery.
  () => void withDatabase((db) => db.count("hosts")).catch(() => undefined),
);

/** Resolves once the file is on disk. */
export function writeUnsent(id: string, content: Blob): Promise<void> {
  return write([UNSENT, id], content, "strict");
}

export function readUnsent(id: string): Promise<Blob | undefined> {
  return read([UNSENT, id]);
}

export async function listUnsent(): Promise<string[]> {
  const entries = await withFiles((db) => db.getAll("entries", prefixRange(UNSENT)));
  return entries.map(({ key }) => key[1]);
}

export function dropUnsent(ids: string[]): Promise<void> {
  return drop(ids.map((id) => [UNSENT, id]));
}

export function readCached(key: CacheKey): Promise<Blob | undefined> {
  return read(key);
}

export function fitsCache(size: number): boolean {
  return size <= LARGEST_CACHED_BYTES;
}

/** Drops the least recently used files to make room. A file that is too large is not cached. */
export async function writeCached(key: CacheKey, content: Blob): Promise<void> {
  if (!fitsCache(content.size)) return;
  await write(key, content, "relaxed");
  const entries = await withFiles((db) => db.getAll("entries"));
  let total = 0;
  const evicted = entries
    .filter((it) => it.key[0] !== UNSENT)
    .sort((a, b) => b.usedAt - a.usedAt)
    .filter(({ size }) => (total += Math.max(size, SMALLEST_CACHED_BYTES)) > CACHE_BYTES);
  await drop(evicted.map((it) => it.key));
}

/** Each prefix is a host, a workspace or a thread. */
export function dropCached(prefixes: [host: string, ...rest: string[]][]): Promise<void> {
  return drop(prefixes);
}

async function write(key: FileKey, content: Blob, durability: IDBTransactionDurability): Promise<void> {
  const pieces: ArrayBuffer[] = [];
  for (let offset = 0; offset < content.size; offset += PIECE_BYTES)
    pieces.push(await content.slice(offset, offset + PIECE_BYTES).arrayBuffer());
  await withFiles(async (db) => {
    const tx = db.transaction(STORES, "readwrite", { durability });
    await Promise.all([
      tx.done,
      tx.objectStore("entries").put({ key, size: content.size, usedAt: Date.now() }),
      ...pieces.map((piece, index) => tx.objectStore("pieces").put(piece, [...key, index])),
    ]);
  });
}

function read(key: FileKey): Promise<Blob | undefined> {
  return withFiles(async (db) => {
    const tx = db.transaction(STORES, "readwrite", { durability: "relaxed" });
    const entry = await tx.objectStore("entries").get(key);
    if (!entry) return undefined;
    const [pieces] = await Promise.all([
      tx.objectStore("pieces").getAll(prefixRange(...key)),
      tx.objectStore("entries").put({ ...entry, usedAt: Date.now() }),
      tx.done,
    ]);
    return new Blob(pieces);
  });
}

async function drop(prefixes: string[][]): Promise<void> {
  if (prefixes.length === 0) return;
  await withFiles(async (db) => {
    const tx = db.transaction(STORES, "readwrite");
    const ranges = prefixes.map((it) => prefixRange(...it));
    await Promise.all([
      ...STORES.flatMap((store) => ranges.map((range) => tx.objectStore(store).delete(range))),
      tx.done,
    ]);
  });
}
