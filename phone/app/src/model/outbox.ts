// Sends one workspace's queued messages, and resends each until it has a receipt.
import { computed, effect, type ReadonlySignal, signal } from "@preact/signals";
import type { IdentifiedSubmission, Receipt, Thread, WireError } from "../protocol";
import type { Outgoing } from "../storage/database";
import { markRejected, removeOutgoing, renewId, stopFirstUpload, updateOutgoing } from "../storage/outbox";
import { opensThread, queuedFor, sendable, threadOf, uploadIdOf, withdrawalOf } from "../storage/outgoing";
import { cacheSentFiles, cancelUploads, canTransfer, type Remote } from "./transfers";
import { Uploader } from "./uploader";

/** The parts of a workspace that its outbox reads. */
interface Destination extends Remote {
  seq: ReadonlySignal<number>;
  thread(id: string): Thread | null | undefined;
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

  /** What was published on this connection, by `publishKey`: when it is resent, and after how long a wait. */
  readonly #sent = new Map<string, { dueAt: number; wait: number }>();
  /** The `createdAt` of each message that has had its one more try in a thread that should exist. */
  readonly #retried = new Set<string>();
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
      effect(() => this.#flush()),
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
    if (this.queued.value.some((it) => it.isUploading && it.submission.id === submission.thread_id))
      return "Waiting for the first message";
    if (!this.workspace.host.isBrokered) return "Queued";
    return this.#ackedByBroker.value.has(submission.id) ? "Waiting at the broker" : "Queued on this phone";
  }

  /**
   * Asks the host to reject the messages, unless it has stored them already. Its receipt tells which.
   * One that still waits for its files, and has never been sent, ends here at once.
   */
  async withdraw(entries: Outgoing[]): Promise<void> {
    const sent: Outgoing[] = [];
    for (const outgoing of entries) {
      const id = uploadIdOf(outgoing);
      if (id && (await stopFirstUpload(id, TAKEN_BACK)))
        cancelUploads(this.workspace, outgoing.submission.files);
      else sent.push(outgoing);
    }
    await updateOutgoing(sent, { isWithdrawn: true, isUploading: false });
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
      await updateOutgoing([outgoing], { isUploading: true, wasSent: true });
      this.#sent.delete(id);
      return;
    }
    if (this.#shouldRenew(outgoing, error)) return renewId(outgoing);
    cancelUploads(this.workspace, files);
    if (!outgoing.isWithdrawn) await markRejected(outgoing, error);
    else if (text || files) await markRejected(outgoing, TAKEN_BACK);
    else await removeOutgoing([outgoing]);
  }

  /** A message is sent again under a new id if it may only have overtaken the one that opens its thread. */
  #shouldRenew(outgoing: Outgoing, { code }: WireError): boolean {
    if (code !== "no_thread" && code !== "rejected_before") return false;
    if (outgoing.isWithdrawn || opensThread(outgoing)) return false;
    const thread = threadOf(outgoing);
    const opener = this.queued.value.find(({ submission }) => submission.id === thread);
    if (opener && !opener.isWithdrawn && !this.#stored.value.has(thread)) return true;
    // The opener may have been stored since. If the thread is gone instead, one more try shows that.
    const wasOpened = this.#stored.value.has(thread) || Boolean(this.workspace.thread(thread));
    if (!wasOpened || this.#retried.has(outgoing.createdAt)) return false;
    this.#retried.add(outgoing.createdAt);
    return true;
  }

  #flush(): void {
    clearTimeout(this.#resend);
    const { host, reachable } = this.workspace;
    const canSend = reachable.value || (host.isBrokered && host.status.value === "online");
    const submissions = canSend ? sendable(this.queued.value, host.version.value) : [];
    const keys = new Set(submissions.map(publishKey));
    for (const key of this.#sent.keys()) if (!keys.has(key)) this.#sent.delete(key);

    const isHostAway = !canTransfer(this.workspace);
    const now = performance.now();
    let nextAt = Infinity;
    for (const submission of submissions) {
      const key = publishKey(submission);
      let sent = this.#sent.get(key);
      // While the host is away, each resend would take another place in the broker's queue.
      if (sent && isHostAway && this.#ackedByBroker.value.has(key)) continue;
      if (!sent || sent.dueAt <= now) {
        const wait = sent ? Math.min(sent.wait * 2, LONGEST_RESEND_MS) : FIRST_RESEND_MS;
        sent = { dueAt: now + wait, wait };
        this.#sent.set(key, sent);
        host.link.submit(this.workspace.id, submission);
      }
      nextAt = Math.min(nextAt, sent.dueAt);
    }
    if (nextAt < Infinity) this.#resend = setTimeout(() => this.#flush(), nextAt - now);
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
