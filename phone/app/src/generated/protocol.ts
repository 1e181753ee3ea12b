// Generated from protocol/src. Do not edit: run `MSHIP_GENERATE=1 cargo test -p mship-protocol typescript`.

export const PROTOCOL_VERSION = 1;
export const FEATURES = ["error_codes", "chunks", "agents", "no_answer", "reports", "stop", "presence", "permissions", "changes", "withdraw", "search_words", "files"] as const;
export const TEXT_BYTES = 262144;
export const SUBJECT_CHARS = 500;
export const PREVIEW_CHARS = 120;
export const FILES = 20;
export const FILE_BYTES = 104857600;
export const FILE_NAME_CHARS = 255;
export const CHUNK_BYTES = 16000;
export const SMALL_CHUNK_BYTES = 3800;
export const BODY_BYTES = 262144;

/**
 * The tool that an agent is running. It is never stored.
 */
export type Activity = { tool: string,
/**
 * The beginning of its command, or its file.
 */
detail: string | null, since: string, };

/**
 * Names an agent on its host.
 */
export type AgentId = string;

/**
 * One conversation of a harness, or a process that runs the plain loop.
 */
export type AgentInfo = { id: AgentId,
/**
 * Its git branch, else its folder's name. No two live agents of a workspace have the same.
 */
name: string, harness: string | null, folder: string, branch: string | null, state: AgentState,
/**
 * When it entered that state.
 */
since: string, activity: Activity | null,
/**
 * The thread of its approvals and reports, once it has one.
 */
thread_id: ThreadId | null, holds_lease: boolean, };

export type AgentState = "working" | "blocked" | "idle" | "ended";

/**
 * Lists the workspace's agents: the live ones, oldest first, then those that ended lately.
 */
export type Agents = Record<symbol, never>;

/**
 * The operator's response to one card.
 */
export type Answer = { card: MessageId,
/**
 * Indexes into the card's options, from 0.
 */
options: Array<number>,
/**
 * Closes the card without answering it.
 */
dismiss?: boolean, };

/**
 * Puts a thread away or brings it back. A new message brings it back too.
 */
export type Archive = { thread: ThreadId, archived: boolean, };

/**
 * Gives a thread and its unanswered mail to an agent, or with none, to the lease.
 */
export type Assign = {
/**
 * A thread's id, or a unique prefix of one.
 */
thread: string,
/**
 * An agent's id or name.
 */
agent: string | null, };

/**
 * Describes a file. Its bytes travel in `upload` and `download` requests.
 */
export type Attachment = { id: FileId,
/**
 * Any text. It is never a path.
 */
name: string,
/**
 * The media type that the sender gave, which nothing has checked. It may be empty.
 */
type: string, size: number, };

/**
 * How one push went.
 */
export type Attempt = { at: string, outcome: PushOutcome,
/**
 * The service's status and reason, or why there was no answer. It is outside text.
 */
detail: string, };

/**
 * What the worktree is compared with.
 */
export type Baseline = "head" | "branch_point";

/**
 * Removes a file that no message has yet.
 */
export type CancelUpload = { file: FileId, };

/**
 * An open card: an agent's message that waits for the operator.
 */
export type Card = { id: MessageId, seq: Seq, kind: Kind, };

/**
 * How an approval card ended. Of several for one card, the latest holds.
 */
export type CardOutcome = { card: MessageId, status: OutcomeStatus, };

/**
 * The payload of `change`: what one sequence number did.
 */
export type Change = { seq: Seq, thread_id: ThreadId,
/**
 * The thread as it now stands, or none if it was deleted.
 */
thread: Thread | null,
/**
 * The message that the change added.
 */
message?: Message | null,
/**
 * On a live change: the run that made it.
 */
run?: RunId | null, };

export type ChangePage = { epoch: Epoch, seq: Seq,
/**
 * The run that made the change `seq`.
 */
run: RunId | null, changes: Array<Change>, next: Seq | null, };

/**
 * The sums over all pages.
 */
export type ChangeTotal = { files: number, added: number, removed: number,
/**
 * How many of the files are `uncounted`.
 */
uncounted: number, };

