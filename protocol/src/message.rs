//! A stored message, and the cards that an agent's message can be.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    AgentId, Attachment, CardOutcome, MessageId, Permission, Seq, ThreadId, is_default, limits,
};

/// Who wrote a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Role {
    Human,
    Agent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Kind {
    #[default]
    Note,
    /// A card that hands a task to the operator.
    NeedsYou,
    /// A card with options.
    Decision,
}

/// One message of a thread. It never changes once stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Message {
    pub id: MessageId,
    pub seq: Seq,
    pub thread_id: ThreadId,
    pub role: Role,
    pub kind: Kind,
    pub text: String,
    #[cfg_attr(test, ts(type = "string"))]
    pub created_at: Timestamp,
    pub decision: Option<Decision>,
    /// The message before this one in its thread; 0 for the opening message.
    pub follows: Seq,
    /// With files, the text may be empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<Attachment>,
    /// The card that this message closed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answer: Option<Answer>,
    /// Marks a card that a hook waits on, its answer and its outcome. None of them is mail.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: bool,
    /// What such a card asks to allow, unless it is a question.
    #[serde(default, skip_serializing_if = "is_default")]
    pub permission: Option<Box<Permission>>,
    /// How such a card ended. It is on the operator's answer, or on a note that says only this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outcome: Option<CardOutcome>,
    /// The agent that wrote the message, or that a report is about.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<AgentId>,
    /// The agent that asked, if this answers a card of another agent than the thread's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub to: Option<AgentId>,
    /// Marks a note that mship wrote about an agent. It answers no mail.
    #[serde(default, skip_serializing_if = "is_default")]
    pub report: Option<Report>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Report {
    /// A turn has ended. The text is its last.
    Finished,
    /// A turn has ended on an error.
    Failed,
    /// The agent cannot go on, or read its mail, without a person at its terminal.
    Blocked,
    /// The agent has ended in mid-turn, or with mail unanswered.
    Ended,
}

impl Message {
    /// A plain note that has no place in its thread yet.
    pub fn note(
        id: MessageId,
        thread_id: ThreadId,
        role: Role,
        text: String,
        created_at: Timestamp,
    ) -> Message {
        Message {
            id,
            seq: Seq(0),
            thread_id,
            role,
            kind: Kind::Note,
            text,
            created_at,
            decision: None,
            follows: Seq(0),
            files: Vec::new(),
            answer: None,
            approval: false,
            permission: None,
            outcome: None,
            agent: None,
            to: None,
            report: None,
        }
    }

    /// Whether the agent has to deal with this message.
    pub fn is_mail(&self) -> bool {
        self.role == Role::Human && !self.approval
    }

    /// Whether this is an agent's own message or card, and no note of mship's about it.
    pub fn is_reply(&self) -> bool {
        self.role == Role::Agent && self.report.is_none() && self.outcome.is_none()
    }
}

/// The payload of `reply`: an agent's message with its thread's subject.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    #[serde(flatten)]
    pub message: Message,
    pub subject: String,
}

/// The choices on a decision card.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Decision {
    pub options: Vec<String>,
    pub recommended: Option<usize>,
    pub allow_free_text: bool,
    pub multi: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum BadDecision {
    #[error("a decision needs 2 to {} options", limits::OPTIONS)]
    Count,
    #[error("an option is blank")]
    Blank,
    #[error("an option is longer than {} characters", limits::OPTION_CHARS)]
    Long,
    #[error("the option {0:?} is given twice")]
    Repeated(String),
    #[error("the recommended option must be from 0 to {last}")]
    Recommended { last: usize },
}

impl Decision {
    /// Checks that the operator could tell the options apart and choose one.
    pub fn check(&self) -> Result<(), BadDecision> {
        if !(2..=limits::OPTIONS).contains(&self.options.len()) {
            return Err(BadDecision::Count);
        }
        for (index, option) in self.options.iter().enumerate() {
            if option.trim().is_empty() {
                return Err(BadDecision::Blank);
            }
            if option.chars().count() > limits::OPTION_CHARS {
                return Err(BadDecision::Long);
            }
            if self.options[..index].iter().any(|earlier| earlier.trim() == option.trim()) {
                return Err(BadDecision::Repeated(option.clone()));
            }
        }
        let last = self.options.len() - 1;
        match self.recommended {
            Some(index) if index > last => Err(BadDecision::Recommended { last }),
            _ => Ok(()),
        }
    }
}

/// The operator's response to one card.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Answer {
    pub card: MessageId,
    /// Indexes into the card's options, from 0.
    #[serde(default)]
    pub options: Vec<usize>,
    /// Closes the card without answering it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dismiss: bool,
}
