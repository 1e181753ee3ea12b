// The link to one host: keeps a connection up, checks the host's version, and matches responses to requests.
import {
  type Calls,
  type Feature,
  type IdentifiedSubmission,
  type Publication,
  randomId,
  type Request,
  type Welcome,
  WHOLE_HOST,
} from "../protocol";
import { withDeadline } from "./deadline";
import { HostError, UnreachableError, VersionError } from "./errors";
import { type Connection, isEarly, type LastHello } from "./connection";
import { connect, type Credential } from "./transport";
import { type HostVersion, outdatedSide, versionOf } from "./version";

/** `connecting` is the first attempt after a loss. `offline` means that an attempt failed and more will follow. */
export type LinkStatus = "connecting" | "online" | "offline" | "unpaired";
export type HostEvent = Exclude<Publication, { channel: "response" }>;
type HostResponse = Extract<Publication, { channel: "response" }>;

export interface LinkTarget {
  name: string;
  credential: Credential;
  /** From the host's last response to `hello`. It applies until the host responds again. */
  version?: HostVersion;
  /** The same, for a host behind an external broker. */
  lastHello?: LastHello;
  /** An invitation's key can make the request `pair` alone, so the link does not begin with `hello`. */
  isInvitation?: boolean;
}

export interface LinkEvents {
  /** `welcome` comes with `online`, if the host responded to `hello` and speaks the app's protocol. */
  changed?(status: LinkStatus, welcome?: Welcome): void;
  versionChanged?(version: HostVersion): void;
  lastHelloChanged?(lastHello: LastHello): void;
  received?(event: HostEvent): void;
}

/** A result, and the raw bytes that came with it. `body` is empty if there were none. */
export interface WithBody<Result> {
  result: Result;
  body: Uint8Array<ArrayBuffer>;
}

interface Pending {
  workspace: string;
  request: Request;
  body?: Uint8Array;
  needs?: Feature[];
  /** The connection on which it was last sent. */
  sentOn?: Connection;
  /** A response that came before the host's version was known. */
  earlyResponse?: HostResponse;
  resolve(response: HostResponse): void;
  reject(error: Error): void;
}

/** A request fails once the connection has made no progress for the first time, and at the latest after the second. */
const REQUEST_TIMEOUT_MS = 20_000;
const LONGEST_REQUEST_MS = 180_000;
/** A host behind an external broker may be offline. After this wait, its messages are left at the broker. */
const BROKERED_HELLO_WAIT_MS = 2_000;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 10_000;

export class Link {
  /** Whether an external broker rejected the login at the last attempt. */
  isLoginRejected = false;
  #status: LinkStatus = "connecting";
  #hostName: string;
  #version: HostVersion;
  #lastHello?: LastHello;
  #progressedAt = -Infinity;
  #connection?: Connection;
  /** Whether the connection takes requests. */
  #isConnected = false;
  #retry?: ReturnType<typeof setTimeout>;
  #delay = FIRST_RETRY_MS;
  readonly #pending = new Map<string, Pending>();

  constructor(
    private readonly target: LinkTarget,
    private readonly events: LinkEvents = {},
  ) {
    this.#hostName = target.name;
    this.#version = versionOf(target.version);
    this.#lastHello = target.lastHello;
  }

  get status(): LinkStatus {
    return this.#status;
  }

  get version(): HostVersion {
    return this.#version;
  }

  /** Always makes a new connection: a socket from before the page was suspended can look open and be dead. */
  open(): void {
    this.#delay = FIRST_RETRY_MS;
    this.#connect();
    this.#setStatus("connecting");
  }

  close(): void {
    this.#disconnect();
    this.#setStatus("offline");
  }

