//! Moving a mailbox's history out and in. Only commands on the host may do it.

use serde::{Deserialize, Serialize};

use crate::{Attachment, Message, Seq, is_default};

/// One line of an export: a message, with all that is needed to put it back.
///
/// Each says for itself how far it got, so history never looks unanswered half-way through an import.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub message: Message,
    pub subject: String,
    pub progress: Progress,
    #[serde(default, skip_serializing_if = "is_default")]
    pub archived: bool,
    /// Lets a resend of the message be recognised after the import.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprint: Option<String>,
    /// The message is a card that is still open.
    #[serde(default, skip_serializing_if = "is_default")]
    pub open: bool,
}

/// The other kind of line: part of a file. A file's parts come in order, before its message.
#[derive(Debug, Serialize, Deserialize)]
pub struct FilePart {
    pub file: Attachment,
    pub offset: u64,
    #[serde(with = "crate::base64")]
    pub data: Vec<u8>,
}

/// How far a message got with the other side. An agent's is `shown` once the operator has read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Stored,
    Shown,
    Answered,
}

/// Asks for the messages past `after`, oldest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct Export {
    pub after: Seq,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RecordPage {
    pub records: Vec<Record>,
    /// The `after` of the next page.
    pub next: Option<Seq>,
    /// The mailbox's latest change.
    pub seq: Seq,
}

/// Adds the messages that the mailbox has never had, in the order given.
#[derive(Debug, Serialize, Deserialize)]
pub struct Import {
    pub records: Vec<Record>,
    /// Also adds those that were deleted.
    pub restores_deleted: bool,
}

/// What became of one record.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Imported {
    Added,
    Known,
    /// The mailbox had it in a thread that was deleted.
    Deleted,
    Refused(String),
}

/// Deletes some of a mailbox's threads, and says how many are left.
#[derive(Debug, Serialize, Deserialize)]
pub struct Purge {}
