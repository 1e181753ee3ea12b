//! What a link says of itself on `listener` and `link`, and how it knows itself from a rival.

use jiff::Timestamp;
use mship_protocol::{HostId, Listener, ListenerState, RequestId, to_json};
use serde::{Deserialize, Serialize};

/// One run of one host's link. Of two that claim a workspace id, the lesser, so the older, keeps it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Claim {
    pub started: Timestamp,
    pub host_id: HostId,
}

/// The payload of `link`: a publish that its sender waits to get back.
#[derive(Serialize, Deserialize)]
pub struct Probe {
    pub claim: Claim,
    pub id: RequestId,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub padding: String,
}

/// The payload of `listener`, with who said it.
#[derive(Serialize, Deserialize)]
pub struct Presence {
    #[serde(flatten)]
    pub listener: Listener,
    #[serde(flatten)]
    pub claim: Claim,
}

impl Claim {
    pub fn probe(&self, id: &RequestId, padding: usize) -> Vec<u8> {
        to_json(&Probe { claim: self.clone(), id: id.clone(), padding: ".".repeat(padding) })
    }

    pub fn presence(&self, listener: Listener) -> Vec<u8> {
        to_json(&Presence { listener, claim: self.clone() })
    }

    pub fn offline(&self) -> Vec<u8> {
        self.presence(Listener {
            state: ListenerState::Offline,
            pid: None,
            since: Timestamp::now(),
        })
    }
}
