//! A prompt of the harness, as cards for the operator.

use mship_protocol::requests::hooks::{ApprovalCard, Choice};
use serde_json::Value;

use crate::output;

pub struct Dialog<'a> {
    pub subject: String,
    pub cards: Vec<ApprovalCard>,
    pub output: Box<ToOutput<'a>>,
}

/// Turns the operator's choice on each card into the hook's output.
type ToOutput<'a> = dyn FnOnce(&[Choice]) -> Option<Value> + 'a;

/// A Markdown code block that shows all of `text`, and that nothing in `text` can close.
pub fn fence(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat((longest + 1).max(3));
    format!("{fence}\n{}\n{fence}", output::escape(text))
}
