//! The steps of a script. Each answers one request.

use serde_json::Value;
use tokio::sync::oneshot;

use super::Request;

pub enum Step {
    Answer(Answer),
    Fail(u16),
    Computed(Box<dyn FnOnce(&Request) -> Step + Send>),
    Held(oneshot::Receiver<()>, Box<Step>),
}

pub enum Answer {
    Text(String),
    Shell(String),
    Tool { name: String, input: Value },
    Mcp { tool: String, input: Value },
}

/// Answers in plain text, which ends the turn.
pub fn say(text: impl Into<String>) -> Step {
    Step::Answer(Answer::Text(text.into()))
}

/// Runs a command with the harness's shell tool.
pub fn shell(command: impl Into<String>) -> Step {
    Step::Answer(Answer::Shell(command.into()))
}

/// Calls one of the harness's own tools. In Codex, `name` may be `NAMESPACE.TOOL`, and the input of
/// `exec` is a string of JavaScript.
pub fn call(name: &str, input: Value) -> Step {
    Step::Answer(Answer::Tool { name: name.to_owned(), input })
}

/// Calls a tool of the MCP server called `mship`.
pub fn mcp(tool: &str, input: Value) -> Step {
    Step::Answer(Answer::Mcp { tool: tool.to_owned(), input })
}

/// Fails with an HTTP status, and 429 says to retry in an hour.
/// Claude Code gives up at once on 402, and Codex on 400.
pub fn fail(status: u16) -> Step {
    Step::Fail(status)
}

/// Makes the step from the request that it answers.
pub fn computed(make: impl FnOnce(&Request) -> Step + Send + 'static) -> Step {
    Step::Computed(Box::new(make))
}

/// Holds `step` back until the test releases it. Its request can be seen meanwhile.
pub fn held(step: Step) -> (Step, Hold) {
    let (release, released) = oneshot::channel();
    (Step::Held(released, Box::new(step)), Hold(release))
}

/// Releases a held step, also when dropped.
pub struct Hold(oneshot::Sender<()>);

impl Hold {
    pub fn release(self) {
        self.0.send(()).ok();
    }
}

impl Step {
    /// Returns the answer, or the status to fail with.
    pub(super) async fn resolve(mut self, request: &Request) -> Result<Answer, u16> {
        loop {
            self = match self {
                Step::Answer(answer) => return Ok(answer),
                Step::Fail(status) => return Err(status),
                Step::Computed(make) => make(request),
                Step::Held(released, step) => {
                    released.await.ok();
                    *step
                }
            }
        }
    }
}
