//! The requests that concern push, and what a Web Push carries.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{
    AgentId, DeviceName, HostId, Kind, MessageId, Report, RequestId, Seq, ThreadId, WorkspaceId,
    is_default,
};

/// The payload of a Web Push. Its texts are plain, not Markdown.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct MessagePush {
    pub host_id: HostId,
    pub title: String,
    pub body: String,
    pub workspace: WorkspaceId,
    /// The message that it is about. Of several reports, that is the last.
    pub thread_id: ThreadId,
    pub id: MessageId,
    pub seq: Seq,
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub report: Option<Report>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<AgentId>,
    /// Empty unless the notification shows all that they would answer.
    pub actions: Vec<PushAction>,
}

/// A notification's button, and the options of the answer that it sends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PushAction {
    pub label: String,
    pub options: Vec<usize>,
}

/// Asks for the key that a browser needs in order to subscribe.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PushKey {}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct VapidKey {
    pub key: String,
}

/// Sets the device's Web Push subscription, in the form of a browser's `PushSubscription.toJSON()`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Subscription {
    #[cfg_attr(test, ts(type = "string"))]
    pub endpoint: Url,
    pub keys: SubscriptionKeys,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SubscriptionKeys {
    pub p256dh: String,
    pub auth: String,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PushUnsubscribe {}

/// Queues a test notification for the device.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct PushTest {
    /// Waits up to 10 seconds for the push service, and returns what it answered.
    pub wait: Option<bool>,
}

/// Says that the device has shown the test notification whose payload had this `test`.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PushShown {
    pub test: RequestId,
}

/// Sends a test notification to a device, or with none to ntfy, and waits for what becomes of it.
#[derive(Serialize, Deserialize)]
pub struct TestRoute {
    pub device: Option<DeviceName>,
}

#[derive(Serialize, Deserialize)]
pub struct RouteTest {
    /// None if the push service did not answer in time.
    pub attempt: Option<Attempt>,
    /// Whether the device said that it had shown the notification. ntfy never does.
    pub is_shown: bool,
}

/// Says whether the app is in view, and with `seq`, that it has shown that message.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Viewing {
    pub visible: bool,
    pub seq: Option<Seq>,
}

/// Asks the running `serve` for each route's latest attempt.
#[derive(Serialize, Deserialize)]
pub struct PushStatus {}

#[derive(Debug, Serialize, Deserialize)]
pub struct RouteStatus {
    /// The device that gets Web Push by this route, or none for ntfy.
    pub device: Option<DeviceName>,
    /// False once the push service has ended the subscription.
    pub active: bool,
    pub last: Option<Attempt>,
}

/// How one push went.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Attempt {
    #[cfg_attr(test, ts(type = "string"))]
    pub at: Timestamp,
    pub outcome: PushOutcome,
    /// The service's status and reason, or why there was no answer. It is outside text.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum PushOutcome {
    /// The service took the push, which says nothing of the phone.
    Accepted,
    /// It will be tried again.
    Delayed,
    /// It was given up, since trying again would not help.
    Refused,
    /// The subscription has ended.
    Gone,
}
