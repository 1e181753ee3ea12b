// Moves the bytes of one file to or from a host, and goes on where it was after a lost link.
import { effect, type ReadonlySignal } from "@preact/signals";
import { UnreachableError } from "../link/errors";
import type { Attachment } from "../protocol";
import type { WorkspaceKey } from "../storage/database";
import { type CacheKey, fitsCache, readCached, readUnsent, writeCached } from "../storage/files";
import type { Host } from "./host";

/** The parts of a workspace that a transfer reads. */
export interface Remote {
  host: Host;
  id: string;
  key: WorkspaceKey;
  reachable: ReadonlySignal<boolean>;
}

export interface Transfer {
  signal: AbortSignal;
  /** `bytes` counts from the start of the file. */
  onProgress: (bytes: number) => void;
}

const RETRY_MS = 1_000;

/** Files are never left at a broker, so the host itself must be there. */
export function canTransfer({ host, id, reachable }: Remote): boolean {
  return reachable.value && host.listeners.value[id] !== "offline";
}

/** Begins the upload, which is where the host refuses a file that does not fit. Returns how much of it the host has. */
export function beginUpload(remote: Remote, file: Attachment, signal: AbortSignal): Promise<number> {
  return untilAnswered(remote, signal, () => sendPart(remote, file, 0));
}

/** Sends the file from `received` on. Resolves once the host has all of it. */
export async function upload(
  remote: Remote,
  file: Attachment,
  received: number,
  { signal, onProgress }: Transfer,
): Promise<void> {
  const content = received < file.size ? await readOwnFile(file) : new Blob();
  /** Each part is read after the one before it, so that the parts are sent in order. */
  let lastRead: Promise<unknown> = Promise.resolve();
  const send = async (offset: number, length: number) => {
    const read = lastRead.then(() => content.slice(offset, offset + length).arrayBuffer());
    lastRead = read;
    const body = new Uint8Array(await read);
    signal.throwIfAborted();
    received = await sendPart(remote, file, offset, body);
    if (received < offset + length) throw new UnreachableError("an earlier part was lost");
    onProgress(received);
  };
  await untilAnswered(remote, signal, async (isRetry) => {
    if (isRetry) received = await sendPart(remote, file, 0);
    onProgress(received);
    await remote.host.transferWindows.up.transfer(received, file.size, send, signal);
  });
}

/** Frees the host's room at once. If this is lost, the uploads expire there. */
export function cancelUploads({ host, id }: Remote, files: Attachment[] = []): void {
  for (const file of files)
    host.link.request(id, "cancel_upload", { file: file.id }, ["files"]).catch(() => undefined);
}

/** A file of a draft, or of a message in the outbox. */
export async function readOwnFile(file: Attachment): Promise<Blob> {
  const content = await readUnsent(file.id);
  if (!content) throw new Error(`the file “${file.name}” is no longer on this device`);
  return content;
}

/** Copies the files of a message that the host has stored to the cache, so that they need no download. */
export async function cacheSentFiles(
  remote: Remote,
  thread: string,
  files: Attachment[] = [],
): Promise<void> {
  for (const file of files.filter(({ size }) => fitsCache(size))) {
    const content = await readUnsent(file.id);
    if (content) await writeCached([...remote.key, thread, file.id], content);
  }
}

/** A file of a stored message: from this device if it is here, else from the host. */
export async function fetchFile(
  remote: Remote,
  thread: string,
  file: Attachment,
  transfer: Transfer,
): Promise<Blob> {
  const key: CacheKey = [...remote.key, thread, file.id];
  // In this order, since a file that was just sent moves from the one to the other.
  const stored = (await readUnsent(file.id)) ?? (await readCached(key));
  if (stored) return stored;
  const content = await download(remote, file, transfer);
  // Its thread may have been deleted meanwhile.
  transfer.signal.throwIfAborted();
  await writeCached(key, content).catch((error: unknown) => console.warn("a file was not cached", error));
  return content;
}

async function download(remote: Remote, file: Attachment, { signal, onProgress }: Transfer): Promise<Blob> {
  const content = new Uint8Array(file.size);
  let received = 0;
  await untilAnswered(remote, signal, () => {
    /** The ends of the parts that came ahead of `received`, by their offsets. */
    const ends = new Map<number, number>();
    const fetchPart = async (offset: number, length: number) => {
      const args = { file: file.id, offset, length };
      const { result, body } = await remote.host.link.requestWithBody(
        remote.id,
        "download",
        args,
        undefined,
        ["files"],
      );
      // An imported message can name an id that another file has on the host.
      if (result.name !== file.name || result.type !== file.type || result.size !== file.size)
        throw new Error("the host has another file under this id");
      if (body.length !== length) throw new Error("the host's copy of the file has another size");
      content.set(body, offset);
      ends.set(offset, offset + length);
      for (let end; (end = ends.get(received)) !== undefined; received = end) ends.delete(received);
      onProgress(received);
    };
    return remote.host.transferWindows.down.transfer(received, file.size, fetchPart, signal);
  });
  return new Blob([content]);
}

async function sendPart({ host, id }: Remote, file: Attachment, offset: number, body?: Uint8Array) {
  return (await host.link.requestWithBody(id, "upload", { file, offset }, body, ["files"])).result.received;
}

/** Runs `attempt` when the host is there, and again for as long as it throws `UnreachableError`. */
async function untilAnswered<T>(
  remote: Remote,
  signal: AbortSignal,
  attempt: (isRetry: boolean) => Promise<T>,
): Promise<T> {
  for (let isRetry = false; ; isRetry = true) {
    await whenTransferable(remote, signal);
    signal.throwIfAborted();
    try {
      return await attempt(isRetry);
    } catch (error) {
      if (!(error instanceof UnreachableError)) throw error;
    }
    await sleep(RETRY_MS);
  }
}

/** Also resolves when `signal` is aborted. */
async function whenTransferable(remote: Remote, signal: AbortSignal): Promise<void> {
  const { promise, resolve } = Promise.withResolvers<unknown>();
  signal.addEventListener("abort", resolve);
  const stop = effect(() => {
    if (signal.aborted || canTransfer(remote)) resolve(undefined);
  });
  await promise;
  stop();
  signal.removeEventListener("abort", resolve);
}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
