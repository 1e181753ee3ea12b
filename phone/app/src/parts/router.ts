// The current address, and moving between addresses.
import { signal } from "@preact/signals";
import { HOME } from "../paths";

export const path = signal(location.hash || HOME);

/** How many of the app's own history entries precede this one. It is stored in the entry, to survive a reload. */
let depth = (history.state as number | null) ?? 0;
history.replaceState(depth, "");

addEventListener("hashchange", () => {
  depth = (history.state as number | null) ?? depth + 1;
  history.replaceState(depth, "");
  path.value = location.hash || HOME;
});

export function go(to: string): void {
  location.hash = to;
}

/** Navigates, replacing the current history entry. */
export function replace(to: string): void {
  history.replaceState(depth, "", to);
  path.value = to;
}

/** Goes back, or to Home if the app was opened right here. */
export function back(): void {
  if (depth > 0) history.back();
  else replace(HOME);
}
