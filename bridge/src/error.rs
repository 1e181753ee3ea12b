//! Why the bridge did not do what it was asked.

use mship_protocol::{
    BadAttachment, BadDecision, BadText, DeviceName, ErrorCode, FileId, Malformed, MessageId,
    ReceiptStatus, Seq, ThreadId, WireError, WorkspaceId, limits,
};

use crate::store::StoreError;

/// Enough to name every option of a card of ordinary size.
const TEXT_CHARS: usize = 4000;

#[derive(Debug, thiserror::Error)]
pub enum BridgeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the mailbox has stopped")]
    Stopped,
    /// The failure of a handler outside the bridge.
    #[error(transparent)]
    Other(WireError),

    #[error("no workspace '{0}' is served here")]
    NoWorkspace(WorkspaceId),
    #[error("this credential may not do that")]
    Forbidden,
    #[error("no operation '{0}'")]
    NoOperation(String),
    #[error("bad request: {0}")]
    BadRequest(String),
    #[error("no device '{0}'")]
    NoDevice(DeviceName),
    #[error("a device named '{0}' exists already")]
    DeviceExists(DeviceName),

    #[error("the code is wrong, used or expired; run 'mship pair' for a new one")]
    WrongCode,
    #[error("an invitation can only pair")]
    OnlyPair,
    #[error("this device was revoked")]
    Revoked,
    #[error("stale ticket")]
    StaleTicket,
    #[error(
        "the host's store was restored, so this message could be a replay. It must be sent again; \
        if that does not help, update the app or pair it again"
    )]
    StaleGeneration,
    #[error("the result is too large for the broker, and this client does not read chunks")]
    ResultTooLarge,
    #[error("the invitation is used or expired; run 'mship pair' for a new one")]
    SpentInvitation,
    #[error(
        "this host takes only sealed messages from this broker; pair with 'mship pair', or start \
        'mship serve' with --plain if the broker's access rules are yours"
    )]
    Unsealed,
    #[error("this message was rejected before, with the code {}", serde_json::json!(.0))]
    RejectedBefore(ErrorCode),
    #[error("the message was taken back")]
    Withdrawn,

    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Text(#[from] BadText),
    #[error("the subject is longer than {} characters", limits::SUBJECT_CHARS)]
    LongSubject,
    #[error("the id '{0}' belongs to a message with other content")]
    IdTaken(MessageId),
    #[error("the message '{0}' was deleted, and its id cannot be used again")]
    Deleted(MessageId),
    #[error("no thread '{0}'")]
    NoThread(String),
    #[error("'{0}' begins more than one thread's id")]
    AmbiguousThread(String),
    #[error("no agent '{0}'; 'mship agents' lists them")]
    NoAgent(String),
    #[error("more than one agent is named '{0}'; give its id")]
    AmbiguousAgent(String),
    #[error("thread '{0}' is not that agent's; leave 'to' out, or assign the thread first")]
    NotItsThread(ThreadId),
    #[error("this agent belongs to workspace '{0}', and its commands reach no other")]
    OtherWorkspace(WorkspaceId),
    #[error(
        "this is no agent's command, so it has no mail of its own; set MSHIP_AGENT_PID or install hooks"
    )]
    Anonymous,
    #[error("{0} cannot be stopped: it lacks the hooks for that; see 'mship hooks status'")]
    CannotStop(String),
    #[error("thread '{0}' has no message {1}")]
    NoMessage(ThreadId, Seq),

    #[error(transparent)]
    Attachment(#[from] BadAttachment),
    #[error("a body can have at most {} KiB", limits::BODY_BYTES / 1024)]
    LongBody,
    #[error("the host does not have the file '{0}', or not all of it")]
    NoFile(FileId),
    #[error("the id '{0}' belongs to another file, or its file to another message")]
    FileIdTaken(FileId),
    #[error(
        "the file does not fit: files take {} MiB of the host's quota of {} MiB; delete threads \
        that have files, or raise file_quota_mib",
        used.div_ceil(1 << 20), quota >> 20
    )]
    Quota { used: u64, quota: u64 },
    #[error(
        "the host has {} uploads that were never sent; each expires after a day",
        limits::UPLOADS
    )]
    TooManyUploads,
    #[error("the file does not fit: the host's disk is full")]
    DiskFull,
    #[error(
        "the file '{0}' is lost or damaged on the host's disk; restore a backup, or send it again"
    )]
    DamagedFile(FileId),
    #[error("the host's files cannot be read or written: {0}")]
    FileIo(std::io::Error),
    #[error("the deletion is made, but files remain on the host's disk for now: {0}")]
    FilesRemain(std::io::Error),
    #[error("the deletion is made, but an agent's copy of a file remains; remove it yourself: {0}")]
    CopyRemains(String),
    #[error("this answer goes to a waiting process, which takes no files; send them as a message")]
    FilesOnApproval,

    #[error(transparent)]
    Decision(#[from] BadDecision),
    #[error("the thread already has {} open cards", limits::OPEN_CARDS)]
    TooManyCards,
    #[error("no card '{0}'")]
    NoCard(MessageId),
    #[error("card '{0}' is not in thread '{1}'")]
    CardElsewhere(MessageId, ThreadId),
    #[error("card '{0}' is already closed")]
    CardClosed(MessageId),
    #[error("the card has no option {0}")]
    NoOption(usize),
    #[error("the card takes one option")]
    OneOption,
    #[error("the card takes no free text; choose from {0:?}")]
    NoFreeText(Vec<String>),
    #[error("the answer has no option and no text; choose from {0:?}")]
    NoChoice(Vec<String>),
    #[error("a dismissal takes no options")]
    DismissedWithOptions,
    #[error("only a device with an operator's credential can answer this card")]
    NeedsOperator,
    #[error(
        "nobody could answer: no phone or operator's credential reaches this workspace; run \
        'mship pair', or 'mship device add NAME --role operator'"
    )]
    NoOperator,
}

