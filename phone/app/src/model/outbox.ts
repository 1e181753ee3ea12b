// Sends one workspace's queued messages, again and again, until each has its receipt.
import { computed, effect, signal } from "@preact/signals";
import type { Receipt } from "../protocol";
import type { Outgoing } from "../storage/database";
import { chained, markRejected, queuedFor, removeOutgoing, threadOf } from "../storage/outbox";
import type { Workspace } from "./workspace";

/** The stored outbox of all hosts, oldest first. */
export const allOutgoing = signal<Outgoing[]>([]);

const FIRST_RESEND_MS = 5_000;
const LONGEST_RESEND_MS = 60_000;

export class Outbox {
  readonly entries = computed(() => {
    const [host, workspace] = this.workspace.key;
    return allOutgoing.value.filter((it) => it.host === host && it.workspace === workspace);
  });
  readonly queued = computed(() => queuedFor(this.workspace.key, allOutgoing.value));
  /** Why the host could not store a message that it may store later. */
  readonly trouble = signal<string>();

  /** The ids published on this connection. */
  readonly #sent = new Set<string>();
  /** The sequence numbers from `stored` receipts. An entry stays on screen until the copy has caught up. */
  readonly #stored = signal<ReadonlyMap<string, number>>(new Map());
  /** The ids that an external broker has taken, and then perhaps holds. */
  readonly #parked = signal<ReadonlySet<string>>(new Set());
  #resend?: ReturnType<typeof setTimeout>;
  #stops: (() => void)[] = [];

  constructor(private readonly workspace: Workspace) {}

  start(): void {
    this.#stops = [effect(() => this.#flush(FIRST_RESEND_MS)), effect(() => this.#settle())];
  }

  stop(): void {
    clearTimeout(this.#resend);
    for (const stop of this.#stops) stop();
  }

  of(thread: string): Outgoing[] {
    return this.entries.value.filter((it) => threadOf(it) === thread);
  }

  /** Where a message is that the host is not known to have. */
  whereabouts({ submission }: Outgoing) {
    if (!this.workspace.host.isBrokered) return "Queued";
    return this.#parked.value.has(submission.id) ? "Waiting at the broker" : "Queued on this phone";
  }

  park(id: string): void {
    const queued = this.queued.value.map(({ submission }) => submission.id);
    this.#parked.value = new Set(queued.filter((it) => it === id || this.#parked.value.has(it)));
  }

  receive(receipt: Receipt): void {
    const outgoing = this.queued.value.find(({ submission }) => submission.id === receipt.id);
    if (!outgoing) return;
    this.trouble.value = receipt.status === "rejected" && receipt.retry ? receipt.error : undefined;
    if (receipt.status === "stored")
      this.#stored.value = new Map(this.#stored.value).set(receipt.id, receipt.seq);
    else if (!receipt.retry) void markRejected(outgoing, receipt.error);
  }

  #flush(resendAfter: number): void {
    clearTimeout(this.#resend);
    const { host, reachable } = this.workspace;
    const canSend = reachable.value || (host.isBrokered && host.status.value === "online");
    const queued = canSend ? this.queued.value : [];
    if (queued.length === 0) {
      this.#sent.clear();
      return;
    }
    for (const submission of chained(queued).filter(({ id }) => !this.#sent.has(id))) {
      this.#sent.add(submission.id);
      host.link.submit(this.workspace.id, submission);
    }
    // Each copy would take a place in the broker's queue for a host that is away.
    if (!reachable.value) return;
    this.#resend = setTimeout(() => {
      this.#sent.clear();
      this.#flush(Math.min(resendAfter * 2, LONGEST_RESEND_MS));
    }, resendAfter);
  }

  #settle(): void {
    const stored = this.#stored.value;
    const caughtUp = new Set(
      [...stored].filter(([, seq]) => seq <= this.workspace.seq.value).map(([id]) => id),
    );
    if (caughtUp.size === 0) return;
    this.#stored.value = new Map([...stored].filter(([id]) => !caughtUp.has(id)));
    void removeOutgoing(this.queued.peek().filter(({ submission }) => caughtUp.has(submission.id)));
  }
}
