//! Names and numbers, each with a type of its own. Every name is safe in a topic and a shell.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Attachment, to_json};

/// A name that breaks its type's rule.
#[derive(Debug, thiserror::Error)]
#[error("{what} must be {rule}")]
pub struct BadId {
    what: &'static str,
    rule: &'static str,
}

struct Rule {
    text: &'static str,
    allows: fn(position: usize, byte: u8) -> bool,
}

const TOKEN: Rule = Rule {
    text: "1 to 64 of A-Z, a-z, 0-9, '_' and '-', the first a letter or digit",
    allows: |at, byte| byte.is_ascii_alphanumeric() || (at > 0 && matches!(byte, b'_' | b'-')),
};

const SLUG: Rule = Rule {
    text: "1 to 64 of a-z, 0-9 and '-'",
    allows: |_, byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'),
};

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $what:literal, $rule:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        #[cfg_attr(test, derive(ts_rs::TS))]
        pub struct $name(Arc<str>);

        impl $name {
            /// A fresh name of 80 random bits.
            pub fn random() -> Self {
                Self(random_text::<10>().into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                let valid = (1..=64).contains(&text.len())
                    && text.bytes().enumerate().all(|(at, byte)| ($rule.allows)(at, byte));
                valid.then(|| Self(text.into())).ok_or(BadId { what: $what, rule: $rule.text })
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadId;

            fn try_from(text: String) -> Result<Self, BadId> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name!(
    /// Names a workspace in topics and in the store.
    WorkspaceId, "a workspace id", SLUG
);
name!(
    /// Names a message, for ever, within its workspace.
    MessageId, "a message id", TOKEN
);
name!(
    /// Names a thread. It is the id of the thread's opening message.
    ThreadId, "a thread id", TOKEN
);
name!(
    /// Names a file within its workspace. The sender chooses it.
    FileId, "a file id", TOKEN
);
name!(
    /// Names a file on disk: in the host's folder, and among an agent's copies.
    FileKey, "a file key", SLUG
);
name!(
    /// Pairs a response with its request.
    RequestId, "a request id", TOKEN
);
name!(
    /// Names a device, and is its MQTT user name.
    DeviceName, "a device name", TOKEN
);
name!(
    /// Names an agent on its host.
    AgentId, "an agent id", TOKEN
);
name!(
    /// Tells one host's store from another's.
    HostId, "a host id", TOKEN
);
name!(
    /// Tells one series of sequence numbers from another, as after a store was replaced.
    Epoch, "an epoch", TOKEN
);
name!(
    /// One opening of the store by one process. A store that was rolled back lacks the later ones.
    RunId, "a run", TOKEN
);
name!(
    /// Changes when a host's store goes back in time, and so has forgotten which messages it had.
    Generation, "a generation", TOKEN
);

impl AgentId {
    /// The id of a harness's conversation.
    pub fn of_session(harness: &str, session: &str) -> AgentId {
        let name: String = harness.chars().filter(char::is_ascii_alphanumeric).take(16).collect();
        let digest = data_encoding::BASE32_DNSSEC.encode(&Sha256::digest(session));
        AgentId(format!("{name}-{}", &digest[..12]).trim_start_matches('-').into())
    }

    /// The id of an agent that is known only by its process.
    pub fn of_process(pid: u32, started: u64) -> AgentId {
        AgentId(format!("pid-{pid}-{started}").into())
    }
}

impl FileKey {
    /// An id alone would not do: some file systems ignore letter case.
    pub fn of(workspace: &WorkspaceId, file: &Attachment) -> FileKey {
        let Attachment { id, name, media_type, size } = file;
        let digest = Sha256::digest(to_json(&(workspace, id, name, media_type, size)));
        FileKey(data_encoding::BASE32_DNSSEC.encode(&digest[..10]).into())
    }
}

impl MessageId {
    /// A fresh id that sorts beside this one, and has 60 random bits of its own.
    #[must_use]
    pub fn sibling(&self) -> MessageId {
        let stem = self.0.chars().take(4);
        MessageId(stem.chain(random_text::<10>().chars().take(12)).collect::<String>().into())
    }
}

impl From<MessageId> for ThreadId {
    fn from(opening: MessageId) -> Self {
        Self(opening.0)
    }
}

impl From<ThreadId> for MessageId {
    fn from(thread: ThreadId) -> Self {
        Self(thread.0)
    }
}

/// A message written by a request takes its id, so that a repeated request writes it once.
impl From<RequestId> for MessageId {
    fn from(request: RequestId) -> Self {
        Self(request.0)
    }
}

/// `BYTES` random bytes in lower-case base 32.
pub(crate) fn random_text<const BYTES: usize>() -> String {
    data_encoding::BASE32_DNSSEC.encode(&random_bytes::<BYTES>())
}

pub fn random_bytes<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// The place of a change in its workspace's history. The first change is 1; 0 is before it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Seq(pub u64);

impl Seq {
    /// After every change.
    pub const MAX: Seq = Seq(u64::MAX);

    #[must_use]
    pub fn next(self) -> Seq {
        Seq(self.0.saturating_add(1))
    }
}

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
