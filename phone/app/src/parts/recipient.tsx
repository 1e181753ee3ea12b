// The choice of the agent that gets a new thread.
import { recipientChoice } from "../model/recipient";
import type { Workspace } from "../model/workspace";
import { AgentState, leaseLabel } from "./agents";

export function Recipient({ workspace }: { workspace: Workspace }) {
  const { agents } = workspace;
  const choices = [
    { id: undefined, name: leaseLabel(workspace) },
    ...agents.known.value.filter(({ hasEnded }) => !hasEnded),
  ];
  return (
    <fieldset>
      <legend class="heading">To</legend>
      <div class="group">
        {choices.map(({ id, name }) => {
          const agent = agents.infoOf(id);
          return (
            <label key={id} class="line">
              <input
                type="radio"
                name="agent"
                checked={id === recipientChoice.agentIn(workspace)}
                onChange={() => recipientChoice.set(workspace, id)}
              />
              <span class="one-line">{name}</span>
              {agent ? <AgentState agent={agent} /> : <span />}
            </label>
          );
        })}
      </div>
    </fieldset>
  );
}
