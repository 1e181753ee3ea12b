// This device's copy of one workspace, kept current by sequence number.
import { batch, computed, signal } from "@preact/signals";
import { threadPath } from "../paths";
import type { Calls, Change, ListenerState, Message, Thread } from "../protocol";
import type { Copy } from "../storage/copy";
import type { Cursor, WorkspaceKey } from "../storage/database";
import { removeOutgoing } from "../storage/outbox";
import { Saver } from "../storage/saver";
import { dropDrafts } from "./drafts";
import { History } from "./history";
import type { Host } from "./host";
import { Outbox } from "./outbox";

/** How many unread threads have their latest messages fetched ahead, to be read offline. */
const READ_AHEAD = 20;

export class Workspace {
  readonly key: WorkspaceKey;
  readonly outbox = new Outbox(this);
  /** The copy has every change up to here. */
  readonly seq = signal(0);
  /** Whether the host has said, on this connection, that it serves this workspace. */
  readonly reachable = signal(false);
  /** Whether the copy has ever been whole, so that a thread which it lacks does not exist. */
  readonly filled = signal(false);
  /** The newest message first. */
  readonly threads = computed(() =>
    [...this.#latest.value.byThread.values()]
      .map(({ thread }) => thread)
      .filter((thread) => thread !== null)
      .sort((a, b) => b.last - a.last),
  );

  /** The map is changed in place, since it can be large. A new wrapper tells the readers. */
  readonly #latest = signal({ byThread: new Map<string, Change>() });
  readonly #histories = new Map<string, History>();
  readonly #saver: Saver;
  #epoch = "";
  /** The highest sequence number heard of since the last sync began. */
  #heard = 0;
  #syncing?: Promise<void>;

  constructor(
    readonly host: Host,
    readonly id: string,
    copy?: Copy,
  ) {
    this.key = [host.id, id];
    this.#saver = new Saver(this.key);
    if (copy) {
      this.#epoch = copy.cursor.epoch;
      this.seq.value = copy.cursor.seq;
      this.filled.value = copy.cursor.seq > 0;
      this.#latest.value = { byThread: new Map(copy.changes.map((it) => [it.thread_id, it])) };
    }
    this.outbox.start();
  }

  /** What the agent is doing, if that can be known. */
  get listener(): ListenerState | undefined {
    return this.reachable.value ? this.host.listeners.value[this.id] : undefined;
  }

  /** Null if the thread was deleted, undefined if it is not known. */
  thread(id: string): Thread | null | undefined {
    return this.#latest.value.byThread.get(id)?.thread;
  }

  history(thread: string): History {
    const history = this.#histories.get(thread) ?? new History(this, thread);
    this.#histories.set(thread, history);
    return history;
  }

  pathOf(thread: string): string {
    return threadPath(...this.key, thread);
  }

  request<Op extends keyof Calls>(op: Op, args: Calls[Op]["args"]): Promise<Calls[Op]["result"]> {
    return this.host.link.request(this.id, op, args);
  }

  async delete(thread: string): Promise<void> {
    await this.request("delete", { thread });
    await removeOutgoing(this.outbox.of(thread));
    dropDrafts(...this.key, thread);
  }

  /** Applies a live change. */
  apply({ message, ...change }: Change): void {
    const isNext = !this.#syncing && this.#epoch !== "" && change.seq === this.seq.value + 1;
    this.merge([change], message ? [message] : [], isNext ? change.seq : undefined);
  }

  /** Notes that the host is at `seq`, and says whether that takes a sync. */
  isBehind(seq: number): boolean {
    this.#heard = Math.max(this.#heard, seq);
    return seq > this.seq.value;
  }

  /** Takes in what is newer than the copy. With `seq`, the copy is then whole up to there. */
  merge(changes: Change[], messages: Message[], seq = this.seq.value): void {
    const { byThread } = this.#latest.value;
    const newer = changes.filter((it) => it.seq > (byThread.get(it.thread_id)?.seq ?? 0));
    batch(() => {
      for (const change of newer) {
        byThread.set(change.thread_id, change);
        if (!change.thread) this.#histories.get(change.thread_id)?.clear();
      }
      if (newer.length > 0) this.#latest.value = { byThread };
      for (const message of messages) {
        if (this.thread(message.thread_id)) this.#histories.get(message.thread_id)?.add([message]);
      }
      this.seq.value = seq;
    });
    this.#saver.extend({ epoch: this.#epoch, seq }, newer, messages);
  }

  /** Catches up with the host. Calls that overlap share the work. */
  sync(): Promise<void> {
    this.#syncing ??= this.#catchUp().finally(() => (this.#syncing = undefined));
    return this.#syncing;
  }

  async #catchUp(): Promise<void> {
    do {
      this.#heard = 0;
      await this.#pull();
    } while (this.#heard > this.seq.value);
    this.filled.value = true;

    const unread = this.threads.value.filter(({ unseen }) => unseen).slice(0, READ_AHEAD);
    void Promise.allSettled(unread.map(({ id, last }) => this.history(id).load(last)));
  }

  async #pull(): Promise<void> {
    const since = this.seq.value;
    let page = await this.request("sync", { since });
    const { epoch, seq } = page;
    if (epoch !== this.#epoch || seq < since) {
      this.#startOver({ epoch, seq });
      if (since > 0) return this.#pull();
    }
    while (page.next !== null) {
      // The next page travels while this one is drawn.
      const next = this.request("sync", { since, through: page.next });
      this.merge(page.changes, []);
      page = await next;
      if (page.epoch !== epoch) return this.#pull();
    }
    this.merge(page.changes, [], seq);
  }

  #startOver(host: Cursor): void {
    this.#epoch = host.epoch;
    batch(() => {
      this.seq.value = 0;
      this.filled.value = false;
      this.#latest.value = { byThread: new Map() };
      for (const history of this.#histories.values()) history.clear();
    });
    this.#saver.start(host);
  }
}
