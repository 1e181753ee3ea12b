//! The payloads of `listener` and `link`, by which a host tells itself from another with the same
//! workspace id.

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
}

/// The payload of `listener`, with its sender.
#[derive(Serialize, Deserialize)]
pub struct Presence {
    #[serde(flatten)]
    pub listener: Listener,
    #[serde(flatten)]
    pub claim: Claim,
}

impl Claim {
    pub fn probe(&self) -> Vec<u8> {
        to_json(&Probe { claim: self.clone(), id: RequestId::random() })
    }

    pub fn presence(&self, listener: Listener) -> Vec<u8> {
        to_json(&Presence { listener, claim: self.clone() })
    }

    pub fn offline(&self, since: Timestamp) -> Vec<u8> {
        self.presence(Listener { state: ListenerState::Offline, pid: None, since })
    }
}
