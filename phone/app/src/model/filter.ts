// Which part of everything Home shows.
import { computed, signal } from "@preact/signals";
import { workspaces } from "./hosts";
import type { Workspace } from "./workspace";

const chosen = signal<Workspace>();

/** The one workspace that Home shows, for as long as it exists. */
export const onlyWorkspace = computed(() => workspaces.value.find((it) => it === chosen.value));
/** If set, Home shows nothing but unread threads. */
export const onlyUnread = signal(false);

export function showOnly(workspace?: Workspace): void {
  chosen.value = workspace;
}

/** Whether the filters could hide something new in this workspace. */
export function isFilteredOut(workspace: Workspace): boolean {
  return onlyUnread.value || (onlyWorkspace.value ?? workspace) !== workspace;
}
