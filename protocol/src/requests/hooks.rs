//! The requests of an agent's hooks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::agent::InboxPage;
use crate::{Decision, MessageId, Permission, RequestId};

/// What has happened in the harness. The response says what the hook must do about it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookEvent {
    /// The conversation has begun, or was resumed or compacted.
    Start,
    /// A prompt is going to the model. `turn` is the harness's id of the turn, if it has any.
    Prompt { source: PromptSource, turn: Option<String> },
    /// A tool is about to run. `detail` is the beginning of its command, or its file.
    ToolStart { call: ToolCall, tool: String, detail: Option<String>, in_subagent: bool },
    /// Tool calls have ended. `takes_mail` if the hook's output reaches the agent's own model.
    /// Unless they `have_run` for certain, some may have been denied.
    ToolEnd { calls: Vec<ToolCall>, have_run: bool, takes_mail: bool, in_subagent: bool },
    /// The terminal shows a prompt that waits for a person.
    Blocked { text: String, in_subagent: bool },
    /// The model has ended its turn with `text`. `tasks` are the background tasks that still run,
    /// and `schedules` the beginnings of the prompts that the harness will submit by itself.
    TurnEnd { text: String, tasks: Vec<String>, schedules: Vec<String> },
    /// The same, from a hook that knows nothing of the turn.
    Drain { is_continuation: bool },
    /// The turn has ended on an error.
    Failed { error: String },
    /// The same, found out without a hook. It counts only while that `turn` seems to be running.
    FoundFailed { turn: String, error: String },
    /// No turn is running, as after an interruption.
    Idle,
    /// The same, from a hook that runs late. A turn that began after this time still runs.
    IdleSince(Timestamp),
    /// The harness has been at work, and shown no prompt, since then.
    BusySince(Timestamp),
    /// The conversation is over. If it `is_cleared`, another is about to take its place.
    End { is_cleared: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PromptSource {
    /// A person typed it. This is its beginning.
    Typed(String),
    /// Our idle hook.
    Ring,
    /// The end of the background task with this id.
    Task(String),
    /// A schedule, another agent, or anything else that is no person.
    Other,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Directive {
    Nothing,
    /// Say that so many threads have unanswered mail.
    Announce(usize),
    /// Hand over the new mail, of which this is the first page, and then send `mark_shown`.
    HandOver(InboxPage),
    /// The same for all unanswered mail.
    Remind(InboxPage),
    /// Keep the prompt from the model: the mail that it rang for has been shown meanwhile.
    CancelRing {
        is_mid_turn: bool,
    },
    /// The operator has stopped the agent: refuse the tool or the prompt, and end the turn.
    Stop,
}

/// Asks whether to ring, and for the lease. An idle hook asks again on each `wake`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listen {
    pub waiter: RequestId,
    pub is_first: bool,
    /// It does not ring during a turn.
    pub only_when_idle: bool,
    /// A turn is beginning, of which the bridge may not know yet.
    pub is_turn_beginning: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Listened {
    pub action: ListenAction,
    /// The PID and start time of the idle hook that this one succeeds, and has to end.
    pub older_hook: Option<(u32, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ListenAction {
    Wait,
    Ring,
    /// The operator has stopped the agent in this turn. End the turn, if the harness has a way.
    Interrupt {
        turn: Option<String>,
    },
    /// The agent has ended, or has a newer idle hook.
    Exit,
}

/// Puts the cards of a prompt in the agent's own thread. Only the asking hook can read their
/// answers, and they close when it or its agent ends.
#[derive(Debug, Serialize, Deserialize)]
pub struct OpenApproval {
    pub cards: Vec<ApprovalCard>,
    pub call: ToolCall,
    pub in_subagent: bool,
    /// The terminal shows the prompt only after the hook has returned.
    pub delays_prompt: bool,
    /// The harness sends a notification of its own if the prompt stays unanswered.
    pub has_notice: bool,
}

/// The bridge puts the agent's name before the text and the title.
#[derive(Debug, Serialize, Deserialize)]
pub struct ApprovalCard {
    /// Its first line says what the prompt is about.
    pub text: String,
    pub decision: Decision,
    pub permission: Option<Permission>,
}

/// A hash of a tool's name, input and caller. Harnesses give a permission prompt no id, so this is
/// how the tool's result finds the prompt again. It can withdraw a card, but never answer one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall(pub u64);

/// Asks how an approval stands. A hook asks again on each `wake`.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReadApproval {
    pub approval: MessageId,
    /// Closes the cards, so that no answer is taken that nobody will read.
    pub give_up: Option<GiveUp>,
}

/// Why a hook stops waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GiveUp {
    /// Its time is up. An answer that has just come still counts.
    TimedOut,
    /// The harness has cancelled the hook.
    Cancelled,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// `is_away` if presence is set to `away`.
    Waiting { approval: MessageId, is_away: bool },
    /// One choice for each card, in order.
    Answered(Vec<Choice>),
    /// The operator has stopped the agent: deny the prompt, and end the turn.
    Stopped,
    /// There is no card, or no longer one. The terminal decides.
    Undecided,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Choice {
    pub options: Vec<usize>,
    pub comment: String,
}
