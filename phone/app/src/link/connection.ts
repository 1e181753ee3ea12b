// The interface that direct and sealed connections share.
import type { IdentifiedSubmission, Publication, Request, Welcome } from "../protocol";

/** What a sealed connection needs of the host's last response to `hello`, which may be from an earlier run. */
export type LastHello = Pick<Welcome, "features" | "generation" | "workspaces">;

/** These change no thread, and bring the app up to date. They are sent before the host's version or a ticket is known. */
export function isEarly({ op }: Request): boolean {
  return op === "hello" || op === "sync";
}

export interface Connection {
  submit(workspace: string, submission: IdentifiedSubmission): void;
  request(workspace: string, request: Request, body?: Uint8Array): void;
  /** No event follows this. */
  close(): void;
}

/** `unpaired` comes from the host. `login_rejected` comes from an external broker, which is not trusted. */
export type CloseReason = "lost" | "unpaired" | "login_rejected";

export interface ConnectionEvents {
  /** The subscriptions are sent, so a request can follow them. */
  connected(): void;
  /** The subscriptions are in place. */
  opened(): void;
  received(publication: Publication): void;
  /** The request `id`, or without an id every request to `workspace`, did not get through and should be resent. */
  resend(workspace: string, id?: string): void;
  /** A part of a long request has been sent, or a part of a long response has come. */
  progressed(): void;
  /** The last event. */
  closed(reason: CloseReason): void;
}
