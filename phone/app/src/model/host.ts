// One paired host: its link, and the workspaces that it serves.
import { batch, signal } from "@preact/signals";
import { Link, type LinkStatus, type Notice, Unreachable } from "../link/link";
import { type Change, type ListenerState, type Message, WHOLE_HOST } from "../protocol";
import { type Copy, dropCopy } from "../storage/copy";
import type { Pairing } from "../storage/database";
import { removePairing, updatePairing } from "../storage/pairings";
import { dropDrafts } from "./drafts";
import { allOutgoing } from "./outbox";
import { HostPush } from "./push";
import { inView } from "./visibility";
import { Workspace } from "./workspace";

/** The latest agent's message that came while the app was in view, and so was not pushed. */
export const arrival = signal<{ workspace: Workspace; message: Message }>();

const RETRY_MS = 5_000;
/** Notices are gathered for this long, so that a burst such as an import costs a few redraws, not one each. */
const GATHER_MS = 30;

export class Host {
  readonly id: string;
  readonly pairing;
  readonly link: Link;
  readonly push = new HostPush(this);
  readonly status = signal<LinkStatus>("connecting");
  /** Why the copy may be out of date although the link is up. */
  readonly trouble = signal<string>();
  readonly workspaces = signal<Workspace[]>([]);
  readonly listeners = signal<Partial<Record<string, ListenerState>>>({});
  /** Whether the host has named its workspaces since the app was opened. */
  readonly greeted = signal(false);
  /** The workspaces that the host has named on this connection. */
  #served?: string[];
  #gathered: Notice[] = [];
  #retry?: ReturnType<typeof setTimeout>;

  constructor(pairing: Pairing, copies: Copy[]) {
    this.id = pairing.id;
    this.pairing = signal(pairing);
    this.link = new Link(pairing.credential, {
      changed: (status) => this.#enter(status),
      received: (notice) => {
        if (this.#gathered.push(notice) === 1) setTimeout(() => this.#receiveGathered(), GATHER_MS);
      },
    });
    const ids = new Set([...copies.map(({ workspace }) => workspace), ...this.#withUnsent()]);
    this.workspaces.value = [...ids].map(
      (id) =>
        new Workspace(
          this,
          id,
          copies.find(({ workspace }) => workspace === id),
        ),
    );
    this.link.open();
  }

  get name(): string {
    return this.pairing.value.name;
  }

  /** Whether the way to it leads through an external broker, which `status` is then about. */
  get isBrokered(): boolean {
    return this.pairing.value.credential.sealed !== undefined;
  }

  /** What the host calls this device. */
  get device(): string | undefined {
    const { sealed, username } = this.pairing.value.credential;
    return sealed?.device ?? username;
  }

  /** The broker is there and says that the host is not. Nothing but words on screen may rest on this. */
  get isAway(): boolean {
    const states = Object.values(this.listeners.value);
    const isOffline = states.length > 0 && states.every((it) => it === "offline");
    return this.isBrokered && this.status.value === "online" && isOffline;
  }

  close(): void {
    this.link.close();
    for (const workspace of this.workspaces.value) workspace.outbox.stop();
  }

  /** Tells the host whether to hold pushes back. If this is lost, the worst is one notification too many. */
  reportViewing(workspace = WHOLE_HOST, seq?: number): void {
    this.link.request(workspace, "viewing", { visible: inView.value, seq }).catch(() => undefined);
  }

  /** Revokes this device's credential. The host may hang up first, and then refuses the reconnect. */
  async revoke(): Promise<void> {
    try {
      await this.link.request(WHOLE_HOST, "unpair", {});
    } catch (error) {
      if (this.status.value !== "refused") throw error;
    }
  }

  /** Removes all that this device holds of the host. */
  async forget(): Promise<void> {
    this.close();
    await this.push.unregister();
    dropDrafts(this.id);
    await removePairing(this.id);
  }

  #enter(status: LinkStatus): void {
    this.#receiveGathered();
    clearTimeout(this.#retry);
    this.#served = undefined;
    batch(() => {
      this.status.value = status;
      this.trouble.value = undefined;
      for (const workspace of this.workspaces.value) workspace.reachable.value = false;
    });
    if (status !== "online") return;
    this.reportViewing();
    this.#keepUp(this.#greet());
    void this.push.renew();
  }

  /** Shows a failure to catch up, and starts again after it for as long as the link is up. */
  #keepUp(work: Promise<void>): void {
    work.then(
      () => (this.trouble.value = undefined),
      (error: unknown) => {
        if (this.status.value !== "online") return;
        this.trouble.value = error instanceof Unreachable ? "it does not answer" : (error as Error).message;
        clearTimeout(this.#retry);
        this.#retry = setTimeout(() => this.#keepUp(this.#greet()), RETRY_MS);
      },
    );
  }

  async #greet(): Promise<void> {
    const { host: name, workspaces: served } = await this.link.request(WHOLE_HOST, "hello", {});
    this.#served = served;
    // A workspace that is no longer served stays for as long as it holds something unsent.
    const ids = new Set([...served, ...this.#withUnsent()].sort());
    const gone = this.workspaces.value.filter(({ id }) => !ids.has(id));
    batch(() => {
      this.workspaces.value = [...ids].map((id) => this.#workspace(id) ?? new Workspace(this, id));
      for (const workspace of this.workspaces.value)
        workspace.reachable.value = served.includes(workspace.id);
      for (const workspace of gone) workspace.outbox.stop();
      this.greeted.value = true;
    });
    await Promise.all([
      ...this.workspaces.value.filter(({ reachable }) => reachable.value).map((it) => it.sync()),
      ...gone.map(({ key }) => dropCopy(...key)),
      name !== this.name && updatePairing(this.id, { name }),
    ]);
  }

  #receiveGathered(): void {
    batch(() => {
      for (const notice of this.#gathered.splice(0)) this.#receive(notice);
    });
  }

  #receive(notice: Notice): void {
    const workspace = this.#workspace(notice.workspace);
    switch (notice.channel) {
      case "receipt":
        workspace?.outbox.receive(notice.payload);
        break;
      case "parked":
        workspace?.outbox.park(notice.payload.id);
        break;
      case "listener": {
        const state = notice.payload?.state ?? "offline";
        this.listeners.value = { ...this.listeners.value, [notice.workspace]: state };
        // The workspace was added or removed, or its bridge came or went.
        if (this.#served?.includes(notice.workspace) === (state === "offline")) this.#keepUp(this.#greet());
        break;
      }
      case "state":
        if (workspace && notice.payload) this.#hearOf(workspace, notice.payload.seq);
        break;
      case "change":
        if (workspace) this.#apply(workspace, notice.payload);
    }
  }

  #apply(workspace: Workspace, change: Change): void {
    const { seq, thread, thread_id, message } = change;
    workspace.apply(change);
    this.#hearOf(workspace, seq);
    if (message?.role === "agent" && inView.value) {
      arrival.value = { workspace, message };
      this.reportViewing(workspace.id, seq);
    }
    // Read, answered, withdrawn or deleted, on whichever device.
    if (!thread?.unseen && !thread?.cards.length) void this.push.clear(workspace.pathOf(thread_id));
  }

  #hearOf(workspace: Workspace, seq: number): void {
    if (workspace.isBehind(seq) && workspace.reachable.value) this.#keepUp(workspace.sync());
  }

  #workspace(id: string): Workspace | undefined {
    return this.workspaces.value.find((it) => it.id === id);
  }

  #withUnsent(): string[] {
    return allOutgoing.value.filter(({ host }) => host === this.id).map(({ workspace }) => workspace);
  }
}
