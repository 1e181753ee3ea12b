//! Whether the operator is at the desk, where pushes wait.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Asks about presence, which concerns the whole host, and with `mode` sets it first.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Presence {
    pub mode: Option<PresenceMode>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum PresenceMode {
    /// At the desk for a while after each typed prompt.
    #[default]
    Auto,
    Away,
    /// At the desk for an hour.
    Here,
}

impl FromStr for PresenceMode {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(&text.to_lowercase()))
    }
}

impl fmt::Display for PresenceMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PresenceStatus {
    pub mode: PresenceMode,
    pub at_desk: bool,
    /// When the operator will count as away, unless they type again.
    #[cfg_attr(test, ts(type = "string | null"))]
    pub until: Option<Timestamp>,
    /// How many pushes are waiting.
    pub held: usize,
    pub last_held: Option<HeldPush>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HeldPush {
    #[cfg_attr(test, ts(type = "string"))]
    pub at: Timestamp,
    pub reason: HoldReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum HoldReason {
    /// A prompt had been typed lately.
    Typing,
    /// Presence was set to `here`.
    Here,
}