impl BridgeError {
    pub fn code(&self) -> ErrorCode {
        use BridgeError::*;
        match self {
            Store(_) | Stopped | FileIo(_) | FilesRemain(_) | CopyRemains(_) => {
                ErrorCode::Unavailable
            }
            Other(error) => error.code,
            NoWorkspace(_) => ErrorCode::NoWorkspace,
            Forbidden | OnlyPair | NeedsOperator => ErrorCode::Forbidden,
            NoOperation(_) => ErrorCode::UnknownOperation,
            NoDevice(_) | NoOperator => ErrorCode::NoDevice,
            DeviceExists(_) => ErrorCode::DeviceExists,
            WrongCode | SpentInvitation => ErrorCode::BadPairingCode,
            Revoked => ErrorCode::Revoked,
            StaleTicket => ErrorCode::StaleTicket,
            StaleGeneration => ErrorCode::StaleGeneration,
            ResultTooLarge => ErrorCode::TooLarge,
            Unsealed => ErrorCode::Unsealed,
            RejectedBefore(_) => ErrorCode::RejectedBefore,
            Withdrawn => ErrorCode::Withdrawn,
            Malformed(malformed) => malformed.code,
            Text(BadText::TooLarge) | LongSubject | TooManyCards => ErrorCode::TooLarge,
            BadRequest(_) | NotItsThread(_) | Anonymous | Text(BadText::Empty) | Decision(_) => {
                ErrorCode::Invalid
            }
            Attachment(BadAttachment::TooMany | BadAttachment::TooLarge(_)) | LongBody => {
                ErrorCode::TooLarge
            }
            Attachment(_) => ErrorCode::Invalid,
            NoFile(_) => ErrorCode::NoFile,
            Quota { .. } | TooManyUploads | DiskFull => ErrorCode::Quota,
            DamagedFile(_) => ErrorCode::Damaged,
            IdTaken(_) | FileIdTaken(_) => ErrorCode::IdTaken,
            Deleted(_) => ErrorCode::Deleted,
            NoThread(_) => ErrorCode::NoThread,
            AmbiguousThread(_) => ErrorCode::AmbiguousThread,
            NoAgent(_) => ErrorCode::NoAgent,
            AmbiguousAgent(_) => ErrorCode::AmbiguousAgent,
            OtherWorkspace(_) => ErrorCode::OtherWorkspace,
            CannotStop(_) => ErrorCode::CannotStop,
            NoMessage(..) => ErrorCode::NoMessage,
            NoCard(_) | CardElsewhere(..) => ErrorCode::NoCard,
            CardClosed(_) => ErrorCode::CardClosed,
            NoOption(_) | OneOption | NoFreeText(_) | NoChoice(_) | DismissedWithOptions
            | FilesOnApproval => ErrorCode::BadAnswer,
        }
    }

    /// Whether the fault is the host's, so that the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        self.code() == ErrorCode::Unavailable
    }

    /// The error as its sender reads it. It can quote bad input, so it is cut short.
    pub fn text(&self) -> String {
        self.to_string().chars().take(TEXT_CHARS).collect()
    }

    pub fn to_wire(&self) -> WireError {
        WireError { error: self.text(), code: self.code() }
    }

    pub fn receipt_status(&self) -> ReceiptStatus {
        ReceiptStatus::Rejected { error: self.to_wire(), retry: self.is_transient() }
    }
}
