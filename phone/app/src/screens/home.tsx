// Home: who needs the operator, who is working, and what is new.
import { useState } from "preact/hooks";
import { onlyUnread, onlyWorkspace } from "../model/filter";
import { ROWS_PER_PAGE } from "../model/first-threads";
import type { Host } from "../model/host";
import { hosts, workspaces } from "../model/hosts";
import { homeThreads, newestThreads } from "../model/lists";
import { pushUnavailableReason } from "../model/push";
import { isUnread } from "../model/queue";
import { recipientChoice } from "../model/recipient";
import type { Workspace } from "../model/workspace";
import { AgentList } from "../parts/agents";
import { HostBanner } from "../parts/banners";
import { Empty } from "../parts/frame";
import { Filters, HiddenCards, PresenceSwitch } from "../parts/home-bar";
import { Icon, IconButton } from "../parts/icon";
import { runAction } from "../parts/overlays";
import { Queue } from "../parts/queue";
import { go } from "../parts/router";
import { ThreadList } from "../parts/threads";
import { Undeliverable } from "../parts/unsent";
import { ARCHIVE, NEW_THREAD, SEARCH, SETTINGS } from "../paths";

export function Home() {
  const [count, setCount] = useState(ROWS_PER_PAGE);
  const all = workspaces.value;
  const only = onlyWorkspace.value;
  const chosen = only ? [only] : all;
  const threads = onlyUnread.value ? newestThreads(chosen, isUnread, count) : homeThreads(chosen, count);
  const followed = onlyUnread.value ? [] : chosen;
  const startThread = () => {
    if (only) recipientChoice.set(only, recipientChoice.agentIn(only));
    go(NEW_THREAD);
  };
  return (
    <section class="screen home" aria-label="Home">
      <header class="bar">
        <h1>mship</h1>
        <PresenceSwitch />
        <IconButton name="search" label="Search" onClick={() => go(SEARCH)} />
        <IconButton name="archive" label="Archived threads" onClick={() => go(ARCHIVE)} />
        <IconButton name="settings" label="Settings" onClick={() => go(SETTINGS)} />
      </header>
      <Filters chosen={chosen} />
      <HiddenCards shown={followed} />
      {hosts.value.map((host) => (
        <HostBanner key={host.id} host={host} />
      ))}
      <div class="scroller">
        {hosts.value.map((host) => (
          <PushOffer key={host.id} host={host} />
        ))}
        <Undeliverable />
        <Queue workspaces={followed} />
        <AgentList workspaces={followed} />
        {threads.length > 0 ? <h2 class="heading">Threads</h2> : <NoThreads chosen={chosen} />}
        <ThreadList threads={threads} count={count} setCount={setCount} />
      </div>
      {all.length > 0 && (
        <button class="compose" aria-label="New thread" title="New thread" onClick={startThread}>
          <Icon name="plus" />
        </button>
      )}
    </section>
  );
}

function NoThreads({ chosen }: { chosen: Workspace[] }) {
  if (chosen.length > 0 && chosen.every(({ isComplete }) => isComplete.value)) {
    if (onlyUnread.value) return <Empty title="Nothing unread" />;
    return <Empty title="No threads">Start one, and the agent gets it as soon as it listens.</Empty>;
  }
  if (chosen.length > 0 || hosts.value.some(({ hasListedWorkspaces }) => !hasListedWorkspaces.value))
    return <Empty title="Waiting for the host…" />;
  return (
    <Empty title="No workspaces">
      Run <code>mship init</code> in a project's folder.
    </Empty>
  );
}

function PushOffer({ host }: { host: Host }) {
  if (host.push.wanted !== undefined || !host.hasListedWorkspaces.value || pushUnavailableReason())
    return null;
  return (
    <aside class="offer">
      <Icon name="bell" />
      <p>Get a notification when an agent on {host.name} needs you.</p>
      <button
        class="button primary"
        disabled={host.push.isTurningOn.value}
        onClick={() => runAction(() => host.push.turnOn())}
      >
        {host.push.isTurningOn.value ? "Turning on…" : "Turn on"}
      </button>
      <IconButton name="close" label="Not now" onClick={() => runAction(() => host.push.turnOff())} />
    </aside>
  );
}
