// Text that is being typed. It is kept in localStorage, whose writes are synchronous and so survive a closing page.
import { signal } from "@preact/signals";

const PREFIX = "mship-draft/";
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
  const key = keyOf(path);
  const draft = drafts.get(key) ?? new Draft(key);
  drafts.set(key, draft);
  return draft;
}

/** Drops the draft at `path` and all below it. */
export function dropDrafts(...path: string[]): void {
  for (const key of Object.keys(localStorage).filter((it) => it.startsWith(keyOf(path)))) {
    (drafts.get(key) ?? new Draft(key)).set("");
  }
}

/** The text and subject of the thread that is not yet opened. No host id starts with a dash. */
export const newThread = { text: draftAt("-text"), subject: draftAt("-subject") };

function keyOf(path: string[]): string {
  return `${PREFIX}${path.join("/")}/`;
}

addEventListener("storage", ({ key, newValue }) => {
  const draft = drafts.get(key ?? "");
  if (draft) draft.text.value = newValue ?? "";
});
