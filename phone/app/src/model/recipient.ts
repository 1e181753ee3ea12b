// Who gets the thread that is not yet opened. The choice is part of its draft.
import { draftAt, newThread } from "./drafts";
import type { Workspace } from "./workspace";

const agentIn = (workspace: Workspace) => draftAt(...workspace.key, "-to");

export const recipientChoice = {
  /** With no `agent`, the thread goes to whoever listens in the workspace. */
  set(workspace: Workspace, agent = ""): void {
    newThread.workspace.set(workspace.key.join());
    agentIn(workspace).set(agent);
  },

  /** It stays for the next thread. */
  get workspaceKey(): string {
    return newThread.workspace.text.value;
  },

  agentIn(workspace: Workspace): string | undefined {
    return agentIn(workspace).text.value || undefined;
  },

  /** Whether the chosen agent has ended. Its thread must not go to another without the operator's choice. */
  isGone(workspace: Workspace): boolean {
    const id = this.agentIn(workspace);
    return id !== undefined && (workspace.agents.find(id)?.hasEnded ?? true);
  },
};
