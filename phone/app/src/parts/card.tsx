// A card: an agent's message that waits for the operator, or that did.
import type { ComponentChildren } from "preact";
import { type CardEnd, CardEntry, type CardInThread, endOf, isPermission } from "../model/cards";
import { draftAt } from "../model/drafts";
import type { Kind, Message } from "../protocol";
import { answerTo } from "../storage/outgoing";
import { Controls } from "./card-controls";
import { Files } from "./files";
import { Icon, type IconName } from "./icon";
import { escapeInvisible } from "./invisible";
import { Markdown, stripMarkdown } from "./markdown";
import { PermissionDetails } from "./permission";
import { go } from "./router";
import { useTapHold } from "./tap-hold";
import { shortTime } from "./time";

const STYLES = {
  decision: { name: "decision", icon: "fork", title: "Decision" },
  needs_you: { name: "needs_you", icon: "flag", title: "Needs you" },
  approval: { name: "approval", icon: "shield", title: "Approval" },
} satisfies Record<string, { name: string; icon: IconName; title: string }>;

/** For each way in which a card ends: its label, and why an answer from this device then fails. */
const ENDS = {
  answered: ["Answered", "Already answered on another device."],
  allowed: ["Allowed", "Already allowed on another device."],
  denied: ["Denied", "Already denied on another device."],
  dismissed: ["Dismissed", "Already dismissed on another device."],
  stopped: ["Stopped", "The agent was stopped first."],
  terminal: ["Answered at the terminal", "Already answered at the terminal."],
  expired: ["Expired", "The wait was over, and only the terminal can answer now."],
  gone: ["Withdrawn", "The card was withdrawn."],
  withdrawn: ["Withdrawn", "The card was withdrawn."],
  unknown: ["Closed", "The card had already closed."],
} satisfies Record<CardEnd["status"], [string, string]>;

/** A newer host may send an outcome that is not listed. */
function wordsFor({ status }: CardEnd): [string, string] {
  return Object.hasOwn(ENDS, status) ? ENDS[status] : ENDS.unknown;
}

export function lateAnswerReason(end: CardEnd): string {
  return wordsFor(end)[1];
}

export function cardStyle(kind: Kind, card?: Message) {
  return STYLES[card && isPermission(card) ? "approval" : kind === "decision" ? kind : "needs_you"];
}

/** One line of plain text. It may be cut, so nothing is approved on it alone. */
export function cardTitle({ permission, text }: Message): string {
  if (permission) return escapeInvisible(permission.title);
  return stripMarkdown(text.trim().slice(0, 200)).replace(/\s+/g, " ");
}

export function Card(place: CardInThread) {
  const { workspace, card } = place;
  const { name, icon, title } = cardStyle(card.kind, card);
  const label = closedLabel(place);
  return (
    <article class={`card ${name} ${label ? "closed" : ""}`} aria-label={title}>
      <header>
        <Icon name={icon} />
        <h3>{title}</h3>
        {label && <span class="outcome">{label}</span>}
        <span class="author one-line">{workspace.agents.find(card.agent)?.name}</span>
        <time dateTime={card.created_at}>{shortTime(card.created_at)}</time>
      </header>
      <CardBody {...place} />
    </article>
  );
}

/** Undefined while the card can be answered. */
export function closedLabel({ workspace, thread, card }: CardInThread): string | undefined {
  const end = endOf(workspace, thread, card.id);
  return end ? wordsFor(end)[0] : answerTo(card.id, workspace.outbox.queued.value) && "Answer queued";
}

export function CardBody(place: CardInThread) {
  const { workspace, card } = place;
  const label = closedLabel(place);
  useTapHold(label);
  return (
    <>
      {card.permission ? (
        <PermissionDetails permission={card.permission} text={card.text} />
      ) : (
        <Markdown text={card.approval ? escapeInvisible(card.text) : card.text} />
      )}
      <Files files={card.files} place={{ workspace, thread: card.thread_id }} />
      {label ? <Closed {...place} /> : <Controls {...place} />}
    </>
  );
}

function Closed(place: CardInThread) {
  const { workspace, thread, card } = place;
  const end = endOf(workspace, thread, card.id);
  const answer = end ? end.answer : answerTo(card.id, workspace.outbox.queued.value)?.submission.answer;
  return (
    <>
      {card.decision && (
        <ul class="chosen">
          {card.decision.options.map((option, index) => (
            <li key={index} aria-current={answer?.options.includes(index) ?? false}>
              <Icon name="check" />
              <span dir="auto">{option}</span>
            </li>
          ))}
        </ul>
      )}
      {end?.status === "expired" && <Remark>Only the terminal can answer it now.</Remark>}
      {end?.wasAnsweredLate && <Remark>Your answer came too late, and did not count.</Remark>}
      <UnsentEntry {...place} />
    </>
  );
}

function Remark({ children }: { children: ComponentChildren }) {
  return <p class="remark">{children}</p>;
}

/** What was ticked or typed on a card that closed before it was sent. */
function UnsentEntry(place: CardInThread) {
  const { workspace, thread } = place;
  const entry = new CardEntry(place);
  if (!entry.text) return null;
  const moveToComposer = () => {
    draftAt(...workspace.key, thread.id).append(entry.text);
    entry.clear();
    go(workspace.pathOf(thread.id));
  };
  return (
    <div>
      <Remark>You entered this, and it was not sent:</Remark>
      <p class="entered" dir="auto">
        {entry.text}
      </p>
      <footer>
        <button onClick={moveToComposer}>Use in a message</button>
        <button class="dismiss" onClick={() => entry.clear()}>
          Discard
        </button>
      </footer>
    </div>
  );
}
