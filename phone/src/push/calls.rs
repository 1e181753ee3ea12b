//! The requests that concern push.

use jiff::Timestamp;
use mship_protocol::{DeviceName, Seq, call};
use serde::{Deserialize, Serialize};

use super::webpush::Subscription;

#[derive(Serialize, Deserialize)]
pub(super) struct PushKey {}
call!(PushKey, "push_key" -> PublicKey);

#[derive(Serialize, Deserialize)]
pub(super) struct PublicKey {
    pub key: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Subscribe(pub Subscription);
call!(Subscribe, "push_subscribe" -> ());

#[derive(Serialize, Deserialize)]
pub(super) struct Unsubscribe {}
call!(Unsubscribe, "push_unsubscribe" -> ());

#[derive(Serialize, Deserialize)]
pub(super) struct Test {}
call!(Test, "push_test" -> ());

/// Says whether the app is in view, and with `seq`, that it has shown that message.
#[derive(Serialize, Deserialize)]
pub(super) struct Viewing {
    pub visible: bool,
    pub seq: Option<Seq>,
}
call!(Viewing, "viewing" -> ());

/// Asks the running `serve` how each route last fared. Only commands on the host may.
#[derive(Serialize, Deserialize)]
pub struct PushStatus {}
call!(PushStatus, "push_status" -> Vec<RouteStatus>);

#[derive(Debug, Serialize, Deserialize)]
pub struct RouteStatus {
    /// The device that gets Web Push by this route, or none for ntfy.
    pub device: Option<DeviceName>,
    /// False once the push service has ended the subscription.
    pub active: bool,
    pub last: Option<Attempt>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub at: Timestamp,
    pub outcome: Outcome,
    /// The service's status and reason, or why there was no answer. It is outside text.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The service took the push, which says nothing of the phone.
    Accepted,
    /// It will be tried again.
    Delayed,
    /// It was given up, since trying again would not help.
    Refused,
    /// The subscription has ended.
    Gone,
}
