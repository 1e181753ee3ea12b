//! What a harness writes to a hook's standard input.

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Read, Seek, SeekFrom},
    path::PathBuf,
};

use anyhow::{Context, Result};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

/// How much of a transcript's end is read.
const TRANSCRIPT_BYTES: u64 = 64 << 10;

/// A JSON object whose fields are parsed only when they are needed. JavaScript can write half of a
/// surrogate pair in any text, and that must not keep mail from the agent.
#[derive(Default)]
pub struct Input {
    fields: HashMap<String, &'static RawValue>,
    /// The field `tool_calls`. It can be megabytes, so it is taken apart in the same pass.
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

    /// Reads one object. If that comes at once, a harness may leave the stream open.
    pub fn read_from(mut stdin: impl BufRead) -> Result<Input> {
        let mut bytes = stdin.fill_buf().context("cannot read the hook's input")?.to_vec();
        stdin.consume(bytes.len());
        if serde_json::from_slice::<IgnoredAny>(&bytes).is_err_and(|error| error.is_eof()) {
            stdin.read_to_end(&mut bytes).context("cannot read the hook's input")?;
        }
        // The input can be megabytes, and is needed until the process ends, so fields borrow from it.
        let first = serde_json::Deserializer::from_slice(bytes.leak()).into_iter().next();
        Ok(first.transpose().context("cannot read the hook's input")?.unwrap_or_default())
    }

    /// A field's JSON text, unless it is missing or null.
    pub fn raw(&self, field: &str) -> Option<&'static str> {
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

impl Deserialize<'static> for Input {
    fn deserialize<D: Deserializer<'static>>(deserializer: D) -> Result<Input, D::Error> {
        deserializer.deserialize_map(Input::default())
    }
}

impl Visitor<'static> for Input {
    type Value = Input;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'static>>(mut self, mut map: A) -> Result<Input, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "tool_calls" {
                self.batch = map.next_value()?;
            } else if let Some(value) = map.next_value()? {
                self.fields.insert(key, value);
            }
        }
        Ok(self)
    }
}
