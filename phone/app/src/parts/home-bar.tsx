// The controls at the top of Home: the operator's presence, and the filters.
import { onlyUnread, onlyWorkspace, showOnly } from "../model/filter";
import { hosts, workspaces } from "../model/hosts";
import { openCards, unreadCount } from "../model/queue";
import type { Workspace } from "../model/workspace";
import { type PresenceMode, WHOLE_HOST } from "../protocol";
import { Presence } from "./frame";
import { shortNameOf } from "./names";
import { runAction, showToast } from "./overlays";

const MODES = [
  ["auto", "Auto", "Reports and approvals wait while you type at a terminal."],
  ["here", "Here", "You count as at the desk for an hour."],
  ["away", "Away", "Reports and approvals are pushed at once."],
] as const;

/** Sets presence on every host that has it. A mode shows as chosen only if all that have reported are in it. */
export function PresenceSwitch() {
  const all = hosts.value.filter((it) => !it.updateNeeded(["presence"]) && it.status.value !== "unpaired");
  const modes = new Set(all.flatMap(({ presence }) => presence.value ?? []));
  if (all.length === 0) return null;
  const set = async (mode: PresenceMode, effect: string) => {
    const missed: string[] = [];
    await Promise.all(
      all.map(async (host) => {
        const status = await host.link.request(WHOLE_HOST, "presence", { mode }).catch(() => undefined);
        if (status) host.presence.value = status.mode;
        else missed.push(host.name);
      }),
    );
    showToast({ text: missed.length > 0 ? `Presence was not changed on ${missed.join(" and ")}.` : effect });
  };
  return (
    <div class="segments" role="group" aria-label="Presence">
      {MODES.map(([mode, label, effect]) => (
        <button
          key={mode}
          aria-pressed={modes.has(mode) && (modes.size === 1 || "mixed")}
          title={effect}
          onClick={() => runAction(() => set(mode, effect))}
        >
          {label}
        </button>
      ))}
    </div>
  );
}

export function Filters({ chosen }: { chosen: Workspace[] }) {
  return (
    <nav class="chips" aria-label="Filters">
      <button
        class="chip"
        aria-pressed={onlyUnread.value}
        onClick={() => (onlyUnread.value = !onlyUnread.value)}
      >
        Unread <Count count={unreadCount(chosen)} />
      </button>
      {workspaces.value.map((it) => {
        const [isChosen, unread] = [it === onlyWorkspace.value, unreadCount([it])];
        return (
          <button
            key={it.key.join()}
            class="chip"
            aria-pressed={isChosen}
            title={`${unread} unread`}
            onClick={() => showOnly(isChosen ? undefined : it)}
          >
            {shortNameOf(it)} <Presence workspace={it} />
            {unread > 0 && <small aria-hidden="true">{unread}</small>}
          </button>
        );
      })}
    </nav>
  );
}

function Count({ count }: { count: number }) {
  return count > 0 ? <span class="count">{count}</span> : null;
}

/** Says how many open cards the filters hide. */
export function HiddenCards({ shown }: { shown: Workspace[] }) {
  const count = workspaces.value.filter((it) => !shown.includes(it)).flatMap(openCards).length;
  if (count === 0) return null;
  const showAll = () => {
    showOnly();
    onlyUnread.value = false;
  };
  return (
    <p class="banner">
      <span>The filter hides {count === 1 ? "1 open card" : `${count} open cards`}.</span>
      <button onClick={showAll}>Show all</button>
    </p>
  );
}
