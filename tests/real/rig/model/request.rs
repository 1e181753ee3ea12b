//! A request to the model, as the text that the model would read.

use std::time::Instant;

use itertools::Itertools;
use serde_json::Value;

#[derive(Clone)]
pub struct Request {
    /// The text after the model's own last message: prompts, tool results and hooks' context.
    pub new: String,
    /// The text of the whole conversation, without the model's own messages.
    pub all: String,
    pub body: Value,
    /// When the server had read all of it.
    #[allow(dead_code, reason = "the benchmark reads it")]
    pub arrived: Instant,
}

impl Request {
    pub(super) fn of(body: &[u8]) -> Request {
        let arrived = Instant::now();
        let body: Value = serde_json::from_slice(body).unwrap();
        let items = ["messages", "input", "contents"].iter().find_map(|key| body[key].as_array());
        let items = items.map(Vec::as_slice).unwrap_or_default();
        let first_new = items.iter().rposition(is_from_model).map_or(0, |last| last + 1);
        let new = items[first_new..].iter().flat_map(texts).join("\n");
        let all = items.iter().filter(|item| !is_from_model(item)).flat_map(texts).join("\n");
        Request { new, all, body, arrived }
    }

    /// Checks that the new text has `words`.
    #[track_caller]
    pub fn has(&self, words: &str) -> &Request {
        assert!(self.new.contains(words), "no {words:?} in the request:\n{}", self.new);
        self
    }

    /// Checks that the new text does not have `words`.
    #[track_caller]
    pub fn lacks(&self, words: &str) -> &Request {
        assert!(!self.new.contains(words), "{words:?} is in the request:\n{}", self.new);
        self
    }

    /// Checks that the whole conversation has `words` exactly once.
    #[track_caller]
    pub fn has_once(&self, words: &str) -> &Request {
        assert_eq!(self.all.matches(words).count(), 1, "{words:?} in:\n{}", self.all);
        self
    }

    /// The letters and digits after the last `label` in the new text, such as a thread's id.
    #[track_caller]
    pub fn word_after(&self, label: &str) -> String {
        let (_, rest) = self.has(label).new.rsplit_once(label).unwrap();
        rest.chars().take_while(char::is_ascii_alphanumeric).collect()
    }
}

fn is_from_model(item: &Value) -> bool {
    matches!(item["role"].as_str(), Some("assistant" | "model"))
        || matches!(item["type"].as_str(), Some("function_call" | "custom_tool_call"))
}

/// The fields in which the three APIs nest their text.
const TEXT_FIELDS: [&str; 8] = [
    "content",
    "encrypted_content",
    "error",
    "functionResponse",
    "output",
    "parts",
    "response",
    "text",
];

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        _ => TEXT_FIELDS.iter().filter_map(|field| value.get(field)).flat_map(texts).collect(),
    }
}