  /** Publishes one of the messages that `sendable` returned, if online. Only a receipt shows that it arrived. */
  submit(workspace: string, submission: IdentifiedSubmission): void {
    if (this.#status === "online") this.#connection?.submit(workspace, submission);
  }

  /**
   * Is resent after one reconnect, since repeating a request is safe.
   * Throws `VersionError`, with nothing sent, if the host has another protocol or lacks a feature in `needs`.
   */
  async request<Op extends keyof Calls>(
    workspace: string,
    op: Op,
    args: Calls[Op]["args"],
    needs?: Feature[],
  ): Promise<Calls[Op]["result"]> {
    return (await this.requestWithBody(workspace, op, args, undefined, needs)).result;
  }

  /** Like `request`, but sends `body` if it is given, and also returns the response's body. */
  async requestWithBody<Op extends keyof Calls>(
    workspace: string,
    op: Op,
    args: Calls[Op]["args"],
    body?: Uint8Array,
    needs?: Feature[],
  ): Promise<WithBody<Calls[Op]["result"]>> {
    if (this.#status === "offline" || this.#status === "unpaired") throw new UnreachableError();
    return (await this.#call(workspace, op, args, body, needs)) as WithBody<Calls[Op]["result"]>;
  }

  /** Asks the host for its version and workspaces. Throws `VersionError` if it has another protocol. */
  async hello(): Promise<Welcome> {
    const welcome = (await this.#call(WHOLE_HOST, "hello", {})).result as Welcome;
    const version = versionOf(welcome);
    const lastHello = {
      features: version.features,
      generation: welcome.generation,
      workspaces: welcome.workspaces,
    };
    if (this.target.credential.sealed && JSON.stringify(lastHello) !== JSON.stringify(this.#lastHello)) {
      this.#lastHello = lastHello;
      this.events.lastHelloChanged?.(lastHello);
    }
    if (JSON.stringify(version) !== JSON.stringify(this.#version)) {
      this.#version = version;
      this.events.versionChanged?.(version);
    }
    const outdated = outdatedSide(version);
    if (outdated) throw new VersionError(outdated, this.#hostName);
    this.#hostName = welcome.host;
    return welcome;
  }

  async #call(
    workspace: string,
    op: keyof Calls,
    args: object,
    body?: Uint8Array,
    needs?: Feature[],
  ): Promise<WithBody<unknown>> {
    const request = { id: randomId(), op, args };
    const { promise, resolve, reject } = Promise.withResolvers<HostResponse>();
    const latest = performance.now() + LONGEST_REQUEST_MS;
    const onTimeout = () => {
      const left = Math.min(this.#progressedAt + REQUEST_TIMEOUT_MS, latest) - performance.now();
      if (left > 0) timeout = setTimeout(onTimeout, left);
      else reject(new UnreachableError());
    };
    let timeout = setTimeout(onTimeout, REQUEST_TIMEOUT_MS);
    const pending: Pending = { workspace, request, body, needs, resolve, reject };
    this.#pending.set(request.id, pending);
    this.#send(pending);
    const response = await promise.finally(() => {
      clearTimeout(timeout);
      this.#pending.delete(request.id);
    });
    const { result, error, code } = response.payload;
    // Every host up to the app's version knows `hello`, so one that does not is newer.
    if (code === "unknown_operation") throw new VersionError(op === "hello" ? "app" : "host", this.#hostName);
    if (typeof error === "string") throw new HostError(error, code);
    return { result, body: response.body };
  }

  /** `hello` is sent to any host, and `sync` to one whose last known version fits. Others wait until the link is online. */
  #send(pending: Pending, workspace = pending.workspace): void {
    const { request, body, needs } = pending;
    const isOnline = this.#status === "online";
    const isChecked = request.op !== "hello" && !this.target.isInvitation;
    const outdated = isChecked && outdatedSide(this.#version, needs);
    if (outdated) {
      if (isOnline) pending.reject(new VersionError(outdated, this.#hostName));
    } else if (this.#isConnected && (isOnline || isEarly(request))) {
      pending.sentOn = this.#connection;
      this.#connection?.request(workspace, request, body);
    }
  }

  #connect(): void {
    this.#disconnect();
    let openedAt = Infinity;
    let welcome: Promise<Welcome | undefined> | undefined;
    this.#connection = connect(this.target.credential, () => this.#lastHello, {
      connected: () => {
        this.#isConnected = true;
        const waiting = [...this.#pending.values()];
        if (!this.target.isInvitation) welcome = this.hello().catch(() => undefined);
        for (const pending of waiting) this.#send(pending);
      },
      opened: () => {
        openedAt = performance.now();
        void this.#goOnline(welcome);
      },
      received: (publication) => this.#receive(publication),
      progressed: () => (this.#progressedAt = performance.now()),
      resend: (workspace, id) => {
        for (const pending of this.#pending.values()) {
          const matches =
            id === undefined
              ? [workspace, WHOLE_HOST].includes(pending.workspace)
              : id === pending.request.id;
          if (matches) this.#send(pending, workspace);
        }
      },
      closed: (reason) => {
        this.#disconnect();
        this.isLoginRejected = reason === "login_rejected";
        if (reason === "unpaired") {
          this.#setStatus("unpaired");
          return;
        }
        // A connection that is dropped as soon as it opens must not reset the back-off.
        if (performance.now() - openedAt > LONGEST_RETRY_MS) this.#delay = FIRST_RETRY_MS;
        this.#retry = setTimeout(() => this.#connect(), this.#delay * (0.5 + Math.random() / 2));
        this.#delay = Math.min(this.#delay * 2, LONGEST_RETRY_MS);
        this.#setStatus(this.#status === "online" ? "connecting" : "offline");
      },
    });
  }

  /** Checks the version first: the host may have been updated since the last connection. */
  async #goOnline(hello?: Promise<Welcome | undefined>): Promise<void> {
    const connection = this.#connection;
    const welcome = await (hello && this.target.credential.sealed
      ? withDeadline(hello, BROKERED_HELLO_WAIT_MS).catch(() => undefined)
      : hello);
    if (this.#connection !== connection) return;
    const waiting = [...this.#pending.values()];
    this.#setStatus("online", welcome);
    for (const pending of waiting) {
      if (!welcome || pending.sentOn !== connection) this.#send(pending);
      else if (pending.earlyResponse) pending.resolve(pending.earlyResponse);
    }
  }

  #disconnect(): void {
    clearTimeout(this.#retry);
    this.#connection?.close();
    this.#connection = undefined;
    this.#isConnected = false;
    for (const pending of this.#pending.values()) pending.earlyResponse = undefined;
  }

  #setStatus(status: LinkStatus, welcome?: Welcome): void {
    this.#status = status;
    if (status === "offline" || status === "unpaired") {
      for (const pending of this.#pending.values()) pending.reject(new UnreachableError());
    }
    this.events.changed?.(status, welcome);
  }

  #receive(publication: Publication): void {
    if (publication.channel === "response") {
      const pending = this.#pending.get(publication.payload.id ?? "");
      if (pending?.request.op === "sync" && this.#status !== "online") pending.earlyResponse = publication;
      else pending?.resolve(publication);
      return;
    }
    // The outbox sends the message again, and by then it names the host's new generation.
    if (
      publication.channel === "receipt" &&
      "code" in publication.payload &&
      publication.payload.code === "stale_generation"
    )
      this.hello().catch(() => undefined);
    // Changes and receipts alter what is stored, so they are read only in the app's own protocol.
    // A later sync or resend brings the ones that are dropped here.
    const altersStorage = publication.channel === "change" || publication.channel === "receipt";
    if (!altersStorage || (this.#status === "online" && !outdatedSide(this.#version))) {
      this.events.received?.(publication);
    } else if (publication.channel === "change") {
      // The early `sync` may have been answered before this change.
      const { workspace, payload } = publication;
      this.events.received?.({ workspace, channel: "state", payload: { seq: payload.seq } });
    }
  }
}
