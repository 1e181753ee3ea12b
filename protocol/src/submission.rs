//! What an operator publishes to an inbox, and the receipt that comes back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};
use sha2::{Digest, Sha256};

use crate::{
    Answer, Attachment, ErrorCode, MessageId, Seq, ThreadId, WireError, is_default, limits, to_json,
};

/// An operator's message before it is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Submission {
    pub id: Option<MessageId>,
    /// None opens a thread.
    pub thread_id: Option<ThreadId>,
    pub subject: Option<String>,
    pub text: Option<String>,
    /// Each must have been uploaded whole.
    pub files: Option<Vec<Attachment>>,
    /// The last change that the sender had seen.
    pub after: Option<Seq>,
    /// The sender's previous message, which should be stored first.
    pub prev: Option<MessageId>,
    pub answer: Option<Answer>,
    /// The id or name of the agent that a new thread is for. With none, it goes to the lease.
    pub to: Option<String>,
    /// The text is not meant for any card, and closes none.
    pub no_answer: Option<bool>,
    /// Takes back the message with this id, unless it is stored already.
    pub withdraw: Option<bool>,
}

/// A payload that is not a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Malformed {
    /// The payload's id, if that much could be read.
    pub id: Option<MessageId>,
    pub cause: String,
    pub code: ErrorCode,
}

impl Malformed {
    pub fn new(id: Option<MessageId>, cause: impl Into<String>) -> Malformed {
        Malformed { id, cause: cause.into(), code: ErrorCode::Invalid }
    }

    /// For a payload of `bytes`, which is over the limit, on `inbox/<topic_id>`.
    pub fn too_large(topic_id: Option<&str>, bytes: usize) -> Malformed {
        let limit = limits::PACKET_BYTES;
        let cause = format!("the packet is too large: {bytes} bytes, and the limit is {limit}");
        Malformed { id: topic_id.and_then(|id| id.parse().ok()), cause, code: ErrorCode::TooLarge }
    }
}

const FIELDS: [&str; 11] = [
    "id",
    "thread_id",
    "subject",
    "text",
    "files",
    "after",
    "prev",
    "answer",
    "to",
    "no_answer",
    "withdraw",
];

/// Values stay raw at first, so that a message is still known for one, and by its id, when a value
/// cannot be read: JavaScript writes half of a surrogate pair where it has cut an emoji in two.
type Fields<'a> = BTreeMap<&'static str, &'a RawValue>;

impl Submission {
    /// Reads a payload from `inbox`, or from `inbox/<topic_id>`.
    pub fn parse(payload: &[u8], topic_id: Option<&str>) -> Result<Submission, Malformed> {
        if payload.len() > limits::PACKET_BYTES {
            return Err(Malformed::too_large(topic_id, payload.len()));
        }
        let id = topic_id
            .map(str::parse::<MessageId>)
            .transpose()
            .map_err(|error| Malformed::new(None, format!("topic: {error}")))?;
        let malformed = |cause: String| Malformed::new(id.clone(), cause);

        let text = str::from_utf8(payload)
            .map_err(|error| malformed(format!("the payload is not UTF-8: {error}")))?
            .trim_start_matches('\u{feff}');
        let Some(fields) = message_fields(text) else {
            return Ok(Submission {
                id,
                text: Some(normalize_text(text)),
                ..Submission::default()
            });
        };

        let named = fields.get("id").and_then(|id| serde_json::from_str(id.get()).ok());
        let submission = Submission::from_fields(fields)
            .map_err(|cause| Malformed::new(named.or(id.clone()), cause))?;
        match (&submission.id, &id) {
            (Some(inner), Some(outer)) if inner != outer => {
                Err(malformed(format!("id: '{inner}' is not the id in the topic")))
            }
            _ => Ok(Submission { id: submission.id.or(id), ..submission }),
        }
    }

    /// Forms and flow editors send a blank field as `""` or `null`.
    fn from_fields(fields: Fields) -> Result<Submission, String> {
        let mut values = Map::new();
        for (field, raw) in fields.into_iter().filter(|(_, raw)| raw.get() != r#""""#) {
            let value = raw.get().parse().map_err(|error| format!("{field}: {error}"))?;
            values.insert(field.to_owned(), value);
        }
        serde_path_to_error::deserialize(Value::Object(values)).map_err(|error| error.to_string())
    }

