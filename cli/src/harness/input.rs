//! What a harness writes to a hook's standard input.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Read, Seek, SeekFrom},
    path::PathBuf,
};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

use super::json_stream::JsonStream;

/// How much of the end of a tool's result is kept.
const RESPONSE_BYTES: usize = 256;

/// How much of a transcript's end is read.
const TRANSCRIPT_BYTES: u64 = 64 << 10;

/// A JSON object whose fields are parsed only when they are needed. JavaScript can write half of a
/// surrogate pair in any text, and that must not keep mail from the agent.
#[derive(Clone, Default)]
pub struct Input {
    fields: HashMap<String, Box<RawValue>>,
    /// The end of the JSON text of the field `tool_response`, which can be megabytes.
    response_end: Vec<u8>,
    /// The field `tool_calls`.
    batch: Option<Vec<Input>>,
}

impl Input {
    /// Reads standard input, unless that is a terminal.
    pub fn read() -> Result<Input> {
        if io::stdin().is_terminal() {
            return Ok(Input::default());
        }
        Input::read_from(BufReader::with_capacity(64 << 10, io::stdin()))
    }

    /// Reads one object and no more, since a harness may leave the stream open.
    pub fn read_from(stdin: impl BufRead) -> Result<Input> {
        let mut json = JsonStream(stdin);
        let input = json.peek().and_then(|first| match first {
            Some(_) => Input::read_object(&mut json, true),
            None => Ok(Input::default()),
        });
        input.context("cannot read the hook's input")
    }

    fn read_object(json: &mut JsonStream<impl BufRead>, is_outermost: bool) -> Result<Input> {
        let mut input = Input::default();
        json.object(|json, key| {
            if key == "tool_response" {
                input.response_end = json.end_of_value(RESPONSE_BYTES)?;
            } else if key == "tool_calls" && is_outermost && json.peek()? == Some(b'[') {
                input.batch = Some(Input::read_objects(json)?);
            } else if let Some(value) = serde_json::from_slice(&json.value()?)? {
                input.fields.insert(key, value);
            }
            Ok(())
        })?;
        Ok(input)
    }

    fn read_objects(json: &mut JsonStream<impl BufRead>) -> Result<Vec<Input>> {
        let mut objects = Vec::new();
        json.array(|json| Input::read_object(json, false).map(|object| objects.push(object)))?;
        Ok(objects)
    }

    /// The fields as JSON, without the results of tools.
    pub fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string(&self.fields)
    }

    /// A field's JSON text, unless it is missing or null.
    pub fn raw(&self, field: &str) -> Option<&str> {
        Some(self.fields.get(field)?.get())
    }

    /// A field's value, if it is a `T`.
    pub fn get<T: DeserializeOwned>(&self, field: &str) -> Option<T> {
        serde_json::from_str(self.raw(field)?).ok()
    }

    /// A field's text, in which half of a surrogate pair is replaced. Empty if it has none.
    pub fn text(&self, field: &str) -> String {
        let bytes = self.get::<serde_bytes::ByteBuf>(field).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The objects in a field's list.
    pub fn objects(&self, field: &str) -> Vec<Input> {
        let list = self.raw(field).unwrap_or_default();
        Input::read_objects(&mut JsonStream(list.as_bytes())).unwrap_or_default()
    }

    /// Whether the JSON text of the tool's result has this short ending.
    pub fn response_ends_with(&self, ending: &str) -> bool {
        self.response_end.trim_ascii_end().ends_with(ending.as_bytes())
    }

    pub fn has(&self, field: &str) -> bool {
        self.raw(field).is_some()
    }

    /// The last records of the conversation's transcript, newest first.
    pub fn transcript_end(&self) -> Vec<Value> {
        let read = |path: PathBuf| -> io::Result<Vec<u8>> {
            let (mut file, mut bytes) = (File::open(path)?, Vec::new());
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TRANSCRIPT_BYTES)))?;
            file.take(TRANSCRIPT_BYTES).read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        let bytes = self.get("transcript_path").and_then(|it| read(it).ok()).unwrap_or_default();
        let lines = bytes.rsplit(|byte| *byte == b'\n');
        lines.filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    pub fn is_batch(&self) -> bool {
        self.batch.is_some()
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
        let tools = self.batch.iter().flatten().chain([self]).filter_map(Input::tool);
        (self.is_batch() || self.has("tool_name")).then(|| tools.collect())
    }
}
