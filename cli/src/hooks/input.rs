//! What a harness writes to a hook's standard input.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufReader, IsTerminal},
    path::PathBuf,
};

use anyhow::{Context, Result};
use mship_protocol::calls::hooks::ToolCall;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

/// The fields that any harness has and any hook needs. Free text stays raw until it is needed:
/// JavaScript can write half of a surrogate pair, and that must not cost the agent its mail.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Input {
    pub hook_event_name: Option<String>,
    pub cwd: Option<PathBuf>,
    /// Only inside a subagent.
    pub agent_id: Option<String>,
    stop_hook_active: Option<bool>,
    prompt_id: Option<Box<RawValue>>,
    last_assistant_message: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
    pub tool_name: Option<String>,
    tool_input: Option<Box<RawValue>>,
    tool_calls: Option<Vec<Input>>,

    pub cursor_version: Option<String>,
    workspace_roots: Option<Vec<PathBuf>>,
    /// How Cursor's turn ended.
    pub status: Option<String>,
    loop_count: Option<u64>,
}

impl Input {
    pub fn read() -> Result<Input> {
        if io::stdin().is_terminal() {
            return Ok(Input::default());
        }
        // One value is read, not the whole stream, which a harness may leave open.
        let stdin = BufReader::with_capacity(64 << 10, io::stdin());
        let first = serde_json::Deserializer::from_reader(stdin).into_iter().next();
        Ok(first.transpose().context("cannot read the hook's input")?.unwrap_or_default())
    }

    /// Where the agent works. A folder that it has deleted stands for the nearest one above.
    pub fn folders(&self) -> Vec<PathBuf> {
        let named = self.cwd.iter().chain(self.workspace_roots.iter().flatten());
        let existing = named.filter_map(|folder| folder.ancestors().find(|it| it.exists()));
        let folders: Vec<_> = existing.map(PathBuf::from).collect();
        if folders.is_empty() { vec![".".into()] } else { folders }
    }

    /// Whether the turn that is ending was itself begun by a hook.
    pub fn is_continuation(&self) -> bool {
        self.stop_hook_active == Some(true) || self.loop_count > Some(0)
    }

    /// The same for the hooks of one event, and different for the agent's next turn.
    pub fn event(&self) -> u64 {
        let turn = [&self.prompt_id, &self.last_assistant_message];
        hash((&self.hook_event_name, turn.map(|raw| raw.as_deref().map(RawValue::get))))
    }

    /// The name of the API error that ended the turn.
    pub fn error(&self) -> Option<String> {
        serde_json::from_str(self.error.as_ref()?.get()).ok()
    }

    /// The tool that this event is about, and its input.
    pub fn tool(&self) -> Option<(&str, Value)> {
        let input = serde_json::from_str(self.tool_input.as_ref()?.get()).ok()?;
        Some((self.tool_name.as_ref()?, input))
    }

    /// The tool calls that this event is about, or none if it is not about tools.
    pub fn calls(&self) -> Option<Vec<ToolCall>> {
        let tools = self.tool_calls.iter().flatten().chain([self]).filter_map(Input::tool);
        let calls = tools.map(|(name, input)| self.call(name, &input));
        (self.tool_calls.is_some() || self.tool_name.is_some()).then(|| calls.collect())
    }

    pub fn call(&self, tool: &str, input: &Value) -> ToolCall {
        // By the time that these have a result, the harness has added to their input.
        let input = match tool {
            "AskUserQuestion" => &input["questions"],
            "ExitPlanMode" => &Value::Null,
            _ => input,
        };
        ToolCall(hash((&self.agent_id, tool, input)))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
