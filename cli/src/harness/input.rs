//! What a harness writes to a hook's standard input.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Read, Seek, SeekFrom},
    path::PathBuf,
};

use anyhow::{Context, Result};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

/// How much of a transcript's end is read.
const TRANSCRIPT_BYTES: u64 = 64 << 10;

/// A JSON object whose fields are parsed only when they are needed. JavaScript can write half of a
/// surrogate pair in any text, and that must not keep mail from the agent.
#[derive(Default, Deserialize)]
#[serde(bound = "'de: 'static")]
pub struct Input(HashMap<String, Option<&'static RawValue>>);

impl Input {
    /// Reads standard input, unless that is a terminal.
    pub fn read() -> Result<Input> {
        if io::stdin().is_terminal() {
            return Ok(Input::default());
        }
        Input::read_from(BufReader::with_capacity(64 << 10, io::stdin()))
    }

    /// Reads one object, and not the whole stream, which a harness may leave open.
    pub fn read_from(mut stdin: impl BufRead) -> Result<Input> {
        let mut bytes = Vec::new();
        loop {
            let chunk = stdin.fill_buf().context("cannot read the hook's input")?;
            let (length, may_be_whole) = (chunk.len(), chunk.trim_ascii_end().ends_with(b"}"));
            bytes.extend_from_slice(chunk);
            stdin.consume(length);
            if length == 0 || (may_be_whole && !is_cut_off(&bytes)) {
                break;
            }
        }
        // The input can be megabytes, and is needed until the process ends, so fields borrow from it.
        let first = serde_json::Deserializer::from_slice(bytes.leak()).into_iter().next();
        Ok(first.transpose().context("cannot read the hook's input")?.unwrap_or_default())
    }

    /// A field's JSON text, unless it is missing or null.
    pub fn raw(&self, field: &str) -> Option<&'static str> {
        Some((*self.0.get(field)?)?.get())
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
        self.raw(field).and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default()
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

    pub fn is_subagent(&self) -> bool {
        self.has("agent_id")
    }

    /// The name and input of the tool that this event is about.
    pub fn tool(&self) -> Option<(String, Value)> {
        Some((self.get("tool_name")?, self.get("tool_input")?))
    }

    /// The same for an event that may be about a batch of tools. None if it is about no tool.
    pub fn tools(&self) -> Option<Vec<(String, Value)>> {
        let batch = self.objects("tool_calls");
        let tools = batch.iter().chain([self]).filter_map(Input::tool);
        (self.has("tool_calls") || self.has("tool_name")).then(|| tools.collect())
    }
}

fn is_cut_off(json: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(json).is_err_and(|error| error.is_eof())
}
