// The current address, and moving between addresses.
import { signal } from "@preact/signals";
import { ARCHIVE, HOME, SEARCH } from "../paths";
import { randomId } from "../protocol";

/** What is stored in a history entry, to survive a reload. */
interface Entry {
  id: string;
  /** The path of the entry before, if that is the app's own. */
  previous?: string;
}

export const path = signal(location.hash || HOME);
let entry = readEntry();

function readEntry(previous?: string): Entry {
  const stored = history.state as Partial<Entry> | null;
  const read = stored?.id ? (stored as Entry) : { id: randomId(), previous };
  history.replaceState(read, "");
  return read;
}

addEventListener("hashchange", () => {
  entry = readEntry(path.value);
  show(location.hash || HOME);
});

function show(to: string): void {
  // A dialog belongs to the screen that opened it.
  for (const dialog of document.querySelectorAll<HTMLDialogElement>("dialog[open]")) {
    dialog.dispatchEvent(new Event("cancel"));
    dialog.close();
  }
  path.value = to;
}

/** Identifies the current history entry. Back and Forward bring the same id again. */
export function entryId(): string {
  return entry.id;
}

export function go(to: string): void {
  location.hash = to;
}

/** Navigates, replacing the current history entry. */
export function replace(to: string): void {
  history.replaceState(entry, "", to);
  show(to);
}

/** Goes back, or to Home if the app was opened right here. */
export function back(): void {
  if (entry.previous) history.back();
  else replace(HOME);
}

/** If `from` is still open, returns to the list that led to it, or else to Home. */
export function leave(from: string): void {
  if (path.value !== from) return;
  ignoreRepeatedTaps();
  if (entry.previous && [HOME, SEARCH, ARCHIVE].includes(entry.previous)) history.back();
  else replace(HOME);
}

/** The second tap of a double tap would hit whatever the next screen has in that place. */
function ignoreRepeatedTaps(): void {
  const ignore = (event: MouseEvent) => {
    if (event.detail > 1) {
      event.preventDefault();
      event.stopPropagation();
    } else {
      removeEventListener("click", ignore, true);
    }
  };
  addEventListener("click", ignore, true);
}
