//! Home Assistant's MQTT discovery: each workspace is a device. No I/O, so any link can send it.

use mship_protocol::{Channel, WorkspaceId, requests::presence::PresenceMode, to_json};
use serde_json::{Map, Value, json};

/// Where Home Assistant says that it has started, and so needs discovery again.
pub const STATUS: &str = "homeassistant/status";

/// What it says there.
pub const BIRTH: &[u8] = b"online";

const PREFIX: &str = "homeassistant/device/mship/";
const SUFFIX: &str = "/config";

/// The fields of `state` that become sensors, with their names and icons.
const COUNTS: [(&str, &str, &str); 7] = [
    ("awaiting_reply", "Awaiting reply", "mdi:email-arrow-right"),
    ("needs_you", "Open requests", "mdi:hand-wave"),
    ("needs_decision", "Open decisions", "mdi:help-circle"),
    ("unseen", "Unseen", "mdi:email-alert"),
    ("threads", "Threads", "mdi:forum"),
    ("working", "Working agents", "mdi:robot"),
    ("blocked", "Blocked agents", "mdi:robot-confused"),
];

/// Which broker Home Assistant is connected to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BrokerKind {
    Embedded,
    /// Its publishes are unsealed there, so it may not set presence.
    External,
}

/// Where [`config`] is retained. An empty payload there removes the device.
pub fn topic(workspace: &WorkspaceId) -> String {
    format!("{PREFIX}{workspace}{SUFFIX}")
}

/// The inverse of [`topic`].
pub fn workspace_of(topic: &str) -> Option<WorkspaceId> {
    topic.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?.parse().ok()
}

/// The device and its entities. It names topics, and holds no text and no counts.
pub fn config(workspace: &WorkspaceId, broker: BrokerKind) -> Vec<u8> {
    let (state, listener) = (Channel::State.of(workspace), Channel::Listener.of(workspace));
    let counts = COUNTS.map(|(field, name, icon)| {
        let sensor = json!({
            "platform": "sensor", "name": name, "icon": icon, "state_class": "measurement",
            "state_topic": state, "value_template": format!("{{{{ value_json.{field} }}}}"),
        });
        (field, sensor)
    });
    let attention = json!({
        "platform": "binary_sensor", "name": "Needs you", "icon": "mdi:bell-ring",
        "state_topic": state,
        "value_template": "{{ 'ON' if value_json.needs_you or value_json.needs_decision else 'OFF' }}",
    });
    let agent = json!({
        "platform": "sensor", "name": "Listener", "icon": "mdi:robot", "device_class": "enum",
        "options": ["listening", "working", "free", "offline"],
        "state_topic": listener, "value_template": "{{ value_json.state }}",
    });
    // Wrapped, so that text which looks like a message is still only text.
    let inbox = json!({
        "platform": "notify", "name": "Inbox", "command_topic": Channel::Inbox(None).of(workspace),
        "command_template": "{{ {'text': value} | to_json }}",
    });
    let presence = json!({
        "platform": "select", "name": "Presence", "icon": "mdi:account-clock",
        "options": [PresenceMode::Auto, PresenceMode::Away, PresenceMode::Here],
        "state_topic": Channel::Presence.of(workspace), "value_template": "{{ value_json.mode }}",
        "command_topic": Channel::Request("home-assistant").of(workspace),
        "command_template": r#"{"id": "select", "op": "presence", "args": {"mode": "{{ value }}"}}"#,
    });

    let device = format!("mship_{workspace}");
    let entities = [("attention", attention), ("listener", agent), ("inbox", inbox)];
    let presence = (broker == BrokerKind::Embedded).then_some(("presence", presence));
    let components = counts.into_iter().chain(entities).chain(presence).map(|(key, mut entity)| {
        entity["unique_id"] = format!("{device}_{key}").into();
        (key.to_owned(), entity)
    });
    to_json(&json!({
        "device": {"identifiers": [device], "name": format!("mship {workspace}"), "model": "Workspace"},
        "origin": {"name": "mship", "sw_version": env!("CARGO_PKG_VERSION")},
        "qos": 1,
        "components": components.collect::<Map<String, Value>>(),
    }))
}
