// The files that are attached to a draft. The draft lists them, one line of JSON each, and `storage/files.ts` has their bytes.
import { redraw, shouldRedraw } from "../files/picture";
import { formatSize } from "../files/size";
import { type Attachment, FILE_BYTES, FILE_NAME_CHARS, FILES, randomId } from "../protocol";
import { dropUnsent, listUnsent, writeUnsent } from "../storage/files";
import { readOutbox } from "../storage/outbox";
import { TOO_MANY_FILES } from "../storage/outgoing";
import { draftAt, FILES_DRAFT, storedDraftsNamed } from "./drafts";
import { readOwnFile } from "./transfers";

export interface DraftFile {
  original: Attachment;
  /** The picture as it was redrawn for a model. It is sent unless `sendsOriginal` is set. */
  redrawn?: Attachment;
  sendsOriginal?: boolean;
  /** It is a picture that this browser cannot decode. It may have a location, so it needs `sendsOriginal`. */
  isUndecodable?: boolean;
  /** Its bytes are not stored yet. It is listed first, so that they are never taken for unused. */
  isIncomplete?: boolean;
}

/** The files that this tab is preparing, by the ids of the originals. */
const preparing = new Set<string>();
/** One file is prepared at a time: a decoded photo can take 200 MB. */
let lastPrepared: Promise<unknown> = Promise.resolve();

export class DraftFiles {
  readonly #draft;

  /** `path` is that of the draft's text, or empty for a new thread. */
  constructor(...path: string[]) {
    this.#draft = draftAt(...path, FILES_DRAFT);
  }

  get all(): DraftFile[] {
    return parse(this.#draft.text.value);
  }

  /** Attaches those that fit, and then throws if any did not. */
  async attach(files: File[]): Promise<void> {
    const results = await Promise.allSettled(files.map((it) => this.#attach(it)));
    const failure = results.find((it) => it.status === "rejected");
    if (failure) throw failure.reason;
  }

  /** Adds the files of a message that was not sent. A picture may be an original, so it is prepared again. */
  appendStored(files: Attachment[] = []): void {
    for (const original of files) {
      if (!shouldRedraw(original)) {
        this.#append([{ original }]);
        continue;
      }
      const { id, name, type } = original;
      const read = async () => new File([await readOwnFile(original)], name, { type });
      this.#add(original, read).catch(() =>
        this.#update(id, { redrawn: undefined, isIncomplete: false, isUndecodable: true }),
      );
    }
  }

  remove(file: DraftFile): void {
    this.#set(this.all.filter(({ original }) => original.id !== file.original.id));
    void dropUnusedFiles();
  }

  moveTo(other: DraftFiles): void {
    other.#append(this.all);
    this.#set([]);
  }

  setSendsOriginals(pictures: DraftFile[], sendsOriginal: boolean): void {
    for (const { original } of pictures) this.#update(original.id, { sendsOriginal });
  }

  /** Like `Draft.submit`. */
  async submit<T>(save: (files: Attachment[]) => Promise<T>): Promise<T> {
    const hadFiles = this.all.length > 0;
    const result = await this.#draft.submit((lines) => save(parse(lines).map(chosenVersion)));
    if (hadFiles) void dropUnusedFiles();
    return result;
  }

  async #attach(file: File): Promise<void> {
    if (this.all.length >= FILES) throw new Error(TOO_MANY_FILES);
    if (file.size > FILE_BYTES)
      throw new Error(`“${file.name}” is too large: the limit is ${formatSize(FILE_BYTES)}`);
    const original = describe(file);
    try {
      await this.#add(original, async () => {
        await writeUnsent(original.id, file);
        return file;
      });
    } catch (error) {
      this.remove({ original });
      const isFull = error instanceof DOMException && error.name === "QuotaExceededError";
      const reason = isFull ? "this device has no room for it" : "it could not be read and saved";
      throw new Error(`“${file.name}” was not attached: ${reason}`, { cause: error });
    }
  }

  /** Lists the file at once, and prepares it in its turn. `load` resolves once the original is stored. */
  async #add(original: Attachment, load: () => Promise<File>): Promise<void> {
    preparing.add(original.id);
    try {
      this.#append([{ original, isIncomplete: true }]);
      const prepared = lastPrepared.then(async () => this.#prepare(await load(), original.id));
      lastPrepared = prepared.catch(() => undefined);
      await prepared;
    } finally {
      preparing.delete(original.id);
    }
  }

  async #prepare(file: File, id: string): Promise<void> {
    const picture = shouldRedraw(file) ? await redraw(file) : undefined;
    if (picture) {
      const redrawn = describe(picture);
      this.#update(id, { redrawn });
      await writeUnsent(redrawn.id, picture);
    }
    this.#update(id, { isIncomplete: false, isUndecodable: shouldRedraw(file) && !picture });
    // It may have been removed meanwhile.
    void dropUnusedFiles();
  }

  #append(files: DraftFile[]): void {
    this.#set([...this.all, ...files]);
  }

  #update(id: string, fields: Partial<DraftFile>): void {
    this.#set(this.all.map((it) => (it.original.id === id ? { ...it, ...fields } : it)));
  }

  #set(files: DraftFile[]): void {
    this.#draft.set(files.map((it) => `${JSON.stringify(it)}\n`).join(""));
  }
}

export function chosenVersion({ original, redrawn, sendsOriginal }: DraftFile): Attachment {
  return redrawn && !sendsOriginal ? redrawn : original;
}

export function isSendable({ isIncomplete, isUndecodable, sendsOriginal }: DraftFile): boolean {
  return !isIncomplete && (!isUndecodable || sendsOriginal === true);
}

/** If an incomplete file is not being prepared, the app was closed too early. */
export function isBeingPrepared({ original }: DraftFile): boolean {
  return preparing.has(original.id);
}

/** Deletes the unsent files that no draft and no message in the outbox names. After a failure, the next call does. */
export async function dropUnusedFiles(): Promise<void> {
  const inDrafts = () =>
    storedDraftsNamed(FILES_DRAFT)
      .flatMap(parse)
      .flatMap(({ original, redrawn }) => [original, redrawn]);
  try {
    const stored = await listUnsent();
    if (stored.length === 0) return;
    // A file can move between a draft and the outbox meanwhile, and is in both while it does.
    const named = [
      ...inDrafts(),
      ...(await readOutbox()).flatMap(({ submission }) => submission.files ?? []),
      ...inDrafts(),
    ];
    await dropUnsent(stored.filter((id) => !named.some((it) => it?.id === id)));
  } catch (error) {
    console.warn("unused files were not deleted", error);
  }
}

function parse(lines: string): DraftFile[] {
  return lines
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line) as DraftFile);
}

/** A name that is too long keeps its end, where the extension is. */
function describe({ name, type, size }: File): Attachment {
  return { id: randomId(), name: Array.from(name).slice(-FILE_NAME_CHARS).join("") || "file", type, size };
}
