// Keeps one host's workspaces up to date: lists them, syncs them, and passes each event to its workspace.
import { batch, signal } from "@preact/signals";
import { isStale } from "../attention";
import { UnreachableError } from "../link/errors";
import type { HostEvent, LinkStatus } from "../link/link";
import type { Change, Message, Welcome } from "../protocol";
import type { Outgoing, Pairing } from "../storage/database";
import { updateOutgoing } from "../storage/outbox";
import { withdrawalOf } from "../storage/outgoing";
import { updatePairing } from "../storage/pairings";
import { dropReplica, type Replica } from "../storage/replica";
import { Host } from "./host";
import { followLiveState } from "./live";
import { allOutgoing } from "./outbox";
import { inView } from "./visibility";
import { Workspace } from "./workspace";

/** The latest agent message that arrived while the app was in view, and so was not pushed. */
export const arrival = signal<{ workspace: Workspace; message: Message }>();

const RETRY_MS = 5_000;
/** Events are buffered for this long, so that a burst such as an import causes only a few redraws. */
const BUFFER_MS = 30;
/** The least time between refreshes that `listener` causes, since it can be forged. */
const REFRESH_INTERVAL_MS = 1_000;

export class Session {
  readonly host: Host;
  readonly workspaces = signal<Workspace[]>([]);
  /** The workspaces that the host has listed on this connection. */
  #served?: string[];
  #buffer: HostEvent[] = [];
  #retry?: ReturnType<typeof setTimeout>;
  #nextRefresh?: ReturnType<typeof setTimeout>;
  #refreshedAt = -Infinity;
  readonly #stopFollowing: () => void;

  constructor(pairing: Pairing, replicas: Replica[]) {
    this.host = new Host(pairing, {
      changed: (status, welcome) => this.#onStatus(status, welcome),
      received: (event) => {
        if (this.#buffer.push(event) === 1) setTimeout(() => this.#flushEvents(), BUFFER_MS);
      },
    });
    const stored = new Map(replicas.map((it) => [it.workspace, it]));
    const ids = new Set([...stored.keys(), ...this.#queued().map(({ workspace }) => workspace)]);
    this.workspaces.value = [...ids].map((id) => new Workspace(this.host, id, stored.get(id)));
    this.#stopFollowing = followLiveState(this.host, this.workspaces);
    this.host.link.open();
  }

  close(): void {
    this.host.link.close();
    this.#stopFollowing();
    for (const workspace of this.workspaces.value) workspace.close();
  }

  #onStatus(status: LinkStatus, welcome?: Welcome): void {
    this.#flushEvents();
    clearTimeout(this.#retry);
    clearTimeout(this.#nextRefresh);
    this.#served = undefined;
    batch(() => {
      this.host.status.value = status;
      this.host.syncError.value = undefined;
      for (const workspace of this.workspaces.value) workspace.reachable.value = false;
    });
    // These go out with `hello`, which saves a round trip. `#refresh` joins them, and reports a failure.
    if (status === "connecting") void Promise.allSettled(this.workspaces.value.map((it) => it.sync()));
    if (status !== "online") return;
    this.host.reportViewing();
    this.#retryOnFailure(this.#refresh(welcome));
    void this.host.push.renew();
  }

  /** If `sync` fails, shows why and refreshes again, for as long as the link is up. */
  #retryOnFailure(sync: Promise<void>): void {
    const { status, syncError } = this.host;
    sync.then(
      () => (syncError.value = undefined),
      (error: unknown) => {
        if (status.value !== "online") return;
        syncError.value = error instanceof UnreachableError ? "it does not answer" : (error as Error).message;
        clearTimeout(this.#retry);
        this.#retry = setTimeout(() => this.#retryOnFailure(this.#refresh()), RETRY_MS);
      },
    );
  }

  #refreshSoon(): void {
    clearTimeout(this.#nextRefresh);
    const wait = this.#refreshedAt + REFRESH_INTERVAL_MS - performance.now();
    this.#nextRefresh = setTimeout(
      () => {
        this.#refreshedAt = performance.now();
        this.#retryOnFailure(this.#refresh());
      },
      Math.max(0, wait),
    );
  }

  /** Updates the list of workspaces, and syncs each one. */
  async #refresh(welcome?: Welcome): Promise<void> {
    welcome ??= await this.host.link.hello();
    const served = welcome.workspaces;
    this.#served = served;
    const ids = new Set([...served].sort());
    const removed = this.workspaces.value.filter(({ id }) => !ids.has(id));
    batch(() => {
      this.workspaces.value = [...ids].map((id) => this.#workspace(id) ?? new Workspace(this.host, id));
      for (const workspace of this.workspaces.value) workspace.reachable.value = true;
      for (const workspace of removed) workspace.close();
      this.host.hasListedWorkspaces.value = true;
    });
    await Promise.all([
      ...this.workspaces.value.map((it) => it.sync()),
      this.#rejectUndeliverable(ids),
      ...removed.map(({ key }) => dropReplica(...key)),
      this.#storeNames(welcome),
    ]);
    await this.#closeStaleNotifications();
  }

  async #storeNames(welcome: Welcome): Promise<void> {
    const names = { name: welcome.host, folders: Object.entries(welcome.folders ?? {}) };
    const { name, folders } = this.host.pairing.value;
    if (JSON.stringify(names) !== JSON.stringify({ name, folders })) await updatePairing(this.host.id, names);
  }

  /** Marks the messages for workspaces that are gone as not sent. */
  async #rejectUndeliverable(served: Set<string>): Promise<void> {
    const entries = this.#queued().filter(({ workspace }) => !served.has(workspace));
    if (entries.length === 0) return;
    // A copy that waits at a broker would arrive if the workspace came back.
    if (this.host.isBrokered) for (const it of entries) this.host.link.submit(it.workspace, withdrawalOf(it));
    await updateOutgoing(entries, { error: "its workspace was removed", code: "no_workspace" });
  }

  #closeStaleNotifications(): Promise<void> {
    return this.host.push.close((push) => {
      const workspace = this.#workspace(push.workspace);
      return workspace ? isStale(push, workspace.thread(push.thread_id)) : this.#served !== undefined;
    });
  }

