// The messages of one thread that are in memory. There may be gaps, which `load` fills a page at a time.
import { computed, signal } from "@preact/signals";
import type { Message } from "../protocol";
import { readMessages } from "../storage/replica";
import type { WorkspaceKey } from "../storage/database";

const PAGE = 40;

export class History {
  readonly #bySeq = signal<ReadonlyMap<number, Message>>(new Map());
  /** The loads in flight, by their arguments. */
  readonly #loads = new Map<string, Promise<void>>();
  /** Oldest first. */
  readonly messages = computed(() => [...this.#bySeq.value.values()].sort((a, b) => a.seq - b.seq));

  constructor(
    private readonly key: WorkspaceKey,
    private readonly thread: string,
    /** Requests a page from the host, and passes it to `add`. */
    private readonly fetchPage: (through: number, limit: number) => Promise<void>,
  ) {}

  at(seq: number): Message | undefined {
    return this.#bySeq.value.get(seq);
  }

  /** Whether nothing is missing between the message `from` and the later one `through`. */
  isContiguous(from: number, through: number): boolean {
    let seq: number | undefined = through;
    while (seq !== undefined && seq > from) seq = this.at(seq)?.follows;
    return seq === from;
  }

  add(messages: Message[]): void {
    this.#bySeq.value = new Map([...messages.map((it) => [it.seq, it] as const), ...this.#bySeq.value]);
  }

  clear(): void {
    this.#bySeq.value = new Map();
  }

  /** Loads the message `through` and some before it: from this device if it has them, else from the host. */
  load(through: number, limit = PAGE): Promise<void> {
    const key = `${through}/${limit}`;
    const load = this.#loads.get(key) ?? this.#load(through, limit).finally(() => this.#loads.delete(key));
    this.#loads.set(key, load);
    return load;
  }

  async #load(through: number, limit: number): Promise<void> {
    if (this.at(through)) return;
    this.add(await readMessages(this.key, this.thread, through, limit));
    if (this.at(through)) return;
    await this.fetchPage(through, limit);
  }
}
