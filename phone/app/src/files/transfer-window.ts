// Decides how many bytes of files are in flight to or from one host.
//
// Whatever is in flight delays the messages behind it. So the window is what the link has been seen to deliver in two
// round trips and `QUEUE_MS`: enough to fill a fast link, and a short wait on a slow one.
import { BODY_BYTES } from "../protocol";

const QUEUE_MS = 200;
const FIRST_WINDOW = 32 * 1024;
const SMALLEST_WINDOW = 16 * 1024;
const LARGEST_WINDOW = 8 * BODY_BYTES;
const REQUESTS_PER_WINDOW = 4;

export class TransferWindow {
  #window = FIRST_WINDOW;
  #shortestRoundTrip = Infinity;
  #inFlight = 0;
  #delivered = 0;
  #transfers = 0;
  /** The transfers that wait for room, which take turns. */
  readonly #waiting: (() => void)[] = [];

  /** Calls `move` for each part of a range, in order and several at once. Stops at the first failure, and throws it. */
  async transfer(
    start: number,
    end: number,
    move: (offset: number, length: number) => Promise<void>,
    signal: AbortSignal,
  ): Promise<void> {
    // The link may be another one than at the last transfer.
    if (this.#transfers++ === 0) {
      this.#window = FIRST_WINDOW;
      this.#shortestRoundTrip = Infinity;
    }
    const failure = new AbortController();
    const requests = new Set<Promise<void>>();
    try {
      for (let offset = start; offset < end;) {
        if (this.#inFlight >= this.#window) await new Promise<void>((resolve) => this.#waiting.push(resolve));
        signal.throwIfAborted();
        failure.signal.throwIfAborted();
        const length = Math.min(end - offset, BODY_BYTES, Math.ceil(this.#window / REQUESTS_PER_WINDOW));
        const request: Promise<void> = this.#measure(move(offset, length), length)
          .catch((error: unknown) => failure.abort(error))
          .finally(() => {
            requests.delete(request);
            this.#inFlight -= length;
            this.#wake();
          });
        requests.add(request);
        this.#inFlight += length;
        offset += length;
        this.#wake();
      }
      await Promise.all(requests);
      failure.signal.throwIfAborted();
    } finally {
      this.#transfers--;
      this.#wake();
    }
  }

  #wake(): void {
    if (this.#inFlight < this.#window) this.#waiting.shift()?.();
  }

  async #measure(request: Promise<void>, length: number): Promise<void> {
    const sentAt = performance.now();
    const deliveredBefore = this.#delivered;
    await request;
    this.#delivered += length;
    const roundTrip = Math.max(1, performance.now() - sentAt);
    this.#shortestRoundTrip = Math.min(this.#shortestRoundTrip, roundTrip);
    const rate = (this.#delivered - deliveredBefore) / roundTrip;
    const target = rate * (2 * this.#shortestRoundTrip + QUEUE_MS);
    // It at most doubles in a round trip.
    this.#window = Math.max(SMALLEST_WINDOW, Math.min(target, this.#window + length, LARGEST_WINDOW));
  }
}
