// Home: the open cards of all workspaces, then their threads.
import { useState } from "preact/hooks";
import type { Host } from "../model/host";
import { hosts, workspaces } from "../model/hosts";
import { homeThreads, type ListedCard, openCards } from "../model/lists";
import { pushUnavailableReason } from "../model/push";
import type { Workspace } from "../model/workspace";
import { HostBanner } from "../parts/banners";
import { Card, CardFrame } from "../parts/card";
import { Empty, nameOf, Presence } from "../parts/frame";
import { Icon, IconButton } from "../parts/icon";
import { stripMarkdown } from "../parts/markdown";
import { runAction } from "../parts/overlays";
import { Gap } from "../parts/paging";
import { go } from "../parts/router";
import { ROWS_PER_PAGE, ThreadList } from "../parts/threads";
import { ARCHIVE, NEW_THREAD, SEARCH, SETTINGS } from "../paths";
import type { Message } from "../protocol";
import { preferWorkspace } from "./new-thread";

const CARDS_PER_PAGE = 10;

export function Home() {
  const [only, setOnly] = useState<Workspace>();
  const [count, setCount] = useState(ROWS_PER_PAGE);
  const all = workspaces.value;
  const chosen = only && all.includes(only) ? [only] : all;
  const threads = homeThreads(chosen, count);
  const startThread = () => {
    if (only) preferWorkspace(only);
    go(NEW_THREAD);
  };
  return (
    <section class="screen home" aria-label="Home">
      <header class="bar">
        <h1>mship</h1>
        <IconButton name="search" label="Search" onClick={() => go(SEARCH)} />
        <IconButton name="archive" label="Archived threads" onClick={() => go(ARCHIVE)} />
        <IconButton name="settings" label="Settings" onClick={() => go(SETTINGS)} />
      </header>
      <nav class="chips" aria-label="Workspaces">
        {all.map((it) => (
          <button
            key={it.key.join()}
            class="chip"
            aria-pressed={it === only}
            onClick={() => setOnly(it === only ? undefined : it)}
          >
            {nameOf(it)} <Presence workspace={it} />
          </button>
        ))}
      </nav>
      {hosts.value.map((host) => (
        <HostBanner key={host.id} host={host} />
      ))}
      <div class="scroller">
        {hosts.value.map((host) => (
          <PushOffer key={host.id} host={host} />
        ))}
        <Cards cards={openCards(chosen)} />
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
  if (chosen.length > 0 && chosen.every(({ hasSynced }) => hasSynced.value)) {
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
      <button class="button primary" onClick={() => runAction(() => host.push.turnOn())}>
        Turn on
      </button>
      <IconButton name="close" label="Not now" onClick={() => runAction(() => host.push.turnOff())} />
    </aside>
  );
}

function Cards({ cards }: { cards: ListedCard[] }) {
  const [count, setCount] = useState(CARDS_PER_PAGE);
  if (cards.length === 0) return null;
  return (
    <section class="cards" aria-label="Open cards">
      <h2 class="heading">
        Waiting for you <span class="count">{cards.length}</span>
      </h2>
      {cards.slice(0, count).map((it) => (
        <HomeCard key={it.workspace.pathOf(it.card.id)} {...it} />
      ))}
      {cards.length > count && (
        <button class="button" onClick={() => setCount(count + CARDS_PER_PAGE)}>
          Show more ({cards.length - count})
        </button>
      )}
    </section>
  );
}

/** Whether Home can show all of a card. A longer card is answered in its thread, where all of it can be read. */
function fits({ text, decision }: Message): boolean {
  const whole = [text, ...(decision?.options ?? [])].join("\n");
  return whole.length <= 600 && whole.split(/\n+/).length <= 18;
}

function HomeCard({ workspace, thread, card: { seq } }: ListedCard) {
  const card = workspace.history(thread.id).at(seq);
  const href = workspace.pathOf(thread.id);
  const context = (
    <a class="context one-line" href={href}>
      {stripMarkdown(thread.subject)} <span>· {nameOf(workspace)}</span>
    </a>
  );
  if (!card) {
    return (
      <div class="card">
        {context}
        <Gap workspace={workspace} thread={thread.id} through={seq} limit={1} />
      </div>
    );
  }
  if (fits(card)) return <Card workspace={workspace} thread={thread} card={card} context={context} />;
  return (
    <CardFrame card={card} context={context}>
      <p class="excerpt">{stripMarkdown(card.text.slice(0, 300))}</p>
      <a class="button" href={href}>
        Read and answer
      </a>
    </CardFrame>
  );
}
