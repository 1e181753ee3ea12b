//! What travels between operator, host and agent. No I/O.
//!
//! An operator publishes a [`Submission`] to a workspace's inbox, and gets a [`Receipt`]. Stored,
//! it is a [`Message`] in a [`Thread`], and clients follow each [`Change`]. Everything else is a
//! request. Two tables define the protocol: [`Channel::spec`] has the topics, and [`requests`] has
//! the requests. [`seal`] encrypts both for an external broker.
//!
//! `docs/protocol.md` describes the same things for clients in other languages.

mod agent;
mod approval;
mod attachment;
pub mod base64;
mod cursor;
mod delivery;
mod device;
mod error;
mod id;
pub mod limits;
pub mod markdown;
mod message;
pub mod requests;
pub mod seal;
mod submission;
mod thread;
mod topic;
#[cfg(test)]
mod typescript;
mod workspace;

pub use agent::*;
pub use approval::*;
pub use attachment::{Attachment, BadAttachment, headline};
pub use cursor::{BadCursor, Cursor, Since};
pub use delivery::{Delivery, Shown};
pub use device::{Device, DeviceRole, Secret, SecretHash};
pub use error::{ErrorCode, WireError};
pub use id::*;
pub use message::{Answer, BadDecision, Decision, Kind, Message, Reply, Report, Role};
pub use requests::{Call, Request, Response, VERSION, split_body};
pub use submission::*;
pub use thread::{Card, Change, Thread, abridge, fit_text, preview};
pub use topic::{Channel, ChannelSpec, External, Readers, Topic};
pub use workspace::{AgentCounts, Counts, Listener, ListenerState, State};

/// Serialises a wire type.
pub fn to_json<T: serde::Serialize + ?Sized>(value: &T) -> Vec<u8> {
    serde_json::to_vec(value).expect("wire types have only string keys")
}

/// Serialises a wire type, to be embedded in another.
pub fn to_raw_json<T: serde::Serialize>(value: &T) -> Box<serde_json::value::RawValue> {
    serde_json::value::to_raw_value(value).expect("wire types have only string keys")
}

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
