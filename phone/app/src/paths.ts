// The app's addresses, all in the URL's fragment so that any static host can serve them.

export const HOME = "#/";
export const NEW_THREAD = "#/new";
export const SEARCH = "#/search";
export const ARCHIVE = "#/archive";
export const SETTINGS = "#/settings";
/** Followed by the code, if there is one. */
export const PAIR = "#pair=";
/** Followed by the ids of host, workspace and thread. */
export const THREAD = "#/t/";
/** Followed by the ids of host, workspace and agent. */
export const CHANGES = "#/changes/";

export function changesPath(host: string, workspace: string, agent: string): string {
  return `${CHANGES}${host}/${workspace}/${agent}`;
}

export function threadPath(host: string, workspace: string, thread: string): string {
  return `${THREAD}${host}/${workspace}/${thread}`;
}
