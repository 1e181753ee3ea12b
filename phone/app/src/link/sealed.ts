// A connection to a host through an external broker, which is not trusted.
import {
  CHUNK_BYTES,
  type IdentifiedSubmission,
  type ListenerState,
  type Publication,
  type Request,
  type Response,
  SMALL_CHUNK_BYTES,
  WHOLE_HOST,
} from "../protocol";
import { fromBase64 } from "./base64";
import { chunkTopic, Reassembler, split } from "./chunks";
import { RetainedListeners } from "./listeners";
import { decode, encode } from "./payload";
import { Key } from "./seal";
import type { Publish } from "./send-queue";
import { openSocket, type Login, type Socket } from "./socket";
import { type Connection, type ConnectionEvents, isEarly, type LastHello } from "./connection";
import { type SentRequest, Unanswered } from "./unanswered";

/** What the device stores after pairing through a broker. */
export interface Sealing {
  /** In base64url. */
  secret: string;
  host: string;
  /** The workspace that it paired through, where the host is looked for first. */
  workspace: string;
  device: string;
}

/** A response through a broker may bring a new ticket, or say that the device is revoked. */
type SealedResponse = Response & { ticket?: string; revoked?: boolean };

const LISTENER_STATES = { listening: true, working: true, free: true, offline: true } satisfies Record<
  ListenerState,
  true
>;

/** Every request says that the app reads chunks, and has no use for `reply` and `report`. */
const PREFERENCES = { chunks: true, replies: false };

/** Anyone at the broker can forge `listener`, so only this many workspaces are noted on its word alone. */
const UNNAMED_WORKSPACES = 16;

/** How long other requests wait for the ticket that an early one brings. */
const TICKET_WAIT_MS = 1_000;

export class SealedConnection implements Connection {
  readonly #key: Key;
  readonly #socket: Socket;
  readonly #tickets = new Map<string, string>();
  /** The workspaces in which an early request is in flight, and the ids of the requests that wait for its ticket. */
  readonly #ticketWaits = new Map<string, string[]>();
  /**
   * The workspaces that may be the host's, and whether `listener` shows each one as served. Those from an earlier
   * connection are `assumed` to be, until their `listener` comes or a request is lost.
   */
  readonly #workspaces = new Map<string, "served" | "unserved" | "assumed">();
  /** A workspace in which the host has responded. Requests for the whole host are sent there. */
  #defaultWorkspace?: string;
  /** The messages that have no receipt yet, by topic, as last published. */
  readonly #submitted = new Map<string, { isWithdrawal: boolean; isInFlight: boolean; wasExcess: boolean }>();
  readonly #chunks = new Reassembler();
  readonly #unanswered = new Unanswered((request) => this.#onLost(request));
  readonly #listeners: RetainedListeners;

