//! The requests with which an agent or a script speaks first, or waits for the operator's answer.

use serde::{Deserialize, Serialize};

use super::agent::{Answered, Respond};
use crate::{Attachment, Decision, Kind, MessageId, ThreadId};

/// Opens a thread as the calling agent, or as a script. It is pushed at once.
#[derive(Debug, Serialize, Deserialize)]
pub struct OpenThread {
    /// The default is the first line of the text.
    pub subject: Option<String>,
    /// The name of the script that writes. With one, the thread is no agent's, whoever calls.
    pub from: Option<String>,
    pub text: String,
    pub kind: Kind,
    pub decision: Option<Decision>,
    #[serde(default)]
    pub files: Vec<Attachment>,
}

/// Writes a card whose answer is no mail, but goes to the calling process. The card is withdrawn
/// when that process ends. Fails if no device could answer.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OpenQuestion {
    New(OpenThread),
    InThread(Respond),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Asked {
    pub card: MessageId,
    /// What became of the thread's mail. None for a new thread.
    pub answered: Option<Answered>,
}

/// Asks how such a card stands. Its process asks again on each `wake`.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReadQuestion {
    pub card: MessageId,
    /// Withdraws it unless it is answered, so that no answer is taken that nobody will read.
    pub give_up: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuestionStatus {
    Open,
    Answered(QuestionAnswer),
    Dismissed,
    Withdrawn,
    /// Its thread was deleted.
    Deleted,
}

/// What `ask --wait` and `confirm` print.
#[derive(Debug, Serialize, Deserialize)]
pub struct QuestionAnswer {
    pub thread_id: ThreadId,
    /// Indexes into the card's options, from 0.
    pub options: Vec<usize>,
    /// The chosen options' own text, one a line, and then what the operator typed.
    pub text: String,
}