export type ChangedFile = {
/**
 * Names the file in a [`Diff`] request, since a path need not be UTF-8.
 */
id: string,
/**
 * From the top of the worktree, for display.
 */
path: string,
/**
 * The path before a rename.
 */
from: string | null, status: FileStatus, content: FileContent,
/**
 * Lines, which only `text` has.
 */
added: number, removed: number, };

export type ChangedFilePage = {
/**
 * The workspace's folder within the worktree, if it is not the top. No other file is listed.
 */
within: string | null,
/**
 * The branch that the agent's began from, if the files are compared with that point.
 */
base_branch: string | null, total: ChangeTotal, files: Array<ChangedFile>, next: string | null, };

/**
 * Lists the files that differ, in the order of their paths.
 */
export type Changes = {
/**
 * An agent's id or name.
 */
agent: string, since: Baseline,
/**
 * The `next` of the page before.
 */
through?: string, };

/**
 * The choices on a decision card.
 */
export type Decision = { options: Array<string>, recommended: number | null, allow_free_text: boolean, multi: boolean, };

/**
 * Removes a thread and its messages for good.
 */
export type Delete = { thread: ThreadId, };

/**
 * Names a device, and is its MQTT user name.
 */
export type DeviceName = string;

/**
 * Reads the diff of one changed file.
 */
export type Diff = { agent: string, since: Baseline,
/**
 * The `id` of a [`ChangedFile`].
 */
file: string,
/**
 * The `next` of the page before.
 */
through?: number, };

export type DiffPage = {
/**
 * The file as it is now. None if it no longer differs.
 */
file: ChangedFile | null,
/**
 * Whole lines, each of which begins with `+`, `-`, a space, `@` or `\`.
 */
diff: string,
/**
 * Pages fit together only if this is the same on each.
 */
version: string, next: number | null, };

/**
 * Reads part of a file, which comes as the response's body. The result describes the whole file.
 */
export type Download = { file: FileId, offset: number, length: number, };

/**
 * Tells one series of sequence numbers from another, as after a store was replaced.
 */
export type Epoch = string;

/**
 * For programs. A code keeps its meaning, and later versions may add more.
 */
export type ErrorCode = "unavailable" | "forbidden" | "revoked" | "unsealed" | "stale_ticket" | "stale_generation" | "bad_pairing_code" | "unknown_operation" | "invalid" | "too_large" | "no_workspace" | "no_thread" | "ambiguous_thread" | "no_message" | "no_agent" | "ambiguous_agent" | "other_workspace" | "cannot_stop" | "no_repository" | "no_card" | "card_closed" | "bad_answer" | "id_taken" | "deleted" | "rejected_before" | "withdrawn" | "no_device" | "device_exists" | "no_file" | "quota" | "damaged" | "unknown";

export type FileChange = "create" | "edit" | "overwrite" | "delete";

export type FileContent = "text" | "binary" | "huge" | "unreadable" | "filtered" | "repository" | "uncounted";

/**
 * Names a file within its workspace. The sender chooses it.
 */
export type FileId = string;

export type FileStatus = "added" | "modified" | "deleted" | "renamed";

/**
 * Changes when a host's store goes back in time, and so has forgotten which messages it had.
 */
export type Generation = string;

export type HeldPush = { at: string, reason: HoldReason, };

/**
 * Asks who the host is and which workspaces the caller can reach.
 */
export type Hello = Record<symbol, never>;

export type HoldReason = "typing" | "here";

/**
 * Tells one host's store from another's.
 */
export type HostId = string;

/**
 * All that a device needs to find the host and pair with it, once.
 */
export type Invitation = {
/**
 * The broker's WebSocket address.
 */
broker: string,
/**
 * The devices' login at the broker, which is never the host's.
 */
username: string | null, password: Secret | null, host_id: HostId, workspace: WorkspaceId, secret: SecretKey, };

export type Kind = "note" | "needs_you" | "decision";

/**
 * The payload of `listener`.
 */
export type Listener = { state: ListenerState,
/**
 * The waiter while listening, the agent while working.
 */
pid: number | null, since: string, };

export type ListenerState = "listening" | "working" | "free" | "offline";

/**
 * Where a search found its words.
 */
export type Match = { thread_id: ThreadId,
/**
 * The message to show, or none if the words are in the subject alone.
 */
seq: Seq | null,
/**
 * The words with some text around them, on one line.
 */
excerpt: string, };

