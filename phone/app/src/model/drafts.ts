// Text that is being typed. It is kept in localStorage, whose writes are synchronous and so survive a closing page.
import { signal } from "@preact/signals";

const PREFIX = "mship-draft/";
/** The last part of the path of a draft that lists files. No card's id starts with a dash. */
export const FILES_DRAFT = "-files";
const drafts = new Map<string, Draft>();

export class Draft {
  readonly text = signal("");

  constructor(private readonly key: string) {
    this.text.value = localStorage.getItem(key) ?? "";
  }

  set(text: string): void {
    this.text.value = text;
    if (text) localStorage.setItem(this.key, text);
    else localStorage.removeItem(this.key);
  }

  append(text: string): void {
    this.set([this.text.value, text].filter(Boolean).join("\n\n"));
  }

  /** Empties the field at once, so that a second tap sends nothing. The stored draft stays until `save` succeeds. */
  async submit<T>(save: (text: string) => Promise<T>): Promise<T> {
    const text = this.text.value;
    this.text.value = "";
    try {
      return await save(text.trimEnd());
    } catch (error) {
      this.text.value = text + this.text.value;
      throw error;
    } finally {
      this.set(this.text.value);
    }
  }
}

/** The draft at a path such as host, workspace, thread, card. */
export function draftAt(...path: string[]): Draft {
  return draftOf(keyOf(path));
}

/** Drops the draft at `path` and all below it. */
export function dropDrafts(...path: string[]): void {
  for (const key of keysBelow(path)) draftOf(key).set("");
}

/** The stored text of every draft whose path ends with `name`. */
export function storedDraftsNamed(name: string): string[] {
  return keysBelow([])
    .filter((key) => key.endsWith(`/${name}/`))
    .map((key) => localStorage.getItem(key) ?? "");
}

/** Moves all drafts of one host to another. */
export function moveDrafts(from: string, to: string): void {
  for (const key of keysBelow([from]))
    draftOf(key.replace(keyOf([from]), keyOf([to]))).set(draftOf(key).text.value);
  dropDrafts(from);
}

/** Writes every open draft again, for when the browser may have lost its latest writes. */
export function rewriteDrafts(): void {
  for (const [key, { text }] of drafts) {
    if (!text.value) continue;
    // A browser skips a write that would change nothing.
    localStorage.removeItem(key);
    localStorage.setItem(key, text.value);
  }
}

/** The thread that is not yet opened. Its workspace stays for the next one. No host id starts with a dash. */
export const newThread = {
  text: draftAt("-text"),
  subject: draftAt("-subject"),
  workspace: draftAt("-workspace"),
  files: draftAt(FILES_DRAFT),
};

function draftOf(key: string): Draft {
  const draft = drafts.get(key) ?? new Draft(key);
  drafts.set(key, draft);
  return draft;
}

function keysBelow(path: string[]): string[] {
  return Object.keys(localStorage).filter((it) => it.startsWith(keyOf(path)));
}

function keyOf(path: string[]): string {
  return PREFIX + path.map((it) => `${it}/`).join("");
}

addEventListener("storage", ({ key, newValue }) => {
  const draft = drafts.get(key ?? "");
  if (draft) draft.text.value = newValue ?? "";
});
