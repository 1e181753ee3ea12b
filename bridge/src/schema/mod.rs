//! Everything that the store holds: each table, the rows in it, and the migrations between formats.
//!
//! Rows are JSON. A new field with a default needs no migration; any other change does.

mod agents;
mod files;
mod format2;

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use mship_os::Process;
use mship_protocol::{
    AgentId, Card, Counts, Delivery, Device, DeviceName, Epoch, ErrorCode, FileId, FileKey,
    Generation, HostId, Message, MessageId, RunId, Secret, SecretHash, Seq, ThreadId, WorkspaceId,
    is_default,
    requests::{
        hooks::ToolCall,
        push::{Attempt, Subscription},
        store::Incident,
    },
    seal::{Preferences, SecretKey},
};
use serde::{Deserialize, Serialize};

use crate::store::{Migration, Table};
pub use agents::*;
pub use files::*;

/// The first entry takes a store from format 1 to 2, the second from 2 to 3, and so on.
pub const MIGRATIONS: &[Migration] = &[format2::migrate];

pub type OwnIndex = Table<'static, (AgentId, Seq), (Seq, ThreadId)>;

// Each workspace has its own copy of these tables.

pub const HEAD: Table<(), Head> = Table::new("head");
pub const MESSAGES: Table<Seq, Message> = Table::new("message");
pub const THREADS: Table<ThreadId, ThreadRow> = Table::new("thread");
/// Every message id ever used, but those of opening messages.
pub const IDS: Table<MessageId, UsedId> = Table::new("id");
/// Each thread in the order of lists.
pub const BY_TIME: Table<(Timestamp, Seq), ThreadId> = Table::new("by_time");
/// Each thread with unanswered mail for the lease, under the newest of that mail.
pub const LEASE_MAIL: Table<Seq, ThreadId> = Table::new("unanswered");
/// The same for each agent's own mail.
pub const OWN_MAIL: OwnIndex = Table::new("own_mail");
/// Those entries of `OWN_MAIL` that a hook has yet to hand over. Every hook looks here.
pub const UNSHOWN: OwnIndex = Table::new("unshown");
/// The messages to push, in the order in which they fell due.
pub const ALERTS: Table<Seq, Alert> = Table::new("alert");
/// Each thread, deleted ones too, under its latest change.
pub const CHANGED: Table<Seq, (Seq, ThreadId)> = Table::new("changed");
/// The search index, by the first sequence number of each block. A block need not have an entry.
pub const WORD_FILTERS: Table<Seq, WordFilter> = Table::new("word_filter");
/// The last sequence number of each run that has ended.
pub const RUNS: Table<RunId, Seq> = Table::new("run");
/// The epochs that have lost changes, and how much was done about it. That is not done again.
pub const LOST_EPOCHS: Table<Epoch, Recovery> = Table::new("lost_epoch");
/// The prompts that have cards, each under its first card.
pub const APPROVALS: Table<MessageId, Approval> = Table::new("approval");
/// The cards that `ask --wait` and `confirm` still wait on.
pub const QUESTIONS: Table<MessageId, Question> = Table::new("question");
/// Why sealed or withdrawn messages were rejected. A copy can come after the cause has gone, and it
/// must not be stored then, since its sender believes it rejected.
pub const REJECTED: Table<MessageId, ErrorCode> = Table::new("rejected");
/// The ids given to messages that came from an external broker without one, newest first.
pub const REDELIVERY_IDS: Table<(), VecDeque<RedeliveryId>> = Table::new("ledger");
pub const FILES: Table<FileId, FileRow> = Table::new("file");

// The host has one of each of these.

pub const HOST: Table<(), HostId> = Table::new("host");
pub const GENERATION: Table<(), Generation> = Table::new("generation");
pub const AGENTS: Table<AgentId, AgentRow> = Table::new("agent");
/// The agents that are live or have ended lately.
pub const ROSTER: Table<(), Vec<AgentId>> = Table::new("roster");
/// The agent that holds each lease.
pub const LEASES: Table<WorkspaceId, Option<AgentId>> = Table::new("lease");
pub const PRESENCE: Table<(), PresenceRow> = Table::new("presence");
pub const DEVICES: Table<DeviceName, Credential> = Table::new("device");
/// The names that have been revoked, which tell a repeated revocation from a mistyped name.
pub const REVOKED: Table<DeviceName, ()> = Table::new("revoked");
/// By key id. A row outlives its device's revocation, so that the device can be told of it.
pub const KEYS: Table<String, DeviceKey> = Table::new("key");
/// The embedded broker's persistent sessions, by `<device>/<client id>`.
pub const SESSIONS: Table<String, SessionRow> = Table::new("session");
/// The last reply that the external broker is known to have taken.
pub const SENT: Table<WorkspaceId, Seq> = Table::new("sent");
/// The VAPID key, in PKCS #8 and base64url. Every push subscription is bound to it.
pub const PUSH_KEY: Table<(), Secret> = Table::new("push_key");
/// By `device/<name>` or `ntfy`.
pub const PUSH_ROUTES: Table<String, RouteRow> = Table::new("push_route");
/// The second of the latest health check.
pub const HEALTH: Table<(), i64> = Table::new("health");
/// Present from a deletion until a rewrite of the file begins, so that a crash forgets no scrub.
pub const SCRUB_DUE: Table<(), ()> = Table::new("traces");
/// Present from then until that rewrite has ended.
pub const SCRUB_BEGUN: Table<(), ()> = Table::new("scrub_begun");
pub const INCIDENT: Table<(), Incident> = Table::new("incident");
/// The files that no message has yet.
pub const UPLOADS: Table<FileKey, UploadRow> = Table::new("upload");
/// The files that have lost their rows, and whose bytes and copies are still to be removed.
pub const REMOVALS: Table<FileKey, Removal> = Table::new("removal");
/// The size of all files, partial ones counted in full.
pub const FILE_BYTES: Table<(), u64> = Table::new("file_bytes");
/// The limit on that, if the latest `serve` was given one.
pub const FILE_QUOTA: Table<(), u64> = Table::new("file_quota");

