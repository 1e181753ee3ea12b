// Sets the number on the app's icon while the app is closed.
import { needsAttention, pathOfTag } from "../attention";
import { threadPath } from "../paths";
import { readPairings } from "../storage/pairings";
import { readReplicas } from "../storage/replica";

/** Counts the threads that needed the operator when the app last synced, and those that have been pushed since. */
export async function setBadge(): Promise<void> {
  if (!("setAppBadge" in navigator)) return;
  const paths = new Set<string>();
  for (const { id, notified = {} } of await readPairings()) {
    for (const tag of Object.keys(notified)) paths.add(pathOfTag(tag));
    for (const { workspace, changes } of await readReplicas(id)) {
      for (const { thread } of changes) {
        if (thread && needsAttention(thread)) paths.add(threadPath(id, workspace, thread.id));
      }
    }
  }
  await navigator.setAppBadge(paths.size).catch(() => undefined);
}
