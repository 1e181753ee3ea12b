// The protocol as the app uses it: the generated wire types, and the types built from them.
import type * as wire from "./generated/protocol";

export * from "./generated/protocol";

/** Used as the workspace id in requests that concern the whole host. */
export const WHOLE_HOST = "_";

export type Feature = (typeof wire.FEATURES)[number];

/** The app gives every message an id, so that it can be resent safely. */
export type IdentifiedSubmission = wire.Submission & { id: wire.MessageId };

/** What a workspace publishes, by the topic level after its id. Null is a cleared retained message. */
export type Publication = { workspace: string } & (
  | { channel: "change"; payload: wire.Change }
  | { channel: "receipt"; payload: wire.Receipt }
  | { channel: "state"; payload: Pick<wire.State, "seq"> | null }
  | { channel: "listener"; payload: Pick<wire.Listener, "state"> | null }
  | { channel: "activity"; payload: wire.AgentInfo[] }
  | { channel: "presence"; payload: Pick<wire.PresenceStatus, "mode"> | null }
  | { channel: "response"; payload: wire.Response; body: Uint8Array<ArrayBuffer> }
  /** Not a topic: an external broker has acknowledged this message. */
  | { channel: "broker_ack"; payload: IdentifiedSubmission }
);

/** The decrypted payload of a push. A test notification has no `thread_id`. */
export type Push =
  | wire.MessagePush
  | (Pick<wire.MessagePush, "host_id" | "title" | "body"> & { thread_id?: undefined; test?: string });

/** A new id. `crypto.randomUUID` is not available to a page on plain HTTP. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(10)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
}
