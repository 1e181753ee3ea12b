// Decides when each publish is written, as the host's link does for its own.
//
// Requests with a body are bulk. They go when nothing else waits, and only as many are in flight as keep the network
// busy, so that little is ahead of a message that comes next.
import { SMALL_CHUNK_BYTES } from "../protocol";

export interface Publish {
  topic: string;
  payload: Uint8Array;
  retain?: boolean;
  isBulk?: boolean;
  /** Keeps to the strictest rate, since a loss would be noticed late or never. */
  isPaced?: boolean;
  /**
   * Called at the broker's PUBACK, which does not mean that the host has stored anything. `wasExcess` says that the
   * publish exceeded the strictest rate.
   */
  onAck?: (wasExcess: boolean) => void;
  /** Called when the PUBACK is no longer expected. If it comes after all, `onAck` follows. */
  onNoAck?: () => void;
}

/** How many bulk publishes may be in flight. */
const BULK_WINDOW = { least: 2, first: 5, most: 512 };
/** The window shrinks while PUBACKs take this much longer than the quickest did. */
const TARGET_DELAY_MS = 100;

/** What is in flight is given up after this long without any PUBACK. */
const ACK_TIMEOUT_MS = 10_000;

/** The publishes a second that the strictest hosted brokers allow, and the time between paced ones. */
const RATE = 10;
const PACED_INTERVAL_MS = 110;
/** Pacing lasts twice as long each time that it is needed, since a loss can be chance. */
const PACED_MS = { first: 15_000, longest: 600_000 };

export class SendQueue {
  readonly #normal: Publish[] = [];
  readonly #bulk: Publish[] = [];
  /** Oldest first. */
  readonly #inFlight: Publish[] = [];
  #bulkWindow = BULK_WINDOW.first;
  #quickestAck = Infinity;
  /** The times of the latest publishes, oldest first. */
  readonly #recent: number[] = [];
  #pacedFor = 0;
  #pacedUntil = 0;
  #timer?: ReturnType<typeof setTimeout>;
  #ackTimer?: ReturnType<typeof setTimeout>;

  constructor(private readonly write: (publish: Publish, onAck: () => void) => void) {}

  push(publish: Publish): void {
    (publish.isBulk ? this.#bulk : this.#normal).push(publish);
    this.#flush();
  }

  /** Call this if an excess publish has had no effect: some brokers acknowledge and drop those. */
  slowDown(): void {
    const now = performance.now();
    if (now < this.#pacedUntil) return;
    this.#pacedFor = Math.min(this.#pacedFor * 2 || PACED_MS.first, PACED_MS.longest);
    this.#pacedUntil = now + this.#pacedFor;
  }

  /** Whether few publishes a second get through, as at a broker that limits their rate. */
  get isSlow(): boolean {
    return this.#bulkWindow <= BULK_WINDOW.least + 2 || performance.now() < this.#pacedUntil;
  }

  close(): void {
    clearTimeout(this.#timer);
    clearTimeout(this.#ackTimer);
  }

  get #bulkInFlight(): number {
    return this.#inFlight.filter(({ isBulk }) => isBulk).length;
  }

  #flush(): void {
    clearTimeout(this.#timer);
    for (;;) {
      const lane = this.#normal.length > 0 ? this.#normal : this.#bulk;
      const [publish] = lane;
      if (!publish || (publish.isBulk && this.#bulkInFlight + 1 > this.#bulkWindow)) return;
      const now = performance.now();
      const wait = (this.#recent.at(-1) ?? -Infinity) + PACED_INTERVAL_MS - now;
      if (wait > 0 && (publish.isPaced || now < this.#pacedUntil)) {
        this.#timer = setTimeout(() => this.#flush(), wait);
        return;
      }
      lane.shift();
      const oldest = this.#recent.push(now) > RATE ? this.#recent.shift() : undefined;
      const wasExcess = oldest !== undefined && now < oldest + 1000;
      if (this.#inFlight.push(publish) === 1) this.#restartAckTimer();
      this.write(publish, () => {
        this.#onAck(publish, performance.now() - now);
        publish.onAck?.(wasExcess);
      });
    }
  }

  #onAck(publish: Publish, delay: number): void {
    if (publish.isBulk) this.#adjustWindow(delay, publish.payload.length);
    // PUBACKs come in order, so the publishes before this one will get none.
    const ended = this.#inFlight.splice(0, this.#inFlight.indexOf(publish) + 1);
    this.#giveUp(ended.slice(0, -1));
  }

  #giveUp(unacknowledged: Publish[]): void {
    this.#restartAckTimer();
    for (const publish of unacknowledged) publish.onNoAck?.();
    this.#flush();
  }

  #restartAckTimer(): void {
    clearTimeout(this.#ackTimer);
    if (this.#inFlight.length > 0)
      this.#ackTimer = setTimeout(() => this.#giveUp(this.#inFlight.splice(0)), ACK_TIMEOUT_MS);
  }

  #adjustWindow(delay: number, bytes: number): void {
    // The short last chunk of a payload would set a time that no full one can meet.
    if (bytes >= SMALL_CHUNK_BYTES) this.#quickestAck = Math.min(this.#quickestAck, delay);
    if (delay - this.#quickestAck >= TARGET_DELAY_MS)
      this.#bulkWindow = Math.max(this.#bulkWindow - 0.5, BULK_WINDOW.least);
    // A window that is not in use has not been tested, and must not grow.
    else if (2 * this.#bulkInFlight >= this.#bulkWindow)
      this.#bulkWindow = Math.min(this.#bulkWindow + 1, BULK_WINDOW.most);
  }
}
