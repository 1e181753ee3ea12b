//! The tool calls that an agent and its subagents are running. They are never stored.

use mship_protocol::{Activity, requests::hooks::ToolCall};

/// How many are remembered. A call that was refused need not report its end.
const CALLS: usize = 32;

/// Oldest first.
#[derive(Default)]
pub struct RunningCalls(Vec<RunningCall>);

struct RunningCall {
    call: ToolCall,
    in_subagent: bool,
    activity: Activity,
}

impl RunningCalls {
    pub fn start(&mut self, call: ToolCall, in_subagent: bool, activity: Activity) {
        self.end(&[call]);
        if self.0.len() == CALLS {
            self.0.remove(0);
        }
        self.0.push(RunningCall { call, in_subagent, activity });
    }

    pub fn end(&mut self, calls: &[ToolCall]) {
        self.0.retain(|it| !calls.contains(&it.call));
    }

    /// Ends all but those of subagents.
    pub fn end_own(&mut self) {
        self.0.retain(|it| it.in_subagent);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn newest(&self) -> Option<&Activity> {
        self.0.last().map(|it| &it.activity)
    }
}
