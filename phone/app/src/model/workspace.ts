// This device's replica of one workspace, kept current by sequence number.
import { batch, computed, effect, signal } from "@preact/signals";
import { needsAttention } from "../attention";
import { threadPath } from "../paths";
import type { Calls, Change, Feature, ListenerState, Message, Thread } from "../protocol";
import { readThreads, type Replica } from "../storage/replica";
import type { Cursor, WorkspaceKey } from "../storage/database";
import { removeOutgoing } from "../storage/outbox";
import { ReplicaWriter } from "../storage/replica-writer";
import { Agents } from "./agents";
import { dropUnusedFiles } from "./draft-files";
import { dropDrafts } from "./drafts";
import { rememberFirstThreads } from "./first-threads";
import { History } from "./history";
import type { Host } from "./host";
import { Outbox } from "./outbox";
import { ThreadSet } from "./thread-set";
import { cancelUploads } from "./transfers";
import { afterNextFrame } from "./visibility";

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
  /** Whether a sync has ever completed. */
  readonly #hasSynced = signal(false);
  /** Whether stored threads are still being read. */
  readonly #isReading = signal(false);
  /** If so, a thread that is missing here does not exist. */
  readonly isComplete = computed(() => this.#hasSynced.value && !this.#isReading.value);
  readonly #threads = new ThreadSet();
  /** The newest message first. */
  readonly threads = this.#threads.all;
  /** Those that are unread or have an open card. */
  readonly needingAttention = computed(() => this.threads.value.filter(needsAttention));
  /** Those that have an agent and are not archived. */
  readonly assigned = computed(() => this.threads.value.filter((it) => it.agent && !it.archived));

  readonly #histories = new Map<string, History>();
  readonly #writer: ReplicaWriter;
  readonly #stopRemembering: () => void;
  #epoch = "";
  #run?: string;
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
      this.#run = replica.cursor.run;
      this.seq.value = replica.cursor.seq;
      this.#hasSynced.value = replica.cursor.seq > 0;
      this.#threads.merge(replica.changes);
      if (replica.isPartial) void this.#readRest(replica.cursor);
    }
    this.outbox.start();
    this.#stopRemembering = effect(() => {
      if (this.isComplete.value)
        rememberFirstThreads(this.key, this.threads.value, this.needingAttention.value);
    });
  }

  /** Call this once the app no longer has the workspace. */
  close(): void {
    this.outbox.stop();
    this.#stopRemembering();
    this.#isReading.value = false;
  }

  /** What the agent is doing, if that can be known. */
  get listener(): ListenerState | undefined {
    return this.reachable.value ? this.host.listeners.value[this.id] : undefined;
  }

  /** Null if the thread was deleted, undefined if it is not known. */
  thread(id: string): Thread | null | undefined {
    return this.#threads.get(id);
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

  /** Whether a live change may not follow from this replica. Only a sync finds out, and it must come first. */
  isOfOtherRun({ run }: Change): boolean {
    return this.#run !== undefined && run !== this.#run;
  }

  /** Applies a live change. */
  apply({ message, run, ...change }: Change): void {
    const isOfReplica = this.#epoch !== "" && (this.#run === undefined || run === this.#run);
    const isNext = !this.#syncing && isOfReplica && change.seq === this.seq.value + 1;
    if (isNext) this.#run = run ?? undefined;
    this.merge([change], message ? [message] : [], isNext ? change.seq : undefined);
  }

  /** Records that the host is at `seq`, and returns whether a sync is needed. */
  isBehind(seq: number): boolean {
    this.#announcedSeq = Math.max(this.#announcedSeq, seq);
    return seq > this.seq.value;
  }

  /** Adds what is newer than the replica. Pass `seq` if the replica then has every change up to it. */
  merge(changes: Change[], messages: Message[], seq = this.seq.value): void {
    const newer = batch(() => {
      const newer = this.#threads.merge(changes);
      for (const { thread, thread_id } of newer) if (!thread) this.#histories.get(thread_id)?.clear();
      for (const message of messages) {
        if (this.thread(message.thread_id)) this.#histories.get(message.thread_id)?.add([message]);
      }
      this.seq.value = seq;
      return newer;
    });
    this.#writer.extend({ epoch: this.#epoch, seq, run: this.#run }, newer, messages);
  }

  /** Catches up with the host. Calls that overlap share the work. */
  sync(): Promise<void> {
    this.#syncing ??= this.#catchUp().finally(() => (this.#syncing = undefined));
    return this.#syncing;
  }

  /** Reads the stored threads that the app did not start with. Changes from the host can be merged meanwhile. */
  async #readRest(cursor: Cursor): Promise<void> {
    this.#isReading.value = true;
    await afterNextFrame();
    try {
      for await (const changes of readThreads(this.key, cursor)) {
        if (!this.#isReading.peek()) return;
        this.#threads.stage(changes);
      }
      this.#threads.listStaged();
      this.#isReading.value = false;
    } catch (error) {
      if (!this.#isReading.peek()) return;
      console.warn("the stored threads could not be read, and are fetched again", error);
      this.#threads.listStaged();
      // The sync that may be in flight is followed by one from the beginning.
      while (this.#syncing) await this.#syncing.catch(() => undefined);
      this.seq.value = 0;
      this.#hasSynced.value = false;
      this.#isReading.value = false;
      this.sync().catch(() => undefined);
    }
  }

  async #catchUp(): Promise<void> {
    do {
      this.#announcedSeq = 0;
      await this.#pull();
    } while (this.#announcedSeq > this.seq.value);
    this.#hasSynced.value = true;

    const unread = this.threads.value.filter(({ unseen }) => unseen).slice(0, READ_AHEAD);
    void Promise.allSettled(unread.map(({ id, last }) => this.history(id).load(last)));
  }

  async #pull(): Promise<void> {
    const since = this.seq.value;
    let page = await this.request("sync", {
      since,
      ...(this.#run && { epoch: this.#epoch, run: this.#run }),
    });
    const { epoch, seq, run } = page;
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
    this.#run = run ?? undefined;
    this.merge(page.changes, [], seq);
  }

  #reset(host: Cursor): void {
    this.#epoch = host.epoch;
    this.#run = undefined;
    batch(() => {
      this.seq.value = 0;
      this.#hasSynced.value = false;
      this.#isReading.value = false;
      this.#threads.clear();
      for (const history of this.#histories.values()) history.clear();
    });
    this.#writer.start(host);
  }
}
