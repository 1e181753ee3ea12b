//! Why the bridge did not do what it was asked.

use mship_protocol::{
    BadDecision, BadText, DeviceName, Malformed, MessageId, Seq, ThreadId, Verdict, WorkspaceId,
    limits,
};

use crate::store::StoreError;

/// Enough to name every option of a card of ordinary size.
const CAUSE_CHARS: usize = 4000;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the mailbox has stopped")]
    Stopped,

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

    #[error("the invitation is used or expired; run 'mship pair' for a new one")]
    SpentInvitation,
    #[error(
        "this host takes only sealed messages from this broker; pair with 'mship pair', or start \
        'mship serve' with --plain if the broker's access rules are yours"
    )]
    Unsealed,
    /// The cause for which a message with this id was rejected before.
    #[error("{0}")]
    RejectedBefore(String),

    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Text(#[from] BadText),
    #[error("the subject is longer than {} characters", limits::SUBJECT_CHARS)]
    LongSubject,
    #[error("the id '{0}' belongs to a message with other content")]
    IdTaken(MessageId),
    #[error("no thread '{0}'")]
    NoThread(String),
    #[error("'{0}' begins more than one thread's id")]
    AmbiguousThread(String),
    #[error("thread '{0}' has no message {1}")]
    NoMessage(ThreadId, Seq),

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
    #[error("only a device with an operator's credential can answer an approval")]
    NeedsOperator,
}

impl Refusal {
    /// Whether the fault is the host's, so that the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Refusal::Store(_) | Refusal::Stopped)
    }

    /// The refusal as its sender reads it. A cause can quote bad input, so it is cut short.
    pub fn cause(&self) -> String {
        self.to_string().chars().take(CAUSE_CHARS).collect()
    }

    pub fn verdict(&self) -> Verdict {
        Verdict::Rejected { error: self.cause(), retry: self.is_transient() }
    }
}
