// Home's queue of open cards. Each is one row until it is opened.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { CardEntry } from "../model/cards";
import { openCards, queueOf, type WaitingCard, waitingSince } from "../model/queue";
import type { Workspace } from "../model/workspace";
import { CardBody, cardStyle, cardTitle, closedLabel } from "./card";
import { Elapsed } from "./elapsed";
import { Icon } from "./icon";
import { stripMarkdown } from "./markdown";
import { originOf } from "./names";
import { Gap } from "./paging";
import { useTapHold } from "./tap-hold";

/** This many rows leave room for the agents and the first threads on a phone's screen. */
const FIRST_ROWS = 3;
const ROWS_PER_PAGE = 50;

export function Queue({ workspaces }: { workspaces: Workspace[] }) {
  const [count, setCount] = useState(FIRST_ROWS);
  const [opened, setOpened] = useState<WaitingCard>();
  useLoadedCards(workspaces, Math.max(count, ROWS_PER_PAGE));
  const queue = queueOf(workspaces);
  const isOpened = (it: WaitingCard) => opened !== undefined && keyOf(it) === keyOf(opened);
  const rows = queue.filter((it, index) => index < count || isOpened(it));
  const hidden = queue.length - rows.length;

  // A card that closes while something is entered on it stays, so that the entry is not lost from view.
  const thread = opened && workspaces.includes(opened.workspace) && opened.workspace.thread(opened.thread.id);
  if (thread && !rows.some(isOpened) && entryOn(opened)) rows.unshift({ ...opened, thread });
  if (rows.length === 0) return null;

  return (
    <section class="queue" aria-label="Open cards">
      <h2 class="heading">
        Waiting for you <span class="count">{queue.length}</span>
        {count > FIRST_ROWS && queue.length > FIRST_ROWS && (
          <button onClick={() => setCount(FIRST_ROWS)}>Show fewer</button>
        )}
        {count === FIRST_ROWS && hidden > 0 && (
          <button onClick={() => setCount(ROWS_PER_PAGE)}>Show {hidden} more</button>
        )}
      </h2>
      {rows.map((it) => (
        <Row
          key={keyOf(it)}
          waiting={it}
          isOpened={isOpened(it)}
          toggle={() => setOpened(isOpened(it) ? undefined : it)}
        />
      ))}
      {count > FIRST_ROWS && hidden > 0 && (
        <button class="button" onClick={() => setCount(count + ROWS_PER_PAGE)}>
          Show {hidden} more
        </button>
      )}
    </section>
  );
}

function keyOf({ workspace, card }: WaitingCard): string {
  return workspace.pathOf(card.id);
}

/** What is entered on the card and not sent. */
function entryOn({ workspace, thread, card: { seq } }: WaitingCard): string | undefined {
  const card = workspace.history(thread.id).at(seq);
  return card && new CardEntry({ workspace, thread, card }).text;
}

/** Loads each workspace's oldest cards, for their titles and times, and so that they can be answered offline. */
function useLoadedCards(workspaces: Workspace[], count: number): void {
  const cards = workspaces.flatMap((it) => openCards(it).slice(0, count));
  useEffect(() => {
    // A failure shows when the card is opened.
    void Promise.allSettled(cards.map((it) => it.workspace.history(it.thread.id).load(it.card.seq, 1)));
  }, [cards.map(keyOf).join(), workspaces.map(({ reachable }) => reachable.value).join()]);
}

function Row({ waiting, isOpened, toggle }: { waiting: WaitingCard; isOpened: boolean; toggle: () => void }) {
  const { workspace, thread } = waiting;
  const card = workspace.history(thread.id).at(waiting.card.seq);
  const { name, icon, title } = cardStyle(waiting.card.kind, card);
  const { subject } = thread;
  const summary = card ? cardTitle(card) : subject;
  const label = card && closedLabel({ workspace, thread, card });
  const mark = label ?? (!isOpened && entryOn(waiting) && "Draft");
  // A permission's title begins with its agent's name.
  const origin = originOf(workspace, card?.permission ? undefined : (card?.agent ?? thread.agent));
  const row = useRef<HTMLElement>(null);
  useTapHold(isOpened);
  // Opening a card closes another, which can move this one. Shows as much of it as fits, from its beginning.
  useLayoutEffect(() => {
    if (!isOpened) return;
    for (const it of [row.current, row.current?.firstElementChild]) it?.scrollIntoView({ block: "nearest" });
  }, [isOpened]);
  return (
    <article ref={row} class={`card ${name} ${label ? "closed" : ""}`} aria-label={title}>
      <button class="summary" aria-expanded={isOpened} onClick={toggle}>
        <Icon name={icon} />
        <strong class="one-line" dir="auto">
          {summary}
        </strong>
        <Elapsed since={waitingSince(waiting)} />
        <span class="detail one-line">
          {mark && <span class="mark">{mark} · </span>}
          {[origin, ![subject, stripMarkdown(subject)].includes(summary) && subject]
            .filter(Boolean)
            .join(" · ")}
        </span>
      </button>
      {isOpened && (
        <>
          {card ? (
            <CardBody workspace={workspace} thread={thread} card={card} />
          ) : (
            <Gap workspace={workspace} thread={thread.id} through={waiting.card.seq} limit={1} />
          )}
          <a class="to-thread" href={workspace.pathOf(thread.id)}>
            Open the thread
          </a>
        </>
      )}
    </article>
  );
}