    /// Tells a resend from another message under the same id. `after` and `prev` are left out:
    /// they describe the sender's view, which may have moved on.
    pub fn fingerprint(&self) -> String {
        let answer = self.answer.as_ref().map(|it| (&it.card, &it.options, it.dismiss));
        let mut content = to_json(&(&self.thread_id, &self.subject, &self.text, answer));
        content.extend(self.to.iter().flat_map(|to| to.bytes()));
        if let Some(files) = self.files.as_ref().filter(|files| !files.is_empty()) {
            content.extend(to_json(files));
        }
        data_encoding::BASE64URL_NOPAD.encode(&Sha256::digest(content)[..16])
    }
}

/// The fields of `text` if it is a JSON object with `text`, `answer` or files, or a withdrawal.
///
/// Forms and flow editors spell keys their own way (`threadId`, `Text`). Dropping such a key would
/// put the message into the wrong thread.
fn message_fields(text: &str) -> Option<Fields<'_>> {
    let letters = |key: &str| key.replace(['_', '-', ' '], "").to_lowercase();
    let mut fields = Fields::new();
    for (key, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok()? {
        let exact = FIELDS.iter().find(|field| **field == key);
        let Some(field) = exact.or_else(|| FIELDS.iter().find(|it| letters(it) == letters(&key)))
        else {
            continue;
        };
        if exact.is_some() || !fields.contains_key(*field) {
            fields.insert(*field, value);
        }
    }
    let withdraws = fields.get("withdraw").is_some_and(|value| value.get() == "true");
    // Other JSON, such as a build's result, can have a list of `files` too.
    let is_attachments = |value: &&RawValue| {
        serde_json::from_str::<Vec<Attachment>>(value.get()).is_ok_and(|files| !files.is_empty())
    };
    let has_content = fields.contains_key("text")
        || fields.contains_key("answer")
        || fields.get("files").is_some_and(is_attachments);
    (has_content || withdraws).then_some(fields)
}

/// Bare text without what an editor or a pipe adds: carriage returns at the ends of lines, and
/// blank lines around it.
pub fn normalize_text(text: &str) -> String {
    let lines: Vec<_> = text.trim_end().lines().skip_while(|line| line.trim().is_empty()).collect();
    lines.join("\n")
}

#[derive(Debug, thiserror::Error)]
pub enum BadText {
    #[error("the text is empty")]
    Empty,
    #[error("the text is too large: the limit is {} KiB as JSON", limits::TEXT_BYTES / 1024)]
    TooLarge,
}

/// Checks the text of a message from either side.
pub fn check_text(text: &str) -> Result<(), BadText> {
    // JSON takes at most six bytes for one, so short texts need no measuring.
    let may_be_too_large = text.len() > limits::TEXT_BYTES / 6;
    if may_be_too_large && to_json(text).len() - "\"\"".len() > limits::TEXT_BYTES {
        Err(BadText::TooLarge)
    } else if text.trim().is_empty() {
        Err(BadText::Empty)
    } else {
        Ok(())
    }
}

/// The same for a message that has this many `files`, with which its text may be empty.
pub fn check_text_or_files(text: &str, files: usize) -> Result<(), BadText> {
    match check_text(text) {
        Err(BadText::Empty) if files > 0 => Ok(()),
        checked => checked,
    }
}

/// The payload of `receipt`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Receipt {
    /// None if a rejected message had no usable id.
    pub id: Option<MessageId>,
    #[serde(flatten)]
    pub status: ReceiptStatus,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum ReceiptStatus {
    /// The message is on disk.
    Stored { thread_id: ThreadId, seq: Seq },
    Rejected {
        #[serde(flatten)]
        error: WireError,
        /// The fault is the host's, such as a full disk: the same message may succeed later.
        #[serde(default, skip_serializing_if = "is_default")]
        retry: bool,
    },
}

#[cfg(test)]
mod tests;
