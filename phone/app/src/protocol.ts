// The wire types of docs/protocol.md, as far as the app uses them.

/** Stands in place of a workspace id in requests that concern the whole host. */
export const WHOLE_HOST = "_";
export const TEXT_BYTES = 256 * 1024;
export const SUBJECT_CHARS = 500;

export type Kind = "note" | "needs_you" | "decision";

export interface Decision {
  options: string[];
  recommended: number | null;
  allow_free_text: boolean;
  multi: boolean;
}

export interface Answer {
  card: string;
  options?: number[];
  dismiss?: boolean;
}

export interface Message {
  id: string;
  seq: number;
  thread_id: string;
  role: "human" | "agent";
  kind: Kind;
  text: string;
  created_at: string;
  decision: Decision | null;
  follows: number;
  answer?: Answer;
  approval?: boolean;
}

export interface OpenCard {
  id: string;
  seq: number;
  kind: Kind;
}

export interface Thread {
  id: string;
  subject: string;
  updated_at: string;
  awaiting_reply: boolean;
  unseen: boolean;
  archived: boolean;
  seq: number;
  last: number;
  preview: string;
  shown: number;
  answered: number;
  cards: OpenCard[];
}

export interface Change {
  seq: number;
  thread_id: string;
  /** Null if the thread was deleted. */
  thread: Thread | null;
  message?: Message;
}

export interface Submission {
  id: string;
  thread_id?: string;
  subject?: string;
  text?: string;
  after?: number;
  prev?: string;
  answer?: Answer;
}

export type Receipt =
  | { id: string; status: "stored"; thread_id: string; seq: number }
  | { id: string | null; status: "rejected"; error: string; retry?: boolean };

export const LISTENER_STATES = ["listening", "working", "free", "offline"] as const;
export type ListenerState = (typeof LISTENER_STATES)[number];

export interface Request {
  id: string;
  op: string;
  args: object;
}

/** The last two come only through an external broker. */
export interface Response {
  id: string;
  result?: unknown;
  error?: string;
  ticket?: string;
  revoked?: boolean;
}

/** What a workspace publishes, by the topic level after its id. Null is a cleared retained message. */
export type Publication = { workspace: string } & (
  | { channel: "change"; payload: Change }
  | { channel: "receipt"; payload: Receipt }
  | { channel: "state"; payload: { seq: number } | null }
  | { channel: "listener"; payload: { state: ListenerState } | null }
  | { channel: "response"; payload: Response }
  /** Not the host's word but an external broker's: it holds this message. */
  | { channel: "parked"; payload: { id: string } }
);

interface Call<Args, Result = unknown> {
  args: Args;
  result: Result;
}
type NoArgs = Record<string, never>;

export interface Calls {
  hello: Call<NoArgs, { host: string; workspaces: string[] }>;
  sync: Call<
    { since: number; through?: number },
    { epoch: string; seq: number; changes: Change[]; next: number | null }
  >;
  threads: Call<{ search: string; through?: number }, { threads: Thread[]; next: number | null }>;
  messages: Call<{ thread: string; through: number; limit: number }, { messages: Message[] }>;
  seen: Call<{ thread: string; through: number }>;
  archive: Call<{ thread: string; archived: boolean }>;
  delete: Call<{ thread: string }>;
  pair: Call<{ name: string; public_key: string }, { device: string; public_key: string }>;
  unpair: Call<NoArgs>;
  push_key: Call<NoArgs, { key: string }>;
  push_subscribe: Call<Pick<PushSubscriptionJSON, "endpoint" | "keys">>;
  push_unsubscribe: Call<NoArgs>;
  push_test: Call<NoArgs>;
  viewing: Call<{ visible: boolean; seq?: number }>;
}

/** The decrypted payload of a push. A test notification has no `thread_id`. */
export type Push = { host_id: string; title: string; body: string } & (
  | { thread_id?: undefined }
  | {
      workspace: string;
      thread_id: string;
      id: string;
      seq: number;
      kind: Kind;
      actions?: { label: string; options: number[] }[];
    }
);

/** A new id. `crypto.randomUUID` would not do: a page on plain HTTP lacks it. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(10)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
}
