//! How far a thread's unanswered mail has got with its recipient.

use serde::{Deserialize, Serialize};

use crate::{AgentId, Message, Seq, is_default};

/// The unanswered mail of one thread that has the same `to`. Mail is dealt with in order, so one
/// sequence number marks each stage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Delivery {
    /// The `to` of its messages.
    #[serde(skip_serializing_if = "is_default")]
    pub address: Option<AgentId>,
    /// Who gets it now. None is the lease.
    #[serde(skip_serializing_if = "is_default")]
    pub recipient: Option<AgentId>,
    /// Its messages are those after `answered`, up to `last`.
    #[serde(skip_serializing_if = "is_default")]
    pub answered: Seq,
    pub last: Seq,
    /// The operator stopped the agent that was shown this much, so it is not handed over again.
    #[serde(skip_serializing_if = "is_default")]
    pub stopped: Seq,
    #[serde(skip_serializing_if = "is_default")]
    pub shown: Shown,
}

/// What one reader has been shown. To any other, all of the mail is new.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shown {
    /// None is the anonymous caller.
    pub reader: Option<AgentId>,
    /// The model has read this much whole, so a reply answers it.
    pub read: Seq,
    /// No hook hands this much over again as new. It is past `read` after a cut.
    pub handed: Seq,
    /// This much wakes no wait. It is past `read` after output that may lie unread.
    pub printed: Seq,
}

impl Delivery {
    pub fn contains(&self, message: &Message) -> bool {
        message.is_mail()
            && message.to == self.address
            && (self.answered.next()..=self.last).contains(&message.seq)
    }

    /// What `reader` has been shown. No stage is before `answered` or `stopped`.
    pub fn shown_to(&self, reader: Option<&AgentId>) -> Shown {
        let is_theirs = self.shown.reader.as_ref() == reader;
        let done = self.answered.max(self.stopped);
        let stage = |seq: Seq| if is_theirs { seq.max(done) } else { done };
        let Shown { read, handed, printed, .. } = self.shown;
        Shown {
            reader: reader.cloned(),
            read: stage(read),
            handed: stage(handed),
            printed: stage(printed),
        }
    }
}
