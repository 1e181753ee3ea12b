// Sends one workspace's queued messages, and resends each until it has a receipt.
import { computed, effect, type ReadonlySignal, signal } from "@preact/signals";
import type { IdentifiedSubmission, Receipt, WireError } from "../protocol";
import type { Outgoing } from "../storage/database";
import {
  markRejected,
  queuedFor,
  removeOutgoing,
  sendable,
  stopUpload,
  threadOf,
  updateOutgoing,
  uploadIdOf,
  withdrawalOf,
} from "../storage/outbox";
import { cacheSentFiles, cancelUploads, canTransfer, type Remote } from "./transfers";
import { Uploader } from "./uploader";

/** The parts of a workspace that its outbox reads. */
interface Destination extends Remote {
  seq: ReadonlySignal<number>;
}

/** The stored outbox of all hosts, oldest first. */
export const allOutgoing = signal<Outgoing[]>([]);

/** The latest message that the host had stored before it was taken back. */
export const withdrawnTooLate = signal<Outgoing>();

const TAKEN_BACK: WireError = { error: "you took it back", code: "withdrawn" };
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
  readonly uploader: Uploader;

  /** What was published on this connection, by `publishKey`. */
  readonly #sent = new Set<string>();
  /** The sequence numbers from `stored` receipts. An entry stays on screen until the replica has caught up. */
  readonly #stored = signal<ReadonlyMap<string, number>>(new Map());
  /** What an external broker has acknowledged, by `publishKey`. */
  readonly #ackedByBroker = signal<ReadonlySet<string>>(new Set());
  #resend?: ReturnType<typeof setTimeout>;
  #disposers: (() => void)[] = [];

  constructor(private readonly workspace: Destination) {
    this.uploader = new Uploader(workspace, this.queued);
  }

  start(): void {
    this.#disposers = [
      effect(() => this.#flush(FIRST_RESEND_MS)),
      effect(() => this.#removeStored()),
      this.uploader.start(),
    ];
  }

  stop(): void {
    clearTimeout(this.#resend);
    for (const stop of this.#disposers) stop();
  }

  of(thread: string): Outgoing[] {
    return this.entries.value.filter((it) => threadOf(it) === thread);
  }

  /** The label for a message that has no receipt yet. */
  queueStatus({ submission, isWithdrawn, isUploading }: Outgoing) {
    if (isWithdrawn) return "Taking back";
    if (isUploading) return canTransfer(this.workspace) ? "Uploading" : "Waiting on this phone";
    if (!this.workspace.host.isBrokered) return "Queued";
    return this.#ackedByBroker.value.has(submission.id) ? "Waiting at the broker" : "Queued on this phone";
  }

  /**
   * Asks the host to reject the messages, unless it has stored them already. Its receipt tells which.
   * One that still waits for its files has not been sent, so it ends here at once.
   */
  async withdraw(entries: Outgoing[]): Promise<void> {
    const sent: Outgoing[] = [];
    for (const outgoing of entries) {
      const id = uploadIdOf(outgoing);
      if (id && (await stopUpload(id, TAKEN_BACK))) cancelUploads(this.workspace, outgoing.submission.files);
      else sent.push(outgoing);
    }
    await updateOutgoing(sent, { isWithdrawn: true });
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
    else if (!receipt.retry) void this.#onRejected(outgoing, receipt);
  }

  /** What the operator typed or attached stays on screen, also if it was taken back. */
  async #onRejected(outgoing: Outgoing, error: WireError): Promise<void> {
    const { id, text, files } = outgoing.submission;
    if (error.code === "no_file") {
      // The uploads have expired, or the host has lost them. The receipt of a withdrawal is still to come.
      if (!files || outgoing.isWithdrawn) return;
      await updateOutgoing([outgoing], { isUploading: true });
      this.#sent.delete(id);
      return;
    }
    cancelUploads(this.workspace, files);
    if (!outgoing.isWithdrawn) await markRejected(outgoing, error);
    else if (text || files) await markRejected(outgoing, TAKEN_BACK);
    else await removeOutgoing([outgoing]);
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
    const entries = this.queued.peek().filter(({ submission }) => caughtUp.has(submission.id));
    const cached = entries.map((it) => cacheSentFiles(this.workspace, threadOf(it), it.submission.files));
    void Promise.allSettled(cached).then(() => removeOutgoing(entries));
  }
}

/** Tells a message from its withdrawal, which has the same id. */
function publishKey({ id, withdraw }: IdentifiedSubmission): string {
  return withdraw ? `${id}/withdraw` : id;
}