  #flushEvents(): void {
    const events = this.#buffer.splice(0);
    batch(() => {
      for (const event of events) this.#onEvent(event);
    });
    if (events.some(({ channel }) => channel === "change")) void this.#closeStaleNotifications();
  }

  #onEvent(event: HostEvent): void {
    const workspace = this.#workspace(event.workspace);
    switch (event.channel) {
      case "receipt":
        workspace?.outbox.onReceipt(event.payload);
        break;
      case "broker_ack":
        workspace?.outbox.onBrokerAck(event.payload);
        break;
      case "listener": {
        const state = event.payload?.state ?? "offline";
        this.host.listeners.value = { ...this.host.listeners.value, [event.workspace]: state };
        // The workspace was added or removed, or its bridge started or stopped.
        if (this.#served?.includes(event.workspace) === (state === "offline")) this.#refreshSoon();
        break;
      }
      case "activity":
        if (workspace?.reachable.value) workspace.agents.update(event.payload);
        break;
      case "presence":
        if (event.payload) this.host.presence.value = event.payload.mode;
        break;
      case "state":
        if (workspace && event.payload) this.#syncIfBehind(workspace, event.payload.seq);
        break;
      case "change":
        if (workspace) this.#onChange(workspace, event.payload);
    }
  }

  #onChange(workspace: Workspace, change: Change): void {
    if (workspace.isOfOtherRun(change)) {
      workspace.isBehind(change.seq);
      if (workspace.reachable.value)
        this.#retryOnFailure(workspace.sync().then(() => this.#apply(workspace, change)));
    } else {
      this.#apply(workspace, change);
    }
  }

  #apply(workspace: Workspace, change: Change): void {
    const { seq, message } = change;
    workspace.apply(change);
    this.#syncIfBehind(workspace, seq);
    if (message?.role === "agent" && inView.value) {
      arrival.value = { workspace, message };
      this.host.reportViewing(workspace.id, seq);
    }
  }

  #syncIfBehind(workspace: Workspace, seq: number): void {
    if (workspace.isBehind(seq) && workspace.reachable.value) this.#retryOnFailure(workspace.sync());
  }

  #workspace(id: string): Workspace | undefined {
    return this.workspaces.value.find((it) => it.id === id);
  }

  #queued(): Outgoing[] {
    return allOutgoing.value.filter(({ host, error }) => host === this.host.id && error === undefined);
  }
}
