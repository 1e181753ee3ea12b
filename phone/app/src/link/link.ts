// The link to one host: keeps a connection up, and matches responses to requests.
import {
  type Calls,
  type Publication,
  randomId,
  type Request,
  type Submission,
  WHOLE_HOST,
} from "../protocol";
import { connect, type Connection, type Credential } from "./transport";

/** `connecting` is the first try after a loss; `offline` means that one failed and more will follow. */
export type LinkStatus = "connecting" | "online" | "offline" | "refused";
export type Notice = Exclude<Publication, { channel: "response" }>;

export interface LinkEvents {
  changed?(status: LinkStatus): void;
  received?(notice: Notice): void;
}

/** A request got no response. Any other error from a request is the host's own answer. */
export class Unreachable extends Error {
  constructor() {
    super("the host cannot be reached");
  }
}

interface Pending {
  workspace: string;
  request: Request;
  resolve(result: unknown): void;
  reject(error: Error): void;
}

const REQUEST_TIMEOUT_MS = 20_000;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 10_000;

export class Link {
  /** Whether an external broker turned the login down at the last try. */
  isBarred = false;
  #status: LinkStatus = "connecting";
  #connection?: Connection;
  #retry?: ReturnType<typeof setTimeout>;
  #delay = FIRST_RETRY_MS;
  readonly #pending = new Map<string, Pending>();

  constructor(
    private readonly credential: Credential,
    private readonly events: LinkEvents = {},
  ) {}

  get status(): LinkStatus {
    return this.#status;
  }

  /** Connects afresh. A socket from before the page slept can look open and be dead. */
  open(): void {
    this.#delay = FIRST_RETRY_MS;
    this.#enter("connecting");
    this.#dial();
  }

  close(): void {
    this.#hangUp();
    this.#enter("offline");
  }

  /** Publishes if connected. Only a receipt says that the message arrived. */
  submit(workspace: string, submission: Submission): void {
    if (this.#status === "online") this.#connection?.submit(workspace, submission);
  }

  /** Rides out one reconnect, since a request may be repeated safely. */
  async request<Op extends keyof Calls>(
    workspace: string,
    op: Op,
    args: Calls[Op]["args"],
  ): Promise<Calls[Op]["result"]> {
    if (this.#status === "offline" || this.#status === "refused") throw new Unreachable();
    const request = { id: randomId(), op, args };
    let timeout: ReturnType<typeof setTimeout> | undefined;
    try {
      return await new Promise((resolve, reject) => {
        timeout = setTimeout(() => reject(new Unreachable()), REQUEST_TIMEOUT_MS);
        this.#pending.set(request.id, { workspace, request, resolve, reject });
        if (this.#status === "online") this.#connection?.request(workspace, request);
      });
    } finally {
      clearTimeout(timeout);
      this.#pending.delete(request.id);
    }
  }

  #dial(): void {
    this.#hangUp();
    let openedAt = Infinity;
    this.#connection = connect(this.credential, {
      opened: () => {
        openedAt = performance.now();
        for (const { workspace, request } of this.#pending.values())
          this.#connection?.request(workspace, request);
        this.#enter("online");
      },
      received: (publication) => this.#receive(publication),
      missed: (there, id) => {
        for (const { workspace, request } of this.#pending.values()) {
          const isMeant = id === undefined ? [there, WHOLE_HOST].includes(workspace) : id === request.id;
          if (isMeant) this.#connection?.request(there, request);
        }
      },
      closed: (ending) => {
        this.isBarred = ending === "barred";
        if (ending === "refused") {
          this.#enter("refused");
          return;
        }
        // A connection that is dropped as soon as it opens must not end the back-off.
        if (performance.now() - openedAt > LONGEST_RETRY_MS) this.#delay = FIRST_RETRY_MS;
        this.#retry = setTimeout(() => this.#dial(), this.#delay * (0.5 + Math.random() / 2));
        this.#delay = Math.min(this.#delay * 2, LONGEST_RETRY_MS);
        this.#enter(this.#status === "online" ? "connecting" : "offline");
      },
    });
  }

  #hangUp(): void {
    clearTimeout(this.#retry);
    this.#connection?.close();
  }

  #enter(status: LinkStatus): void {
    this.#status = status;
    if (status === "offline" || status === "refused") {
      for (const pending of this.#pending.values()) pending.reject(new Unreachable());
    }
    this.events.changed?.(status);
  }

  #receive(publication: Publication): void {
    if (publication.channel !== "response") {
      this.events.received?.(publication);
      return;
    }
    const { id, result, error } = publication.payload;
    if (error === undefined) this.#pending.get(id)?.resolve(result);
    else this.#pending.get(id)?.reject(new Error(error));
  }
}
