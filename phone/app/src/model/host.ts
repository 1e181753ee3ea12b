// One paired host: its link, its version, and the state of both that the screens show.
import { signal } from "@preact/signals";
import { TransferWindow } from "../files/transfer-window";
import { NO_ANSWER, withDeadline } from "../link/deadline";
import { UnreachableError } from "../link/errors";
import { Link, type LinkEvents, type LinkStatus } from "../link/link";
import { outdatedSide, updateAdvice } from "../link/version";
import { type Feature, type ListenerState, type PresenceMode, WHOLE_HOST } from "../protocol";
import type { Pairing } from "../storage/database";
import { updatePairing } from "../storage/pairings";
import { HostPush } from "./push";
import { inView } from "./visibility";

export class Host {
  readonly id: string;
  readonly pairing;
  readonly link: Link;
  readonly push: HostPush;
  readonly transferWindows = { up: new TransferWindow(), down: new TransferWindow() };
  /** From the host's last response to `hello`, which may have been in an earlier run of the app. */
  readonly version;
  readonly status = signal<LinkStatus>("connecting");
  /** Why the replicas may be out of date although the link is up. */
  readonly syncError = signal<string>();
  readonly listeners = signal<Partial<Record<string, ListenerState>>>({});
  /** Undefined while it is not known. */
  readonly presence = signal<PresenceMode>();
  /** Whether another paired host has the same name. */
  readonly sharesName = signal(false);
  /** Whether the host has listed its workspaces since the app was opened. */
  readonly hasListedWorkspaces = signal(false);

  constructor(pairing: Pairing, events: Omit<LinkEvents, "versionChanged" | "lastHelloChanged">) {
    this.id = pairing.id;
    this.pairing = signal(pairing);
    this.link = new Link(pairing, {
      ...events,
      versionChanged: (version) => {
        this.version.value = version;
        void updatePairing(this.id, { version });
      },
      lastHelloChanged: (lastHello) => void updatePairing(this.id, { lastHello }),
    });
    this.version = signal(this.link.version);
    this.push = new HostPush(this.pairing, this.status, this.link);
  }

  /** Hosts of one name are told apart by the beginning of their ids. */
  get name(): string {
    const { name } = this.pairing.value;
    return this.sharesName.value ? `${name} (${this.id.slice(0, 4)})` : name;
  }

  /** Whether it is reached through an external broker. If so, `status` describes the connection to the broker. */
  get isBrokered(): boolean {
    return this.pairing.value.credential.sealed !== undefined;
  }

  /** This device's name on the host. */
  get device(): string | undefined {
    const { sealed, username } = this.pairing.value.credential;
    return sealed?.device ?? username;
  }

  /** The external broker reports the host as offline. The broker is not trusted, so this is for display only. */
  get isReportedOffline(): boolean {
    const states = Object.values(this.listeners.value);
    const isOffline = states.length > 0 && states.every((it) => it === "offline");
    return this.isBrokered && this.status.value === "online" && isOffline;
  }

  /** Says which side to update. Returns undefined if the protocols match and the host has all of `needs`. */
  updateNeeded(needs?: Feature[]): string | undefined {
    const side = outdatedSide(this.version.value, needs);
    return side && updateAdvice(side, this.name);
  }

  /** Tells the host whether to hold pushes back. If this is lost, the worst result is one extra notification. */
  reportViewing(workspace = WHOLE_HOST, seq?: number): void {
    this.link.request(workspace, "viewing", { visible: inView.value, seq }).catch(() => undefined);
  }

  /** Revokes this device's credential. The host may disconnect before it responds, and then refuses the reconnect. */
  async revoke(): Promise<void> {
    if (this.isReportedOffline) throw new UnreachableError(NO_ANSWER);
    // The next attempt to connect may be seconds away.
    if (this.status.value === "offline") this.link.open();
    try {
      await withDeadline(this.link.request(WHOLE_HOST, "unpair", {}));
    } catch (error) {
      if (this.status.value !== "unpaired") throw error;
    }
  }
}