/**
 * One message of a thread. It never changes once stored.
 */
export type Message = { id: MessageId, seq: Seq, thread_id: ThreadId, role: Role, kind: Kind, text: string, created_at: string, decision: Decision | null,
/**
 * The message before this one in its thread; 0 for the opening message.
 */
follows: Seq,
/**
 * With files, the text may be empty.
 */
files?: Array<Attachment>,
/**
 * The card that this message closed.
 */
answer?: Answer | null,
/**
 * Marks a card that a hook waits on, its answer and its outcome. None of them is mail.
 */
approval?: boolean,
/**
 * What such a card asks to allow, unless it is a question.
 */
permission?: Permission | null,
/**
 * How such a card ended. It is on the operator's answer, or on a note that says only this.
 */
outcome?: CardOutcome | null,
/**
 * The agent that wrote the message, or that a report is about.
 */
agent?: AgentId | null,
/**
 * The agent that asked, if this answers a card of another agent than the thread's.
 */
to?: AgentId | null,
/**
 * Marks a note that mship wrote about an agent. It answers no mail.
 */
report?: Report | null, };

/**
 * Names a message, for ever, within its workspace.
 */
export type MessageId = string;

export type MessagePage = { thread: Thread,
/**
 * Oldest first.
 */
messages: Array<Message>,
/**
 * Where the older messages go on.
 */
next: Seq | null, };

/**
 * The payload of a Web Push. Its texts are plain, not Markdown.
 */
export type MessagePush = { host_id: HostId, title: string, body: string, workspace: WorkspaceId,
/**
 * The message that it is about. Of several reports, that is the last.
 */
thread_id: ThreadId, id: MessageId, seq: Seq, kind: Kind, report?: Report | null, agent?: AgentId | null,
/**
 * Empty unless the notification shows all that they would answer.
 */
actions: Array<PushAction>, };

/**
 * Reads a thread backwards from its end.
 */
export type Messages = {
/**
 * A thread's id, or a unique prefix of one.
 */
thread: string,
/**
 * The newest message wanted: a card's `seq`, a `follows`, or the `next` of the page before.
 */
through?: Seq,
/**
 * Leaves out this message and all before it.
 */
after: Seq, limit?: number, };

/**
 * What choosing one option of a permission card does.
 */
export type OptionEffect = { allows: boolean,
/**
 * The rules and modes that it also grants until the conversation ends, each in plain text.
 */
grants?: Array<string>, };

export type OutcomeStatus = "allowed" | "denied" | "terminal" | "expired" | "gone";

/**
 * The one request that an invitation's key can seal.
 */
export type Pair = {
/**
 * A suggestion for the device's name.
 */
name: string, public_key: PublicKey, };

export type Paired = { device: DeviceName, public_key: PublicKey, };

/**
 * A harness's permission prompt. The card's `text` says the same in Markdown.
 *
 * All texts are the agent's, exactly as they would be run or written. A client must show every
 * part, and spell out the characters that are invisible or reorder text.
 */
export type Permission = {
/**
 * One line of plain text, such as `main: Run npm test`. It may be cut.
 */
title: string,
/**
 * The harness's name for the tool.
 */
tool: string,
/**
 * All that would be approved, the main part first.
 */
parts: Array<PermissionPart>,
/**
 * What each of the card's options does, in their order.
 */
effects: Array<OptionEffect>,
/**
 * The folder in which the tool would run.
 */
folder: string, in_subagent: boolean,
/**
 * False if the parts are only an excerpt. No option then allows it.
 */
is_whole: boolean, };

export type PermissionPart = { "type": "command", text: string, } | { "type": "diff", path: string, change: FileChange, diff: string, } | { "type": "plan", text: string, } | { "type": "description", text: string, } | { "type": "field", name: string, text: string, };

/**
 * Asks about presence, which concerns the whole host, and with `mode` sets it first.
 */
export type Presence = { mode?: PresenceMode, };

export type PresenceMode = "auto" | "away" | "here";

export type PresenceStatus = { mode: PresenceMode, at_desk: boolean,
/**
 * When the operator will count as away, unless they type again.
 */
until: string | null,
/**
 * How many pushes are waiting.
 */
held: number, last_held: HeldPush | null, };

