//! What a harness writes to a hook's standard input.

use std::{
    collections::HashMap,
    io::{self, BufReader, IsTerminal},
};

use anyhow::{Context, Result};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

/// A JSON object whose fields are parsed only when they are needed. JavaScript can write half of a
/// surrogate pair in any text, and that must not keep mail from the agent.
#[derive(Default, Deserialize)]
pub struct Input(HashMap<String, Option<Box<RawValue>>>);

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

    /// A field's JSON text, unless it is missing or null.
    pub fn raw(&self, field: &str) -> Option<&str> {
        Some(self.0.get(field)?.as_ref()?.get())
    }

    /// A field's value, if it is a `T`.
    pub fn get<T: DeserializeOwned>(&self, field: &str) -> Option<T> {
        serde_json::from_str(self.raw(field)?).ok()
    }

    pub fn has(&self, field: &str) -> bool {
        self.raw(field).is_some()
    }

    pub fn is_subagent(&self) -> bool {
        self.has("agent_id")
    }

    /// The name and input of the tool that this event is about.
    pub fn tool(&self) -> Option<(String, Value)> {
        Some((self.get("tool_name")?, self.get("tool_input")?))
    }

    /// The same for an event that may be about a batch of tools. None if it is about no tool.
    pub fn tools(&self) -> Option<Vec<(String, Value)>> {
        let batch: Vec<Input> = self.get("tool_calls").unwrap_or_default();
        let tools = batch.iter().chain([self]).filter_map(Input::tool);
        (self.has("tool_calls") || self.has("tool_name")).then(|| tools.collect())
    }
}
