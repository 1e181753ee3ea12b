// Sends one workspace's queued messages, and resends each until it has a receipt.
import { computed, effect, type ReadonlySignal, signal } from "@preact/signals";
import type { IdentifiedSubmission, Receipt, WireError } from "../protocol";
import type { Outgoing, WorkspaceKey } from "../storage/database";
import {
  markRejected,
  queuedFor,
  removeOutgoing,
  sendable,
  threadOf,
  updateOutgoing,
  withdrawalOf,
} from "../storage/outbox";
import type { Host } from "./host";

/** The parts of a workspace that its outbox reads. */
interface Destination {
  host: Host;
  id: string;
  key: WorkspaceKey;
  seq: ReadonlySignal<number>;
  reachable: ReadonlySignal<boolean>;
}

/** The stored outbox of all hosts, oldest first. */
export const allOutgoing = signal<Outgoing[]>([]);

/** The latest message that the host had stored before it was taken back. */
export const withdrawnTooLate = signal<Outgoing>();

const FIRST_RESEND_MS = 5_000;
const LONGEST_RESEND_MS = 60_000;

export class Outbox {
  readonly entries = computed(() => {
    const [host, workspace] = this.workspace.key;
    return allOutgoing.value.filter((it) => it.host === host && it.workspace === workspace);
  });
  readonly queued = computed(() => queuedFor(this.workspace.key, allOutgoing.value));
  /** Why the host could not store a message that it may store later. */
  readonly retryError = signal<string>();

  /** What was published on this connection, by `publishKey`. */
  readonly #sent = new Set<string>();
  /** The sequence numbers from `stored` receipts. An entry stays on screen until the replica has caught up. */
  readonly #stored = signal<ReadonlyMap<string, number>>(new Map());
  /** What an external broker has acknowledged, by `publishKey`. */
  readonly #ackedByBroker = signal<ReadonlySet<string>>(new Set());
  #resend?: ReturnType<typeof setTimeout>;
  #disposers: (() => void)[] = [];

  constructor(private readonly workspace: Destination) {}

  start(): void {
    this.#disposers = [effect(() => this.#flush(FIRST_RESEND_MS)), effect(() => this.#removeStored())];
  }

  stop(): void {
    clearTimeout(this.#resend);
    for (const stop of this.#disposers) stop();
  }

  of(thread: string): Outgoing[] {
    return this.entries.value.filter((it) => threadOf(it) === thread);
  }

  /** The label for a message that has no receipt yet. */
  queueStatus({ submission, isWithdrawn }: Outgoing) {
    if (isWithdrawn) return "Taking back";
    if (!this.workspace.host.isBrokered) return "Queued";
    return this.#ackedByBroker.value.has(submission.id) ? "Waiting at the broker" : "Queued on this phone";
  }

  /** Asks the host to reject the messages, unless it has stored them already. Its receipt tells which. */
  withdraw(entries: Outgoing[]): Promise<void> {
    return updateOutgoing(entries, { isWithdrawn: true });
  }

  /** Whether an external broker has a withdrawal in place of each message that is still queued. */
  get isWithdrawnAtBroker(): boolean {
    return this.queued.value.every((it) => this.#ackedByBroker.value.has(publishKey(withdrawalOf(it))));
  }

  onBrokerAck(acked: IdentifiedSubmission): void {
    const queued = this.queued.value.flatMap((it) => [it.submission, withdrawalOf(it)].map(publishKey));
    this.#ackedByBroker.value = new Set(
      queued.filter((it) => it === publishKey(acked) || this.#ackedByBroker.value.has(it)),
    );
  }

  onReceipt(receipt: Receipt): void {
    const outgoing = this.queued.value.find(({ submission }) => submission.id === receipt.id);
    if (!outgoing) return;
    this.retryError.value = receipt.status === "rejected" && receipt.retry ? receipt.error : undefined;
    if (receipt.status === "stored" && outgoing.isWithdrawn) withdrawnTooLate.value = outgoing;
    if (receipt.status === "stored")
      this.#stored.value = new Map(this.#stored.value).set(outgoing.submission.id, receipt.seq);
    else if (!receipt.retry) void onRejected(outgoing, receipt);
  }

  #flush(resendAfter: number): void {
    clearTimeout(this.#resend);
    const { host, reachable } = this.workspace;
    const canSend = reachable.value || (host.isBrokered && host.status.value === "online");
    const submissions = canSend ? sendable(this.queued.value, host.version.value) : [];
    if (submissions.length === 0) {
      this.#sent.clear();
      return;
    }
    for (const submission of submissions.filter((it) => !this.#sent.has(publishKey(it)))) {
      this.#sent.add(publishKey(submission));
      host.link.submit(this.workspace.id, submission);
    }
    // While the host is offline, each resend would take another place in the broker's queue.
    if (!reachable.value) return;
    this.#resend = setTimeout(() => {
      this.#sent.clear();
      this.#flush(Math.min(resendAfter * 2, LONGEST_RESEND_MS));
    }, resendAfter);
  }

  /** Removes the entries whose stored messages have reached the replica. */
  #removeStored(): void {
    const stored = this.#stored.value;
    const caughtUp = new Set(
      [...stored].filter(([, seq]) => seq <= this.workspace.seq.value).map(([id]) => id),
    );
    if (caughtUp.size === 0) return;
    this.#stored.value = new Map([...stored].filter(([id]) => !caughtUp.has(id)));
    void removeOutgoing(this.queued.peek().filter(({ submission }) => caughtUp.has(submission.id)));
  }
}

/** Tells a message from its withdrawal, which has the same id. */
function publishKey({ id, withdraw }: IdentifiedSubmission): string {
  return withdraw ? `${id}/withdraw` : id;
}

/** What the operator typed stays on screen, also if it was taken back. */
function onRejected(outgoing: Outgoing, error: WireError): Promise<void> {
  if (!outgoing.isWithdrawn) return markRejected(outgoing, error);
  if (!outgoing.submission.text) return removeOutgoing([outgoing]);
  return markRejected(outgoing, { error: "you took it back", code: "withdrawn" });
}
