//! What an agent's hooks ask for besides mail. Only commands on the host may make these requests.

use serde::{Deserialize, Serialize};

use crate::{Decision, ThreadId};

/// Opens a thread of approval cards for the asking hook, which alone can read their answers. The
/// cards are withdrawn when the hook or its agent ends. Returns none if no device could answer.
#[derive(Debug, Serialize, Deserialize)]
pub struct OpenApproval {
    pub subject: String,
    pub cards: Vec<ApprovalCard>,
    pub call: ToolCall,
    pub in_subagent: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ApprovalCard {
    pub text: String,
    pub decision: Decision,
}

/// A hash of a tool's name, input and caller. Harnesses give a permission prompt no id, so this is
/// how the tool's result finds the prompt again. It can withdraw a card, but never answer one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall(pub u64);

/// Asks how an approval stands. A hook asks again on each `wake`.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReadApproval {
    pub thread: ThreadId,
    /// Withdraws it unless it is answered, so that no answer is taken that nobody will read.
    pub give_up: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Waiting,
    /// One choice for each card, in order.
    Answered(Vec<Choice>),
    /// A card was dismissed, withdrawn or deleted.
    Undecided,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Choice {
    pub options: Vec<usize>,
    pub comment: String,
}

/// Withdraws approvals of the calling agent whose prompts have left the terminal.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withdraw {
    /// Those of tool calls that have a result.
    Calls(Vec<ToolCall>),
    /// All but those of subagents, which can outlive a turn.
    Turn,
}

/// Tells the operator, once, in the thread of the newest unanswered mail, why no answer comes.
/// The mail stays unanswered.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReportStall {
    pub text: String,
}
