//! A prompt of the harness, as cards for the operator.

use mship_protocol::{
    markdown,
    requests::hooks::{ApprovalCard, Choice},
};
use serde_json::Value;

use crate::output;

pub struct Dialog<'a> {
    pub cards: Vec<ApprovalCard>,
    pub output: Box<ToOutput<'a>>,
}

/// Turns the operator's choice on each card into the hook's output.
type ToOutput<'a> = dyn FnOnce(&[Choice]) -> Option<Value> + 'a;

/// One option of a permission prompt.
pub struct PromptOption {
    pub label: &'static str,
    pub action: Action,
}

pub enum Action {
    /// The hook prints `output`, which also `grants` these for the rest of the conversation.
    Allow { output: Value, grants: Vec<String> },
    /// The model reads `message`, and the operator's reason.
    Deny { message: &'static str },
}

pub const DENIED: &str = "The operator denied this.";

impl PromptOption {
    pub const DENY: PromptOption =
        PromptOption { label: "Deny", action: Action::Deny { message: DENIED } };

    pub fn allow(output: Value) -> PromptOption {
        PromptOption { label: "Allow", action: Action::Allow { output, grants: Vec::new() } }
    }

    pub fn allow_for_conversation(output: Value, grants: Vec<String>) -> PromptOption {
        let action = Action::Allow { output, grants };
        PromptOption { label: "Allow for this conversation", action }
    }
}

/// A Markdown code block that shows all of `text`, and that nothing in `text` can close.
pub fn fence(text: &str) -> String {
    markdown::code_block("", &output::escape(text))
}
