// A connection to a host through an external broker, which is trusted with nothing.
import {
  LISTENER_STATES,
  type Publication,
  randomId,
  type Request,
  type Response,
  type Submission,
  WHOLE_HOST,
} from "../protocol";
import { fromBase64 } from "./base64";
import { Key } from "./seal";
import { decode, dial, encode, type Login, type Socket } from "./socket";
import type { Connection, ConnectionEvents } from "./transport";

/** What pairing through a broker leaves on the device. */
export interface Sealing {
  /** In base64url. */
  secret: string;
  host: string;
  /** The workspace that it paired through, where the host is looked for first. */
  workspace: string;
  device: string;
}

/** Taken to fit every broker. */
const SURE_BYTES = 4096;
/** A larger message is too large once the broker has hung up on it, or dropped it, this often. */
const STRIKES = 3;
/** By message id. They outlast a connection, since ending it is one way to refuse a message. */
const strikes = new Map<string, number>();

/** A large message that has no receipt yet. */
interface Doubt {
  /** A request that was sent after it. */
  fence: string;
  /** `passed`: the host has answered that request, so it should have had the message too. */
  state: "sent" | "taken" | "passed";
}

export class SealedConnection implements Connection {
  readonly #key: Key;
  readonly #socket: Socket;
  readonly #tickets = new Map<string, string>();
  /** The workspaces that may be the host's, and whether `listener` lets hope for an answer. */
  readonly #workspaces = new Map<string, boolean>();
  /** A workspace in which the host has answered. It takes the requests for the whole host. */
  #home?: string;
  readonly #doubts = new Map<string, Doubt>();

  constructor(
    login: Login,
    private readonly sealing: Sealing,
    private readonly events: ConnectionEvents,
  ) {
    this.#key = new Key(fromBase64(sealing.secret));
    this.#workspaces.set(sealing.workspace, false);
    const own = ["response", "receipt", "change"].map((it) => `${it}/${this.#key.id}`);
    this.#socket = dial(login, [...own, "state", "listener"], {
      opened: () => events.opened(),
      received: (topic, payload) => this.#receive(topic, payload),
      closed: (refused) => {
        const [id] = [...this.#doubts].find(([, { state }]) => state === "sent") ?? [];
        if (id !== undefined) strike(id);
        events.closed(refused ? "barred" : "lost");
      },
    });
  }

  /** Leaves the message retained, so that it waits at the broker if the host is away. */
  submit(workspace: string, submission: Submission): void {
    const { id } = submission;
    if (this.#doubts.get(id)?.state === "passed") strike(id);
    if ((strikes.get(id) ?? 0) >= STRIKES) {
      this.#doubts.delete(id);
      const error = "the broker does not carry a message this large";
      this.events.received({ workspace, channel: "receipt", payload: { id, status: "rejected", error } });
      return;
    }

    const doubt: Doubt = { fence: randomId(), state: "sent" };
    const bytes = this.#publish(`ws/${workspace}/inbox/${id}`, submission, () => {
      doubt.state = "taken";
      this.events.received({ workspace, channel: "parked", payload: { id } });
    });
    if (bytes <= SURE_BYTES) return;
    this.#doubts.set(id, doubt);
    this.request(workspace, { id: doubt.fence, op: "hello", args: {} });
  }

  request(workspace: string, request: Request): void {
    const only = workspace === WHOLE_HOST ? this.#home : workspace;
    for (const it of only === undefined ? this.#workspaces.keys() : [only])
      this.#publish(`ws/${it}/request/${this.#key.id}`, { ...request, ticket: this.#tickets.get(it) });
  }

  close(): void {
    this.#socket.close();
  }

  /** Gives the size. It is retained if someone waits for it to be `parked`. */
  #publish(topic: string, payload: object, parked?: () => void): number {
    const sealed = this.#key.seal("to_host", topic, encode(payload));
    this.#socket.publish(topic, sealed, parked !== undefined, parked);
    return sealed.length;
  }

  #receive(topic: string, payload: Uint8Array): void {
    const [, workspace = "", channel] = topic.split("/");
    if (channel === "state" || channel === "listener") {
      this.#takeHint(workspace, channel, decode(payload) as Record<string, unknown> | null);
      return;
    }
    const plain = this.#key.open("to_device", topic, payload);
    if (!plain) return;
    const publication = { workspace, channel, payload: decode(plain) } as Publication;
    if (publication.channel === "response") {
      this.#takeResponse(workspace, publication.payload);
      return;
    }
    if (publication.channel === "receipt" && publication.payload.id !== null) {
      this.#doubts.delete(publication.payload.id);
      strikes.delete(publication.payload.id);
    }
    this.events.received(publication);
  }

  #takeResponse(workspace: string, response: Response): void {
    this.#home ??= workspace;
    for (const doubt of this.#doubts.values()) if (doubt.fence === response.id) doubt.state = "passed";
    if (response.revoked) {
      this.close();
      this.events.closed("refused");
    } else if (response.ticket !== undefined) {
      this.#tickets.set(workspace, response.ticket);
      this.events.missed(workspace, response.id);
    } else {
      this.events.received({ workspace, channel: "response", payload: response });
    }
  }

  /** Anyone can write these, and other hosts share the broker. They only ever lead to a question. */
  #takeHint(workspace: string, channel: "state" | "listener", hint: Record<string, unknown> | null): void {
    if (channel === "state") {
      if (typeof hint?.seq === "number")
        this.events.received({ workspace, channel, payload: { seq: hint.seq } });
      return;
    }
    const isOurs = hint?.host_id === this.sealing.host;
    if (!isOurs && !this.#workspaces.has(workspace)) return;
    const state = LISTENER_STATES.find((it) => isOurs && it === hint.state) ?? "offline";
    const wasThere = this.#workspaces.get(workspace);
    this.#workspaces.set(workspace, state !== "offline");
    if (state === "offline" && this.#home === workspace) this.#home = undefined;
    if (state !== "offline" && !wasThere) this.events.missed(workspace);
    this.events.received({ workspace, channel, payload: { state } });
  }
}

function strike(id: string): void {
  strikes.set(id, (strikes.get(id) ?? 0) + 1);
}