  constructor(
    login: Login,
    private readonly sealing: Sealing,
    private readonly lastHello: () => LastHello | undefined,
    private readonly events: ConnectionEvents,
  ) {
    this.#key = new Key(fromBase64(sealing.secret));
    const workspaces = () => [sealing.workspace, ...(lastHello()?.workspaces ?? [])];
    for (const workspace of workspaces()) this.#workspaces.set(workspace, "assumed");
    const own = ["response", "receipt", "change"].map((it) => `${it}/${this.#key.id}`);
    this.#socket = openSocket(login, [...own, "state", "listener"], [`activity/${this.#key.id}`], {
      connected: () => events.connected(),
      opened: () => {
        this.#listeners.check();
        events.opened();
      },
      received: (topic, payload) => this.#receive(topic, payload),
      closed: (isLoginRejected) => {
        this.close();
        events.closed(isLoginRejected ? "login_rejected" : "lost");
      },
    });
    this.#listeners = new RetainedListeners(this.#socket, workspaces);
  }

  /** Leaves the message retained, so that it waits at the broker if the host is offline. */
  submit(workspace: string, submission: IdentifiedSubmission): void {
    const topic = `ws/${workspace}/inbox/${submission.id}`;
    const state = { isWithdrawal: submission.withdraw === true, isInFlight: true, wasExcess: false };
    const earlier = this.#submitted.get(topic);
    if (earlier?.isWithdrawal === state.isWithdrawal) {
      if (earlier.isInFlight) return;
      if (earlier.wasExcess) this.#socket.queue.slowDown();
    }
    this.#submitted.set(topic, state);
    const payload = encode({ ...submission, generation: this.lastHello()?.generation });
    const onAck = (wasExcess: boolean) => {
      state.isInFlight = false;
      state.wasExcess = wasExcess;
      this.events.received({ workspace, channel: "broker_ack", payload: submission });
    };
    const onNoAck = () => (state.isInFlight = false);
    // A message that the broker drops is overtaken by the next, so all keep to the strictest rate.
    this.#publish({ topic, payload, retain: true, isPaced: true, onAck, onNoAck });
  }

  request(workspace: string, request: Request, body?: Uint8Array): void {
    const target = workspace === WHOLE_HOST ? this.#defaultWorkspace : workspace;
    for (const it of target === undefined ? this.#workspaces.keys() : [target]) {
      const ticket = this.#tickets.get(it);
      const early = ticket === undefined && isEarly(request) ? true : undefined;
      const waiting = this.#ticketWaits.get(it);
      if (waiting && !early) {
        waiting.push(request.id);
        continue;
      }
      if (early && !waiting) {
        this.#ticketWaits.set(it, []);
        setTimeout(() => this.#endTicketWait(it), TICKET_WAIT_MS);
      }
      const payload = encode({ ...request, ...PREFERENCES, ticket, early }, body);
      const topic = `ws/${it}/request/${this.#key.id}`;
      const awaitResponse = (wasExcess = false) => {
        const { id, op } = request;
        if (this.#workspaces.get(it) !== "unserved")
          this.#unanswered.add({ id, op, workspace: it, bytes: payload.length, wasExcess });
      };
      const isBulk = body !== undefined;
      this.#publish({ topic, payload, isBulk, onAck: awaitResponse, onNoAck: awaitResponse });
    }
  }

  close(): void {
    this.#socket.close();
    this.#unanswered.close();
    this.#listeners.close();
    this.#ticketWaits.clear();
  }

  #endTicketWait(workspace: string): void {
    const waiting = this.#ticketWaits.get(workspace) ?? [];
    this.#ticketWaits.delete(workspace);
    for (const id of waiting) this.events.resend(workspace, id);
  }

  /** Seals the payload, in chunks if it is long. Calls `onAck` once the broker has acknowledged all of it. */
  #publish(publish: Publish): void {
    // Over WebSocket, Mosquitto passes small packets on much faster.
    const size = publish.isBulk && !this.#socket.queue.isSlow ? SMALL_CHUNK_BYTES : CHUNK_BYTES;
    const chunks = this.lastHello()?.features.includes("chunks") ? split(publish.payload, size) : undefined;
    const parts = chunks ?? [publish.payload];
    let hadExcess = false;
    let unacknowledged = parts.length;
    for (const [index, part] of parts.entries()) {
      const topic = publish.retain ? chunkTopic(publish.topic, index) : publish.topic;
      const payload = this.#key.seal(chunks ? "chunk" : "whole", "to_host", topic, part);
      const onPartAck = (wasExcess: boolean) => {
        hadExcess ||= wasExcess;
        if (--unacknowledged === 0) publish.onAck?.(hadExcess);
        else this.events.progressed();
      };
      this.#socket.queue.push({ ...publish, topic, payload, onAck: onPartAck });
    }
  }

  #onLost({ id, workspace, wasExcess }: SentRequest): void {
    for (const [it, state] of this.#workspaces) if (state === "assumed") this.#workspaces.set(it, "unserved");
    if (this.#workspaces.get(workspace) !== "served") return;
    if (wasExcess) this.#socket.queue.slowDown();
    this.events.resend(workspace, id);
  }

  #receive(topic: string, payload: Uint8Array): void {
    const [, workspace = "", channel] = topic.split("/");
    if (channel === "state" || channel === "listener") {
      this.#onHint(workspace, channel, decode(payload).payload as Record<string, unknown> | null);
      return;
    }
    const opened = this.#key.open("to_device", topic, payload);
    if (opened?.form === "chunk" && channel === "response") {
      this.#unanswered.onChunk();
      this.events.progressed();
    }
    const plain = opened?.form === "chunk" ? this.#chunks.insert(topic, opened.plain) : opened?.plain;
    if (!plain) return;
    const publication = { workspace, channel, ...decode(plain) } as Publication;
    if (publication.channel === "response") {
      this.#onResponse(workspace, publication.payload, publication.body);
      return;
    }
    if (publication.channel === "receipt" && publication.payload.id !== null)
      this.#submitted.delete(`ws/${workspace}/inbox/${publication.payload.id}`);
    this.events.received(publication);
  }

  #onResponse(workspace: string, response: SealedResponse, body: Uint8Array<ArrayBuffer>): void {
    this.#defaultWorkspace ??= workspace;
    this.#unanswered.onResponse(response.id ?? "");
    this.#listeners.check();
    if (response.revoked) {
      this.close();
      this.events.closed("unpaired");
      return;
    }
    const { id, ticket, error } = response;
    if (ticket !== undefined) this.#tickets.set(workspace, ticket);
    this.#endTicketWait(workspace);
    if (ticket !== undefined && typeof error === "string") this.events.resend(workspace, id ?? undefined);
    else this.events.received({ workspace, channel: "response", payload: response, body });
  }

  /** These topics are not sealed, and other hosts share the broker. So they only trigger requests or show presence. */
  #onHint(workspace: string, channel: "state" | "listener", hint: Record<string, unknown> | null): void {
    if (channel === "state") {
      if (typeof hint?.seq === "number")
        this.events.received({ workspace, channel, payload: { seq: hint.seq } });
      return;
    }
    this.#listeners.onListener(workspace);
    const isOurs = hint?.host_id === this.sealing.host;
    if (!this.#workspaces.has(workspace) && !(isOurs && this.#hasRoomFor(workspace))) return;
    const state = isOurs && isListenerState(hint.state) ? hint.state : "offline";
    const wasUnserved = (this.#workspaces.get(workspace) ?? "unserved") === "unserved";
    this.#workspaces.set(workspace, state === "offline" ? "unserved" : "served");
    if (state === "offline" && this.#defaultWorkspace === workspace) this.#defaultWorkspace = undefined;
    if (state !== "offline" && wasUnserved) this.events.resend(workspace);
    this.events.received({ workspace, channel, payload: { state } });
  }

  #hasRoomFor(workspace: string): boolean {
    const named = this.lastHello()?.workspaces ?? [];
    const unnamed = [...this.#workspaces.keys()].filter((it) => !named.includes(it));
    return named.includes(workspace) || unnamed.length < UNNAMED_WORKSPACES;
  }
}

function isListenerState(value: unknown): value is ListenerState {
  return typeof value === "string" && Object.hasOwn(LISTENER_STATES, value);
}
