// What the operator enters on a card, sending it, and how a card ended.
import type { Answer, Message, OutcomeStatus, Thread } from "../protocol";
import { enqueue } from "../storage/outbox";
import { answerTo } from "../storage/outgoing";
import { type Draft, draftAt } from "./drafts";
import type { Workspace } from "./workspace";

export interface CardInThread {
  workspace: Workspace;
  thread: Thread;
  card: Message;
}

/** The ticks and the comment on a card. They are stored as drafts, and stay until they are sent or discarded. */
export class CardEntry {
  readonly comment: Draft;
  readonly #ticks: Draft;
  /** The id of the card that the thread's composer answers, or empty. */
  readonly #composerTarget: Draft;

  constructor(private readonly place: CardInThread) {
    const thread = [...place.workspace.key, place.thread.id];
    this.comment = draftAt(...thread, place.card.id);
    this.#ticks = draftAt(...thread, place.card.id, "ticks");
    this.#composerTarget = draftAt(...thread, "-answers");
  }

  get ticks(): number[] {
    return this.#ticks.text.value.split(",").filter(Boolean).map(Number);
  }

  get hasComment(): boolean {
    return this.comment.text.value.trim() !== "";
  }

  /** The ticked options and the comment, as text. */
  get text(): string {
    return [...this.labelsOf(this.ticks), this.comment.text.value].join("\n").trim();
  }

  get takesComment(): boolean {
    return this.place.card.decision?.allow_free_text ?? true;
  }

  get isComposerTarget(): boolean {
    return this.#composerTarget.text.value === this.place.card.id;
  }

  set isComposerTarget(isTarget: boolean) {
    if (isTarget) this.#composerTarget.set(this.place.card.id);
    else if (this.isComposerTarget) this.#composerTarget.set("");
  }

  labelsOf(options: number[]): string[] {
    return this.place.card.decision?.options.filter((_, index) => options.includes(index)) ?? [];
  }

  /** While an option is ticked, the composer sends the ticks with its text. */
  toggle(option: number): void {
    const others = this.ticks.filter((it) => it !== option);
    const ticks = this.ticks.includes(option) ? others : [...others, option].sort((a, b) => a - b);
    this.#ticks.set(ticks.join());
    this.isComposerTarget = ticks.length > 0;
  }

  clear(): void {
    this.comment.set("");
    this.#ticks.set("");
    this.isComposerTarget = false;
  }

  /** Answers with these options, the comment, and any further text. */
  async answer(options: number[], more = ""): Promise<void> {
    await this.comment.submit((comment) => {
      const text = [comment, more].filter((it) => it.trim()).join("\n\n");
      const display = [...this.labelsOf(options), text].join("\n").trim() || "Done";
      return this.#enqueue({ options }, display, text);
    });
    this.#ticks.set("");
    this.isComposerTarget = false;
  }

  /** What was entered stays. */
  async dismiss(): Promise<void> {
    await this.#enqueue({ options: [], dismiss: true }, "Dismissed");
  }

  async #enqueue(answer: Omit<Answer, "card">, display: string, text = ""): Promise<void> {
    const { workspace, thread, card } = this.place;
    const content = { thread_id: thread.id, after: card.seq, answer: { ...answer, card: card.id } };
    await enqueue(workspace.key, { ...content, text: text || undefined }, display);
  }
}

/** The thread's cards that can be answered here: they are open and loaded, and no answer is queued. Oldest first. */
export function answerableCards(workspace: Workspace, thread: Thread): CardInThread[] {
  return thread.cards.flatMap(({ id, seq }) => {
    const card = workspace.history(thread.id).at(seq);
    return card && !answerTo(id, workspace.outbox.queued.value) ? [{ workspace, thread, card }] : [];
  });
}

/** A hook also waits on questions. An older host marks a permission prompt only by its options. */
export function isPermission({ approval, decision, permission }: Message): boolean {
  return Boolean(permission) || (approval === true && decision?.options.join() === "Allow,Deny");
}

/** A note that only says how a card ended. The card shows that instead. */
export function isOutcomeNote({ role, outcome }: Message): boolean {
  return role === "agent" && Boolean(outcome);
}

export interface CardEnd {
  /** `unknown`: the messages that would tell are not loaded. */
  status: OutcomeStatus | "answered" | "dismissed" | "stopped" | "withdrawn" | "unknown";
  /** The operator's answer, if it counted. */
  answer?: Answer;
  /** The operator answered, but the prompt had already ended. */
  wasAnsweredLate?: boolean;
}

/** How the host says that a card ended, or undefined if it is open. */
export function endOf(workspace: Workspace, thread: Thread, cardId: string): CardEnd | undefined {
  if (thread.cards.some(({ id }) => id === cardId)) return undefined;
  const history = workspace.history(thread.id);
  const messages = history.messages.value;
  const answer = messages.find((it) => it.answer?.card === cardId)?.answer ?? undefined;
  const last = messages.findLast(({ outcome }) => outcome?.card === cardId);
  if (last?.outcome) {
    const { status } = last.outcome;
    if (!isOutcomeNote(last)) return { status, answer };
    return { status: status === "denied" ? "stopped" : status, wasAnsweredLate: answer && !answer.dismiss };
  }
  if (answer) return { status: answer.dismiss ? "dismissed" : "answered", answer };
  const card = messages.find(({ id }) => id === cardId);
  return { status: card && history.isContiguous(card.seq, thread.last) ? "withdrawn" : "unknown" };
}
