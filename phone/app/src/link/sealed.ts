// A connection to a host through an external broker, which is not trusted.
import {
  type IdentifiedSubmission,
  type ListenerState,
  type Publication,
  randomId,
  type Request,
  type Response,
  WHOLE_HOST,
} from "../protocol";
import { fromBase64 } from "./base64";
import { decode, encode } from "./payload";
import { Key } from "./seal";
import { openSocket, type Login, type Socket } from "./socket";
import type { Connection, ConnectionEvents } from "./connection";

/** What the device stores after pairing through a broker. */
export interface Sealing {
  /** In base64url. */
  secret: string;
  host: string;
  /** The workspace that it paired through, where the host is looked for first. */
  workspace: string;
  device: string;
}

/** A response through a broker may ask for a new ticket, or say that the device is revoked. */
type SealedResponse = Response & { ticket?: string; revoked?: boolean };

const LISTENER_STATES = { listening: true, working: true, free: true, offline: true } satisfies Record<
  ListenerState,
  true
>;

/** Every broker is assumed to accept a payload of this size. */
const SAFE_BYTES = 4096;
/** A larger message counts as too large once the broker has dropped it, or disconnected, this many times. */
const MAX_FAILURES = 3;
/** Failures by message id. They are kept across connections, since a broker may refuse a message by disconnecting. */
const failures = new Map<string, number>();

/** A large message that has no receipt yet. */
interface UnconfirmedPublish {
  /** The id of a request that was sent right after the message. */
  probe: string;
  /** `acked` by the broker. `overtaken`: the host responded to the probe, so the message was probably dropped. */
  state: "sent" | "acked" | "overtaken";
}

export class SealedConnection implements Connection {
  readonly #key: Key;
  readonly #socket: Socket;
  readonly #tickets = new Map<string, string>();
  /** The workspaces that may be the host's, and whether `listener` shows each one as served. */
  readonly #workspaces = new Map<string, boolean>();
  /** A workspace in which the host has responded. Requests for the whole host are sent there. */
  #defaultWorkspace?: string;
  readonly #unconfirmed = new Map<string, UnconfirmedPublish>();

  constructor(
    login: Login,
    private readonly sealing: Sealing,
    private readonly events: ConnectionEvents,
  ) {
    this.#key = new Key(fromBase64(sealing.secret));
    this.#workspaces.set(sealing.workspace, false);
    const own = ["response", "receipt", "change"].map((it) => `${it}/${this.#key.id}`);
    this.#socket = openSocket(login, [...own, "state", "listener"], [`activity/${this.#key.id}`], {
      opened: () => events.opened(),
      received: (topic, payload) => this.#receive(topic, payload),
      closed: (isLoginRejected) => {
        const [id] = [...this.#unconfirmed].find(([, { state }]) => state === "sent") ?? [];
        if (id !== undefined) countFailure(id);
        events.closed(isLoginRejected ? "login_rejected" : "lost");
      },
    });
  }

  /** Leaves the message retained, so that it waits at the broker if the host is offline. */
  submit(workspace: string, submission: IdentifiedSubmission): void {
    const { id } = submission;
    if (this.#unconfirmed.get(id)?.state === "overtaken") countFailure(id);
    if ((failures.get(id) ?? 0) >= MAX_FAILURES) {
      this.#unconfirmed.delete(id);
      const error = "the broker does not carry a message this large";
      this.events.received({
        workspace,
        channel: "receipt",
        payload: { id, status: "rejected", error, code: "too_large" },
      });
      return;
    }

    const unconfirmed: UnconfirmedPublish = { probe: randomId(), state: "sent" };
    const bytes = this.#publish(`ws/${workspace}/inbox/${id}`, encode(submission), () => {
      unconfirmed.state = "acked";
      this.events.received({ workspace, channel: "broker_ack", payload: submission });
    });
    if (bytes <= SAFE_BYTES) return;
    this.#unconfirmed.set(id, unconfirmed);
    this.request(workspace, { id: unconfirmed.probe, op: "hello", args: {} });
  }

  request(workspace: string, request: Request, body?: Uint8Array): void {
    const target = workspace === WHOLE_HOST ? this.#defaultWorkspace : workspace;
    for (const it of target === undefined ? this.#workspaces.keys() : [target])
      this.#publish(
        `ws/${it}/request/${this.#key.id}`,
        encode({ ...request, ticket: this.#tickets.get(it) }, body),
      );
  }

  close(): void {
    this.#socket.close();
  }

  /** Returns the sealed size. With the callback `onAck`, the payload is published as retained. */
  #publish(topic: string, payload: Uint8Array, onAck?: () => void): number {
    const sealed = this.#key.seal("to_host", topic, payload);
    this.#socket.publish(topic, sealed, onAck !== undefined, onAck);
    return sealed.length;
  }

  #receive(topic: string, payload: Uint8Array): void {
    const [, workspace = "", channel] = topic.split("/");
    if (channel === "state" || channel === "listener") {
      this.#onHint(workspace, channel, decode(payload).payload as Record<string, unknown> | null);
      return;
    }
    const plain = this.#key.open("to_device", topic, payload);
    if (!plain) return;
    const publication = { workspace, channel, ...decode(plain) } as Publication;
    if (publication.channel === "response") {
      this.#onResponse(workspace, publication.payload, publication.body);
      return;
    }
    if (publication.channel === "receipt" && publication.payload.id !== null) {
      this.#unconfirmed.delete(publication.payload.id);
      failures.delete(publication.payload.id);
    }
    this.events.received(publication);
  }

  #onResponse(workspace: string, response: SealedResponse, body: Uint8Array<ArrayBuffer>): void {
    this.#defaultWorkspace ??= workspace;
    for (const unconfirmed of this.#unconfirmed.values())
      if (unconfirmed.probe === response.id) unconfirmed.state = "overtaken";
    if (response.revoked) {
      this.close();
      this.events.closed("unpaired");
    } else if (response.ticket !== undefined) {
      this.#tickets.set(workspace, response.ticket);
      this.events.resend(workspace, response.id ?? undefined);
    } else {
      this.events.received({ workspace, channel: "response", payload: response, body });
    }
  }

  /** These topics are not sealed, and other hosts share the broker. So they only trigger requests or show presence. */
  #onHint(workspace: string, channel: "state" | "listener", hint: Record<string, unknown> | null): void {
    if (channel === "state") {
      if (typeof hint?.seq === "number")
        this.events.received({ workspace, channel, payload: { seq: hint.seq } });
      return;
    }
    const isOurs = hint?.host_id === this.sealing.host;
    if (!isOurs && !this.#workspaces.has(workspace)) return;
    const state = isOurs && isListenerState(hint.state) ? hint.state : "offline";
    const wasServed = this.#workspaces.get(workspace);
    this.#workspaces.set(workspace, state !== "offline");
    if (state === "offline" && this.#defaultWorkspace === workspace) this.#defaultWorkspace = undefined;
    if (state !== "offline" && !wasServed) this.events.resend(workspace);
    this.events.received({ workspace, channel, payload: { state } });
  }
}

function isListenerState(value: unknown): value is ListenerState {
  return typeof value === "string" && Object.hasOwn(LISTENER_STATES, value);
}

function countFailure(id: string): void {
  failures.set(id, (failures.get(id) ?? 0) + 1);
}
