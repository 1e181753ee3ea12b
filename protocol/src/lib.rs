//! What travels between operator, bridge and agent: topics, wire types, limits and sealing. No I/O.
//!
//! `docs/protocol.md` describes the same things for clients in other languages.

pub mod calls;
mod cursor;
mod device;
mod id;
pub mod limits;
mod message;
mod request;
pub mod seal;
mod submission;
mod thread;
mod topic;
mod workspace;

pub use cursor::{BadCursor, Cursor, Since};
pub use device::{Device, DeviceRole, Secret, SecretHash};
pub use id::{BadId, DeviceName, Epoch, HostId, MessageId, RequestId, Seq, ThreadId, WorkspaceId};
pub use message::{Answer, BadDecision, Decision, Kind, Message, Reply, Role};
pub use request::{Call, Request, Response};
pub use submission::{BadText, Malformed, Receipt, Submission, Verdict, check_text, tidy};
pub use thread::{Card, Change, Thread, preview};
pub use topic::{Channel, Topic};
pub use workspace::{Counts, Listener, ListenerState, State};

/// Serialises a wire type.
pub fn to_json<T: serde::Serialize + ?Sized>(value: &T) -> Vec<u8> {
    serde_json::to_vec(value).expect("wire types have only string keys")
}

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