#[derive(Debug, Serialize, Deserialize)]
pub struct Head {
    pub epoch: Epoch,
    pub seq: Seq,
    pub counts: Counts,
    /// The latest time at which a thread was listed.
    #[serde(default)]
    pub newest: Timestamp,
    /// The message that `reply` retains.
    pub reply: Option<Seq>,
    /// The number of the latest alert.
    #[serde(default)]
    pub alerts: Seq,
    /// It has been served, and was not removed since.
    #[serde(default)]
    pub is_wanted: bool,
    /// The run that made the latest change.
    #[serde(default)]
    pub run: Option<RunId>,
    /// The messages that the next word filter will cover.
    #[serde(default)]
    pub block: Option<OpenBlock>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recovery {
    /// The workspace's clients have started again.
    Workspace,
    /// It was an incident of the whole host.
    Host,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OpenBlock {
    pub from: Seq,
    pub bytes: usize,
}

/// A Bloom filter of the words in the messages from `from` through `through`.
#[derive(Serialize, Deserialize)]
pub struct WordFilter {
    pub from: Seq,
    pub through: Seq,
    #[serde(with = "mship_protocol::base64")]
    pub bits: Vec<u8>,
}

/// Messages are shown, answered and seen in order, so one sequence number marks how far each got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadRow {
    pub id: ThreadId,
    pub subject: String,
    pub preview: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub listed_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub backdated: bool,
    /// The latest change.
    pub seq: Seq,
    /// The opening message.
    pub first: Seq,
    /// Where the opening message came from.
    pub opening: Origin,
    /// The latest message.
    pub last: Seq,
    /// The latest message that an agent has to deal with.
    pub last_mail: Seq,
    /// The agent's latest message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_reply: Seq,
    /// How far any agent has been shown the mail.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shown: Seq,
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Option<Owner>,
    /// The unanswered mail.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deliveries: Vec<Delivery>,
    /// The open cards that another agent than the owner has asked, and that agent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub askers: Vec<(Seq, AgentId)>,
    /// All mail up to here is answered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answered: Seq,
    /// How far the operator has read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seen: Seq,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cards: Vec<Card>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub archived: bool,
    /// Its agent has ended, so it is archived as soon as nothing in it is open or unread.
    #[serde(default, skip_serializing_if = "is_default")]
    pub archive_when_done: bool,
}

/// The message that an id was used for.
#[derive(Debug, Serialize, Deserialize)]
pub struct UsedId {
    pub thread: ThreadId,
    pub seq: Seq,
    #[serde(rename = "content")]
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// An operator's submission, with its fingerprint.
    Submitted(String),
    /// A message written on the host.
    Written,
    /// History from elsewhere.
    Imported,
    /// Deleted with its thread. Even a fingerprint would give away a short text.
    Erased,
}

/// A prompt that has cards. It is kept for as long as its outcome can change.
#[derive(Debug, Serialize, Deserialize)]
pub struct Approval {
    /// The id of its first card.
    pub id: MessageId,
    pub thread: ThreadId,
    pub cards: Vec<MessageId>,
    /// The message before its first card.
    #[serde(default)]
    pub after: Seq,
    #[serde(default)]
    pub opened: Timestamp,
    pub hook: Process,
    pub agent: Option<AgentId>,
    pub call: ToolCall,
    pub in_subagent: bool,
    #[serde(default)]
    pub delays_prompt: bool,
    #[serde(default)]
    pub stage: ApprovalStage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalStage {
    /// Its hook has not read an answer yet.
    #[default]
    Waiting,
    Answered,
    Denied,
    /// The harness has cancelled its hook.
    Cancelled,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Question {
    pub card: MessageId,
    pub thread: ThreadId,
    /// The command that waits, and the agent that ran it.
    pub process: Process,
    pub agent: Option<AgentId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Alert {
    pub number: Seq,
    pub message: Seq,
    pub at: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub struct Credential {
    pub device: Device,
    pub secret: SecretHash,
}

#[derive(Serialize, Deserialize)]
pub struct DeviceKey {
    pub device: Device,
    pub secret: SecretKey,
    #[serde(default)]
    pub preferences: Preferences,
    /// The store has been restored since the pairing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_generation: bool,
}

#[derive(Serialize, Deserialize)]
pub struct SessionRow {
    pub device: Device,
    pub client_id: String,
    /// The broker's `SavedSession`.
    pub session: serde_json::Value,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RedeliveryId {
    /// The submission's fingerprint.
    pub content: String,
    pub packet: u16,
    pub id: MessageId,
}

#[derive(Serialize, Deserialize)]
pub struct RouteRow {
    pub route: Route,
    /// The credential that subscribed. Its name may be given out again.
    pub owner: Option<Device>,
    /// None once the subscription has ended.
    pub target: Option<Target>,
    pub opened_at: Timestamp,
    /// The alerts up to here are dealt with.
    pub progress: BTreeMap<WorkspaceId, Seq>,
    pub last: Option<Attempt>,
}

/// One way of notifying the operator. Each goes at its own pace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Device(DeviceName),
    Ntfy,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    WebPush(Subscription),
    /// The topic is a setting, and is not stored.
    Ntfy,
}