/**
 * An X25519 public key, which has the same form on the wire.
 */
export type PublicKey = SecretKey;

/**
 * A notification's button, and the options of the answer that it sends.
 */
export type PushAction = { label: string, options: Array<number>, };

/**
 * Asks for the key that a browser needs in order to subscribe.
 */
export type PushKey = Record<symbol, never>;

export type PushOutcome = "accepted" | "delayed" | "refused" | "gone";

/**
 * Says that the device has shown the test notification whose payload had this `test`.
 */
export type PushShown = { test: RequestId, };

/**
 * Queues a test notification for the device.
 */
export type PushTest = {
/**
 * Waits up to 10 seconds for the push service, and returns what it answered.
 */
wait?: boolean, };

export type PushUnsubscribe = Record<symbol, never>;

/**
 * The payload of `receipt`.
 */
export type Receipt = {
/**
 * None if a rejected message had no usable id.
 */
id: MessageId | null, } & ({ "status": "stored", thread_id: ThreadId, seq: Seq, } | { "status": "rejected",
/**
 * The fault is the host's, such as a full disk: the same message may succeed later.
 */
retry?: boolean,
/**
 * For people. Its wording can change.
 */
error: string, code: ErrorCode, });

export type Report = "finished" | "failed" | "blocked" | "ended";

/**
 * The payload of `request/<client>`.
 */
export type Request = { id: RequestId, op: string, args: object, };

/**
 * Pairs a response with its request.
 */
export type RequestId = string;

/**
 * The payload of `response/<client>`. It has an `error` and a `code` if the request failed.
 */
export type Response = {
/**
 * None if the request's id could not be read.
 */
id: RequestId | null, result?: unknown, error?: string | null, code?: ErrorCode | null, };

/**
 * Who wrote a message.
 */
export type Role = "human" | "agent";

/**
 * One opening of the store by one process. A store that was rolled back lacks the later ones.
 */
export type RunId = string;

/**
 * A password. It cannot be logged by accident: it has no `Display`, and `Debug` hides it.
 */
export type Secret = string;

/**
 * 32 bytes, in base64url on the wire. `Debug` hides them.
 */
export type SecretKey = string;

/**
 * Says that the operator has read a thread up to a message.
 */
export type Seen = { thread: ThreadId, through: Seq, };

/**
 * The place of a change in its workspace's history. The first change is 1; 0 is before it.
 */
export type Seq = number;

/**
 * The payload of `state`.
 */
export type State = { seq: Seq, awaiting_reply: number, needs_you: number, needs_decision: number, unseen: number, threads: number, working: number, blocked: number, idle: number, };

/**
 * Asks an agent to end its turn, and to refuse tools until it gets a typed prompt or new mail.
 */
export type Stop = {
/**
 * An agent's id or name.
 */
agent: string, };

export type StopStatus = "not_running" | "after_step" | "ended";

export type Stopped = { agent: AgentId, name: string, status: StopStatus, };

/**
 * An operator's message before it is stored.
 */
export type Submission = { id?: MessageId,
/**
 * None opens a thread.
 */
thread_id?: ThreadId, subject?: string, text?: string,
/**
 * Each must have been uploaded whole.
 */
files?: Array<Attachment>,
/**
 * The last change that the sender had seen.
 */
after?: Seq,
/**
 * The sender's previous message, which should be stored first.
 */
prev?: MessageId, answer?: Answer,
/**
 * The id or name of the agent that a new thread is for. With none, it goes to the lease.
 */
to?: string,
/**
 * The text is not meant for any card, and closes none.
 */
no_answer?: boolean,
/**
 * Takes back the message with this id, unless it is stored already.
 */
withdraw?: boolean, };

/**
 * Sets the device's Web Push subscription, in the form of a browser's `PushSubscription.toJSON()`.
 */
export type Subscription = { endpoint: string, keys: SubscriptionKeys, };

export type SubscriptionKeys = { p256dh: string, auth: string, };

/**
 * Asks for the latest change of each thread that changed after `since`, newest first.
 */
export type Sync = { since: Seq,
/**
 * The epoch and run that came with `since`. They show the host if it has lost changes.
 */
epoch?: Epoch, run?: RunId,
/**
 * The `next` of the page before.
 */
through?: Seq, };

