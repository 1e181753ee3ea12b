//! What an approval card asks for, and how it ended.

use serde::{Deserialize, Serialize};

use crate::{MessageId, is_default};

/// A harness's permission prompt. The card's `text` says the same in Markdown.
///
/// All texts are the agent's, exactly as they would be run or written. A client must show every
/// part, and spell out the characters that are invisible or reorder text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Permission {
    /// One line of plain text, such as `main: Run npm test`. It may be cut.
    pub title: String,
    /// The harness's name for the tool.
    pub tool: String,
    /// All that would be approved, the main part first.
    pub parts: Vec<PermissionPart>,
    /// What each of the card's options does, in their order.
    pub effects: Vec<OptionEffect>,
    /// The folder in which the tool would run.
    pub folder: String,
    pub in_subagent: bool,
    /// False if the parts are only an excerpt. No option then allows it.
    pub is_whole: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum PermissionPart {
    /// A shell command.
    Command { text: String },
    /// A change to one file. Each line of `diff` begins with `+`, `-`, a space, `@` (a hunk's
    /// heading) or `\` (a remark on the line before).
    Diff { path: String, change: FileChange, diff: String },
    /// A plan, in Markdown.
    Plan { text: String },
    /// The agent's own account of the call, which nothing has checked.
    Description { text: String },
    /// Any other input of the tool. A value that is no string is in JSON.
    Field { name: String, text: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum FileChange {
    Create,
    Edit,
    /// The file's whole content is replaced.
    Overwrite,
    Delete,
}

/// What choosing one option of a permission card does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct OptionEffect {
    pub allows: bool,
    /// The rules and modes that it also grants until the conversation ends, each in plain text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grants: Vec<String>,
}

/// How an approval card ended. Of several for one card, the latest holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CardOutcome {
    pub card: MessageId,
    pub status: OutcomeStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum OutcomeStatus {
    /// An operator allowed it.
    Allowed,
    /// An operator denied it, or stopped the agent.
    Denied,
    /// It was answered at the terminal. An operator's answer, if there is one, came too late.
    Terminal,
    /// Nobody answered in time, and only the terminal can answer now.
    Expired,
    /// The prompt has gone, with its turn or its agent. An operator's answer had no effect.
    Gone,
}
