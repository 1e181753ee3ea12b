// A card: an agent's message that waits for the operator, with the controls to answer it.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { draftAt } from "../model/drafts";
import type { Workspace } from "../model/workspace";
import type { Answer, Message, Thread } from "../protocol";
import { answerTo, enqueue } from "../storage/outbox";
import { DraftField } from "./composer";
import { Icon, type IconName } from "./icon";
import { Markdown } from "./markdown";
import { runAction } from "./overlays";
import { tapsHeld, useTapHold } from "./tap-hold";
import { shortTime } from "./time";

interface Props {
  workspace: Workspace;
  thread: Thread;
  card: Message;
}

const STYLES = {
  decision: { icon: "fork", title: "Decision" },
  needs_you: { icon: "flag", title: "Needs you" },
  approval: { icon: "shield", title: "Approval" },
} satisfies Record<string, { icon: IconName; title: string }>;

/** A hook also waits on an agent's questions, which are shown like any other decision. */
function isPermission({ approval, decision }: Message): boolean {
  return approval === true && decision?.options.join() === "Allow,Deny";
}

/** The frame of a card. `context` says where it is from. */
export function CardFrame({
  card,
  outcome,
  context,
  children,
}: {
  card: Message;
  outcome?: string;
  context?: ComponentChildren;
  children: ComponentChildren;
}) {
  const style = isPermission(card) ? "approval" : card.decision ? "decision" : "needs_you";
  const { icon, title } = STYLES[style];
  useTapHold(outcome);
  return (
    <article class={`card ${style} ${outcome ? "closed" : ""}`} aria-label={title}>
      <header>
        <Icon name={icon} />
        <h3>{title}</h3>
        {outcome && <span class="outcome">{outcome}</span>}
        <time dateTime={card.created_at}>{shortTime(card.created_at)}</time>
      </header>
      {context}
      {children}
    </article>
  );
}

export function Card({ context, ...props }: Props & { context?: ComponentChildren }) {
  const { card } = props;
  const closed = outcomeOf(props);
  return (
    <CardFrame card={card} outcome={closed?.outcome} context={context}>
      <Markdown text={card.approval ? escapeInvisible(card.text) : card.text} />
      {closed ? <Chosen card={card} chosen={closed.answer?.options ?? []} /> : <Controls {...props} />}
    </CardFrame>
  );
}

/** Spells out characters that are invisible or reorder text: what is approved must be what is seen. */
function escapeInvisible(text: string): string {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Cf}]/gu,
    (it) => `<U+${(it.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}>`,
  );
}

/** Returns how the card was closed, or undefined if it is open. */
function outcomeOf({ workspace, thread, card }: Props): { outcome: string; answer?: Answer } | undefined {
  if (thread.cards.some(({ id }) => id === card.id)) {
    const queued = answerTo(card.id, workspace.outbox.queued.value);
    return queued && { outcome: "Answer queued", answer: queued.submission.answer };
  }
  const history = workspace.history(thread.id);
  const answer = history.messages.value.find((it) => it.answer?.card === card.id)?.answer;
  if (answer) return { outcome: answer.dismiss ? "Dismissed" : "Answered", answer };
  return { outcome: history.isContiguous(card.seq, thread.last) ? "Withdrawn" : "Closed" };
}

function Chosen({ card, chosen }: { card: Message; chosen: number[] }) {
  if (!card.decision) return null;
  return (
    <ul class="chosen">
      {card.decision.options.map((option, index) => (
        <li key={index} aria-current={chosen.includes(index)}>
          <Icon name="check" />
          <span dir="auto">{option}</span>
        </li>
      ))}
    </ul>
  );
}

function Controls({ workspace, thread, card }: Props) {
  const { decision } = card;
  const comment = draftAt(...workspace.key, thread.id, card.id);
  const [commenting, setCommenting] = useState(false);
  const [picked, setPicked] = useState<number[]>([]);
  const hasComment = comment.text.value.trim() !== "";
  const commentName = isPermission(card) ? "Reason" : "Comment";
  useTapHold(thread.last);

  const send = (answer: Omit<Answer, "card">, labels: string[], text = "") => {
    const content = {
      thread_id: thread.id,
      after: card.seq,
      answer: { ...answer, card: card.id },
      text: text.trim() ? text : undefined,
    };
    return enqueue(workspace.key, content, [...labels, text].join("\n").trim());
  };
  const choose = (options: number[]) => {
    const labels =
      decision?.options.filter((_, index) => options.includes(index)) ?? (hasComment ? [] : ["Done"]);
    runAction(() => comment.submit((text) => send({ options }, labels, text)));
  };
  const toggle = (index: number) =>
    setPicked(
      picked.includes(index) ? picked.filter((it) => it !== index) : [...picked, index].sort((a, b) => a - b),
    );

  return (
    <div class={tapsHeld.value ? "controls held" : "controls"}>
      <div class="options">
        {decision?.options.map((option, index) => {
          const label = (
            <>
              <span dir="auto">{option}</span>
              {index === decision.recommended && <small>Recommended</small>}
            </>
          );
          return decision.multi ? (
            <label key={index} class="option">
              <input type="checkbox" checked={picked.includes(index)} onChange={() => toggle(index)} />
              {label}
            </label>
          ) : (
            <button
              key={index}
              class={index === decision.recommended ? "option recommended" : "option"}
              onClick={() => choose([index])}
            >
              {label}
            </button>
          );
        })}
      </div>
      {(commenting || hasComment) && <DraftField draft={comment} label={commentName} focused={commenting} />}
      {(!decision || decision.multi) && (
        <button
          class="button primary"
          disabled={decision?.multi && picked.length === 0 && !hasComment}
          onClick={() => choose(picked)}
        >
          {decision || hasComment ? "Send answer" : "Done"}
        </button>
      )}
      <footer>
        {(decision?.allow_free_text ?? true) && !commenting && !hasComment && (
          <button onClick={() => setCommenting(true)}>Add a {commentName.toLowerCase()}</button>
        )}
        {hasComment && decision && !decision.multi && !isPermission(card) && (
          <button onClick={() => choose([])}>Send only the comment</button>
        )}
        <button
          class="dismiss"
          onClick={() => runAction(() => send({ options: [], dismiss: true }, ["Dismissed"]))}
        >
          Dismiss
        </button>
      </footer>
    </div>
  );
}
