// Fetches each workspace's retained `listener` from brokers that send nothing retained to a wildcard, such as AWS IoT
// Core and RabbitMQ. Later values come through the wildcard.
import type { Socket } from "./socket";

/** How long a subscription is given to bring its retained message. */
const WAIT_MS = 1_000;
/** With the app's other subscriptions, this stays within the ten that hosted brokers allow. */
const AT_ONCE = 3;

export class RetainedListeners {
  /** The workspaces whose `listener` has come, or has been asked for. */
  readonly #done = new Set<string>();
  #subscribed: string[] = [];
  #timer?: ReturnType<typeof setTimeout>;

  constructor(
    private readonly socket: Socket,
    private readonly workspaces: () => string[],
  ) {}

  onListener(workspace: string): void {
    if (this.workspaces().includes(workspace)) this.#done.add(workspace);
  }

  /** Call this when the list of workspaces may have changed. */
  check(): void {
    this.#timer ??= setTimeout(() => this.#fetchNext(), WAIT_MS);
  }

  close(): void {
    clearTimeout(this.#timer);
  }

  #fetchNext(): void {
    this.#timer = undefined;
    if (this.#subscribed.length > 0) this.socket.unsubscribe(this.#subscribed);
    const missing = this.workspaces().filter((it) => !this.#done.has(it));
    const next = [...new Set(missing)].slice(0, AT_ONCE);
    this.#subscribed = next.map((it) => `ws/${it}/listener`);
    if (next.length === 0) return;
    for (const workspace of next) this.#done.add(workspace);
    this.socket.subscribe(this.#subscribed);
    this.check();
  }
}
