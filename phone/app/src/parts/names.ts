// What workspaces and agents are called on screen.
import { hosts, workspaces } from "../model/hosts";
import type { Workspace } from "../model/workspace";

/** The name of the workspace's folder. It is the id if that is unknown, or if the host has two such folders. */
export function folderOf(workspace: Workspace): string {
  const nameOf = ({ host, id }: Workspace) => new Map(host.pairing.value.folders).get(id) ?? id;
  const name = nameOf(workspace);
  const isShared = workspaces.value.some(
    (it) => it !== workspace && it.host === workspace.host && nameOf(it) === name,
  );
  return isShared ? workspace.id : name;
}

/** The folder, with its host's name only if another workspace is called the same. */
export function shortNameOf(workspace: Workspace): string {
  const name = folderOf(workspace);
  return workspaces.value.some((it) => it !== workspace && folderOf(it) === name) ? nameOf(workspace) : name;
}

/** The folder, with its host's name if there are several hosts. */
export function nameOf(workspace: Workspace): string {
  return hosts.value.length > 1 ? `${folderOf(workspace)} · ${workspace.host.name}` : folderOf(workspace);
}

/** Who something is from: the agent if it is known, and the workspace if there are several. It can be empty. */
export function originOf(workspace: Workspace, agent?: string | null): string {
  const names = [
    agent && workspace.agents.nameOf(agent),
    workspaces.value.length > 1 && shortNameOf(workspace),
  ];
  return [...new Set(names)].filter(Boolean).join(" · ");
}
