// Keeps what is never stored up to date: a host's agents, and the operator's presence there.
import { computed, effect, type ReadonlySignal, untracked } from "@preact/signals";
import { WHOLE_HOST } from "../protocol";
import type { Host } from "./host";
import { inView } from "./visibility";
import type { Workspace } from "./workspace";

/** Through an external broker, `activity` stops two minutes after the last request, and presence is not published. */
const RENEW_MS = 60_000;

/** Requests both whenever a workspace becomes reachable, and again while the app is in view. Returns a function that stops it. */
export function followLiveState(host: Host, workspaces: ReadonlySignal<Workspace[]>): () => void {
  // A string, so that the effect runs only when the set changes, and not with each state of a lease.
  const connectedIds = computed(() =>
    workspaces.value.flatMap((it) => (it.reachable.value && it.listener !== "offline" ? [it.id] : [])).join(),
  );
  return effect(() => {
    const ids = connectedIds.value.split(",");
    const reachable = workspaces.value.filter(({ id }) => ids.includes(id));
    for (const workspace of workspaces.value)
      if (!reachable.includes(workspace)) workspace.agents.current.value = undefined;
    if (host.status.value !== "online" || reachable.length === 0) host.presence.value = undefined;
    if (reachable.length === 0 || !inView.value) return;

    // After a failure nothing is shown, rather than a state that may be old.
    const renew = () => {
      host.link.request(WHOLE_HOST, "presence", {}, ["presence"]).then(
        ({ mode }) => (host.presence.value = mode),
        () => (host.presence.value = undefined),
      );
      for (const workspace of reachable) {
        workspace.request("agents", {}, ["agents"]).then(
          (list) => workspace.agents.update(list),
          () => (workspace.agents.current.value = undefined),
        );
      }
    };
    untracked(renew);
    const timer = setInterval(renew, RENEW_MS);
    return () => clearInterval(timer);
  });
}
