// Agents: what each is doing, stopping one, and giving one a thread.
import { recipientChoice } from "../model/recipient";
import { isUnread } from "../model/queue";
import type { Workspace } from "../model/workspace";
import { changesPath, NEW_THREAD } from "../paths";
import type { AgentInfo, StopStatus, Thread } from "../protocol";
import { Elapsed } from "./elapsed";
import { IconButton } from "./icon";
import { nameOf } from "./names";
import { confirm, runAction, showToast } from "./overlays";
import { go } from "./router";

/** A tool's own time is shown only if it differs from its turn's by more than this. */
const MINUTE_MS = 60_000;
const STOP_RESULTS = {
  not_running: "was not in a turn.",
  after_step: "stops after its current step.",
  ended: "has stopped.",
} satisfies Record<StopStatus, string>;

export function AgentState({ agent: { state, since } }: { agent: AgentInfo }) {
  return (
    <span class={`presence ${state}`}>
      {state} <Elapsed since={since} />
    </span>
  );
}

/** Home's rows, in a fixed order. An agent that has ended stays while it has unread or unanswered messages. */
export function AgentList({ workspaces }: { workspaces: Workspace[] }) {
  const rows = workspaces.flatMap((workspace) =>
    (workspace.agents.current.value ?? [])
      .map((agent) => ({
        workspace,
        agent,
        threads: workspace.assigned.value.filter((it) => it.agent === agent.id),
      }))
      .filter(
        ({ agent, threads }) =>
          agent.state !== "ended" || threads.some((it) => it.unseen || it.awaiting_reply),
      ),
  );
  if (rows.length === 0) return null;
  return (
    <>
      <h2 class="heading">Agents</h2>
      <ul class="agents" aria-label="Agents">
        {rows.map((it) => (
          <AgentRow key={it.workspace.pathOf(it.agent.id)} {...it} />
        ))}
      </ul>
    </>
  );
}

function AgentRow({
  workspace,
  agent,
  threads,
}: {
  workspace: Workspace;
  agent: AgentInfo;
  threads: Thread[];
}) {
  const unread = threads.filter(isUnread);
  const own = agent.thread_id ? workspace.thread(agent.thread_id) : undefined;
  const thread = unread[0] ?? own ?? threads[0];
  return (
    <li class="agent">
      <a
        href={thread ? workspace.pathOf(thread.id) : NEW_THREAD}
        onClick={() => thread ?? recipientChoice.set(workspace, agent.id)}
      >
        <span class="title">
          <strong class="one-line">{agent.name}</strong>
          <span class="where one-line">{nameOf(workspace)}</span>
          {unread.length > 0 && (
            <span class="count" role="img" aria-label={`${unread.length} unread`}>
              {unread.length}
            </span>
          )}
        </span>
        <Status agent={agent} />
      </a>
      <StopButton workspace={workspace} agent={agent} />
      <ChangesButton workspace={workspace} agent={agent} />
    </li>
  );
}

function Status({ agent }: { agent: AgentInfo }) {
  const { activity } = agent;
  return (
    <span class="status">
      <AgentState agent={agent} />
      {activity && (
        <>
          <code class="one-line">{[activity.tool, activity.detail].filter(Boolean).join(" ")}</code>
          {Date.parse(activity.since) - Date.parse(agent.since) > MINUTE_MS && (
            <Elapsed since={activity.since} />
          )}
        </>
      )}
    </span>
  );
}

function StopButton({ workspace, agent }: { workspace: Workspace; agent: AgentInfo }) {
  if (!agent.harness || (agent.state !== "working" && agent.state !== "blocked")) return null;
  const stop = async () => {
    const detail =
      "Its turn ends, and it stays stopped until you write to it. A running command is not killed.";
    if (!(await confirm({ title: `Stop ${agent.name}?`, detail, verb: "Stop" }))) return;
    const { name, status } = await workspace.request("stop", { agent: agent.id }, ["stop"]);
    showToast({ text: `${name} ${STOP_RESULTS[status]}` });
  };
  return (
    <button class="stop" aria-label={`Stop ${agent.name}`} onClick={() => runAction(stop)}>
      Stop
    </button>
  );
}

function ChangesButton({ workspace, agent }: { workspace: Workspace; agent: AgentInfo }) {
  if (workspace.host.updateNeeded(["changes"])) return null;
  const open = () => go(changesPath(...workspace.key, agent.id));
  return <IconButton name="diff" label={`Changes of ${agent.name}`} onClick={open} />;
}

/** Above a thread: the agent that has it, and the choice of another. */
export function ThreadAgent({ workspace, thread }: { workspace: Workspace; thread: Thread }) {
  const { agents } = workspace;
  const owner = agents.infoOf(thread.agent);
  const live = agents.current.value?.filter(({ state }) => state !== "ended");
  if (!live || (live.length === 0 && !thread.agent)) return null;
  const assign = async (id: string) => {
    await workspace.request("assign", { thread: thread.id, agent: id || null }, ["agents"]);
    showToast({ text: `This thread now goes to ${agents.find(id)?.name ?? "whoever listens"}.` });
  };
  const onChange = ({ currentTarget: select }: { currentTarget: HTMLSelectElement }) => {
    const id = select.value;
    // The list shows the host's state, and changes when the host has done it.
    select.value = thread.agent ?? "";
    runAction(() => assign(id));
  };
  const shown = thread.agent ? owner : agents.leaseHolder;
  return (
    <div class="agent owner">
      <div>
        <select aria-label="Agent of this thread" value={thread.agent ?? ""} onChange={onChange}>
          <option value="">{leaseLabel(workspace)}</option>
          {live.map(({ id, name }) => (
            <option key={id} value={id}>
              {name}
            </option>
          ))}
          {thread.agent && !live.some(({ id }) => id === thread.agent) && (
            <option value={thread.agent} disabled>
              {owner?.name ?? "An agent that has ended"}
            </option>
          )}
        </select>
        {shown && <Status agent={shown} />}
      </div>
      {shown && <StopButton workspace={workspace} agent={shown} />}
      {shown && <ChangesButton workspace={workspace} agent={shown} />}
    </div>
  );
}

/** Names the recipient of mail that is for no particular agent. */
export function leaseLabel({ agents, listener }: Workspace): string {
  const now = agents.leaseHolder?.name ?? (listener === "free" ? "nobody" : undefined);
  return now ? `Whoever listens (now ${now})` : "Whoever listens";
}
