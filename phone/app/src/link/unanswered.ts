// Notices requests that a broker has lost, or whose responses it has.

/** How long the host may be silent while it owes a response. Each silence in a row doubles it. */
const SILENCE_MS = 3_000;
/** Requests with a body get more time, at this many bytes a millisecond: the host's link may be the slower one. */
const SLOW_RATE = 256;

export interface SentRequest {
  id: string;
  op: string;
  workspace: string;
  bytes: number;
  /** One of its publishes exceeded the rate that some brokers allow. */
  wasExcess: boolean;
}

export class Unanswered {
  // Each has its own timer, so that a transfer's responses do not hide the loss of another request.
  readonly #transfers: SilenceTimer;
  readonly #others: SilenceTimer;

  constructor(onLost: (request: SentRequest) => void) {
    this.#transfers = new SilenceTimer(onLost);
    this.#others = new SilenceTimer(onLost);
  }

  add(request: SentRequest): void {
    (request.op === "upload" || request.op === "download" ? this.#transfers : this.#others).add(request);
  }

  onResponse(id: string): void {
    this.#transfers.onProgress(id);
    if (this.#others.has(id)) this.#others.onProgress(id);
  }

  /** A chunk does not say which response it is a part of. */
  onChunk(): void {
    (this.#transfers.isRunning ? this.#transfers : this.#others).onProgress();
  }

  close(): void {
    this.#transfers.close();
    this.#others.close();
  }
}

/** Takes all its requests as lost once none of them has made progress for a while. */
class SilenceTimer {
  /** The requests that are no longer in flight to the broker, by id, oldest first. */
  readonly #requests = new Map<string, SentRequest>();
  #silences = 0;
  #timer?: ReturnType<typeof setTimeout>;

  constructor(private readonly onLost: (request: SentRequest) => void) {}

  get isRunning(): boolean {
    return this.#requests.size > 0;
  }

  has(id: string): boolean {
    return this.#requests.has(id);
  }

  add(request: SentRequest): void {
    this.#requests.set(request.id, request);
    this.#restart();
  }

  /** A response has come, or without an id, a part of one. */
  onProgress(id?: string): void {
    if (id !== undefined) this.#requests.delete(id);
    this.#silences = 0;
    this.#restart();
  }

  close(): void {
    clearTimeout(this.#timer);
  }

  #restart(): void {
    clearTimeout(this.#timer);
    if (this.#requests.size === 0) {
      this.#silences = 0;
      return;
    }
    const bytes = [...this.#requests.values()].reduce((sum, it) => sum + it.bytes, 0);
    this.#timer = setTimeout(() => this.#onSilence(), SILENCE_MS * 2 ** this.#silences + bytes / SLOW_RATE);
  }

  #onSilence(): void {
    const lost = [...this.#requests.values()];
    this.#requests.clear();
    this.#silences = Math.min(this.#silences + 1, 2);
    for (const request of lost) this.onLost(request);
  }
}