/**
 * Everything about a thread but its messages.
 */
export type Thread = { id: ThreadId, subject: string, created_at: string, updated_at: string,
/**
 * The time by which lists are ordered, where it is not `updated_at`, as after a clock step.
 */
listed_at?: string,
/**
 * The latest message was imported, and is older than one that was already there.
 */
backdated?: boolean, awaiting_reply: boolean, needs_you: boolean, needs_decision: boolean, unseen: boolean, archived: boolean,
/**
 * The latest change to the thread. Of two copies, the higher is the newer.
 */
seq: Seq,
/**
 * The latest message.
 */
last: Seq,
/**
 * The beginning of the latest message.
 */
preview: string,
/**
 * Operator messages up to here have been shown to an agent.
 */
shown: Seq,
/**
 * Operator messages up to here are answered.
 */
answered: Seq,
/**
 * The open cards, oldest first.
 */
cards: Array<Card>,
/**
 * The agent that has the thread, or that had it through the lease. With none, mail goes to the lease.
 */
agent: AgentId | null, };

/**
 * Names a thread. It is the id of the thread's opening message.
 */
export type ThreadId = string;

export type ThreadPage = { threads: Array<Thread>,
/**
 * For a search, one for each thread.
 */
matches?: Array<Match>, next: Seq | null, };

/**
 * Lists threads, the one with the newest message first.
 */
export type Threads = {
/**
 * Keeps the threads that have all of these words, whatever their case, accents or form. The
 * match that was stored last comes first, and a thread may stand on several pages.
 */
search?: string, limit?: number,
/**
 * The `next` of the page before.
 */
through?: Seq, };

/**
 * Revokes the caller's own credential.
 */
export type Unpair = Record<symbol, never>;

/**
 * Writes the request's body at `offset`. With no body, it begins the upload or asks where to resume.
 */
export type Upload = { file: Attachment, offset: number, };

export type Uploaded = {
/**
 * How many bytes from the start the host has. At the file's size, the file is synced.
 */
received: number, };

export type VapidKey = { key: string, };

/**
 * Says whether the app is in view, and with `seq`, that it has shown that message.
 */
export type Viewing = { visible: boolean, seq?: Seq, };

export type Welcome = {
/**
 * [`PROTOCOL_VERSION`] and [`FEATURES`] of the host.
 */
protocol: number, features: Array<string>, host_id: HostId, host: string,
/**
 * For sealed messages to name. A host of release 0.1.0 gives none.
 */
generation?: Generation, device: DeviceName | null, workspaces: Array<WorkspaceId>,
/**
 * The name of each workspace's folder.
 */
folders?: { [key in string]: string }, };

/**
 * The failure of a request, or the rejection of a message.
 */
export type WireError = {
/**
 * For people. Its wording can change.
 */
error: string, code: ErrorCode, };

/**
 * Names a workspace in topics and in the store.
 */
export type WorkspaceId = string;

export type Calls = {
  hello: { args: Hello, result: Welcome },
  sync: { args: Sync, result: ChangePage },
  threads: { args: Threads, result: ThreadPage },
  messages: { args: Messages, result: MessagePage },
  seen: { args: Seen, result: null },
  archive: { args: Archive, result: null },
  delete: { args: Delete, result: null },
  agents: { args: Agents, result: Array<AgentInfo> },
  assign: { args: Assign, result: Thread },
  stop: { args: Stop, result: Stopped },
  presence: { args: Presence, result: PresenceStatus },
  changes: { args: Changes, result: ChangedFilePage },
  diff: { args: Diff, result: DiffPage },
  upload: { args: Upload, result: Uploaded },
  cancel_upload: { args: CancelUpload, result: null },
  download: { args: Download, result: Attachment },
  unpair: { args: Unpair, result: null },
  push_key: { args: PushKey, result: VapidKey },
  push_subscribe: { args: Subscription, result: Attempt | null },
  push_unsubscribe: { args: PushUnsubscribe, result: null },
  push_test: { args: PushTest, result: Attempt | null },
  push_shown: { args: PushShown, result: null },
  viewing: { args: Viewing, result: null },
  pair: { args: Pair, result: Paired },
};
