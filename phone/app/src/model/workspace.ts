// This device's replica of one workspace, kept current by sequence number.
import { batch, computed, signal } from "@preact/signals";
import { threadPath } from "../paths";
import type { Calls, Change, Feature, ListenerState, Message, Thread } from "../protocol";
import type { Replica } from "../storage/replica";
import type { Cursor, WorkspaceKey } from "../storage/database";
import { removeOutgoing } from "../storage/outbox";
import { ReplicaWriter } from "../storage/replica-writer";
import { Agents } from "./agents";
import { dropUnusedFiles } from "./draft-files";
import { dropDrafts } from "./drafts";
import { History } from "./history";
import type { Host } from "./host";
import { Outbox } from "./outbox";
import { cancelUploads } from "./transfers";

/** How many unread threads have their latest messages fetched ahead, to be read offline. */
const READ_AHEAD = 20;

export class Workspace {
  readonly key: WorkspaceKey;
  readonly agents: Agents;
  readonly outbox = new Outbox(this);
  /** The replica has every change up to here. */
  readonly seq = signal(0);
  /** Whether the host has said, on this connection, that it serves this workspace. */
  readonly reachable = signal(false);
  /** Whether a sync has ever completed. If so, a thread that is missing here does not exist. */
  readonly hasSynced = signal(false);
  /** The newest message first. */
  readonly threads = computed(() =>
    [...this.#latest.value.byThread.values()]
      .map(({ thread }) => thread)
      .filter((thread) => thread !== null)
      .map((thread) => ({ thread, time: Date.parse(thread.listed_at ?? thread.updated_at) }))
      .sort((a, b) => b.time - a.time || b.thread.last - a.thread.last)
      .map(({ thread }) => thread),
  );

  /** The map is changed in place, since it can be large. Replacing the wrapper notifies the signal's subscribers. */
  readonly #latest = signal({ byThread: new Map<string, Change>() });
  readonly #histories = new Map<string, History>();
  readonly #writer: ReplicaWriter;
  #epoch = "";
  /** The highest sequence number announced since the last sync began. */
  #announcedSeq = 0;
  #syncing?: Promise<void>;

  constructor(
    readonly host: Host,
    readonly id: string,
    replica?: Replica,
  ) {
    this.key = [host.id, id];
    this.agents = new Agents(this.key);
    this.#writer = new ReplicaWriter(this.key);
    if (replica) {
      this.#epoch = replica.cursor.epoch;
      this.seq.value = replica.cursor.seq;
      this.hasSynced.value = replica.cursor.seq > 0;
      this.#latest.value = { byThread: new Map(replica.changes.map((it) => [it.thread_id, it])) };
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
    const history =
      this.#histories.get(thread) ??
      new History(this.key, thread, async (through, limit) => {
        const { messages } = await this.request("messages", { thread, through, after: 0, limit });
        this.merge([], messages);
      });
    this.#histories.set(thread, history);
    return history;
  }

  pathOf(thread: string): string {
    return threadPath(...this.key, thread);
  }

  request<Op extends keyof Calls>(
    op: Op,
    args: Calls[Op]["args"],
    needs?: Feature[],
  ): Promise<Calls[Op]["result"]> {
    return this.host.link.request(this.id, op, args, needs);
  }

  async delete(thread: string): Promise<void> {
    await this.request("delete", { thread });
    const unsent = this.outbox.of(thread);
    await removeOutgoing(unsent);
    for (const { submission } of unsent) cancelUploads(this, submission.files);
    dropDrafts(...this.key, thread);
    await dropUnusedFiles();
  }

  /** Applies a live change. */
  apply({ message, ...change }: Change): void {
    const isNext = !this.#syncing && this.#epoch !== "" && change.seq === this.seq.value + 1;
    this.merge([change], message ? [message] : [], isNext ? change.seq : undefined);
  }

  /** Records that the host is at `seq`, and returns whether a sync is needed. */
  isBehind(seq: number): boolean {
    this.#announcedSeq = Math.max(this.#announcedSeq, seq);
    return seq > this.seq.value;
  }

  /** Adds what is newer than the replica. Pass `seq` if the replica then has every change up to it. */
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
    this.#writer.extend({ epoch: this.#epoch, seq }, newer, messages);
  }

  /** Catches up with the host. Calls that overlap share the work. */
  sync(): Promise<void> {
    this.#syncing ??= this.#catchUp().finally(() => (this.#syncing = undefined));
    return this.#syncing;
  }

  async #catchUp(): Promise<void> {
    do {
      this.#announcedSeq = 0;
      await this.#pull();
    } while (this.#announcedSeq > this.seq.value);
    this.hasSynced.value = true;

    const unread = this.threads.value.filter(({ unseen }) => unseen).slice(0, READ_AHEAD);
    void Promise.allSettled(unread.map(({ id, last }) => this.history(id).load(last)));
  }

  async #pull(): Promise<void> {
    const since = this.seq.value;
    let page = await this.request("sync", { since });
    const { epoch, seq } = page;
    if (epoch !== this.#epoch || seq < since) {
      this.#reset({ epoch, seq });
      if (since > 0) return this.#pull();
    }
    while (page.next !== null) {
      // The next page is in flight while this one is rendered.
      const next = this.request("sync", { since, through: page.next });
      this.merge(page.changes, []);
      page = await next;
      if (page.epoch !== epoch) return this.#pull();
    }
    this.merge(page.changes, [], seq);
  }

  #reset(host: Cursor): void {
    this.#epoch = host.epoch;
    batch(() => {
      this.seq.value = 0;
      this.hasSynced.value = false;
      this.#latest.value = { byThread: new Map() };
      for (const history of this.#histories.values()) history.clear();
    });
    this.#writer.start(host);
  }
}
