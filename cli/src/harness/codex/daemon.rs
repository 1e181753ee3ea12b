//! A client of `codex app-server`, the daemon in which Codex runs a user's conversations. It speaks
//! JSON-RPC over a WebSocket on a Unix socket, and calls a conversation a thread.
//!
//! This client subscribes to no thread, since a subscriber would keep the thread from ending.

use std::{env, os::unix::net::UnixStream, path::PathBuf, thread, time::Duration};

use anyhow::{Context as _, Result, bail};
use mship_protocol::requests::hooks::HookEvent;
use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use crate::harness::cause;

const SOCKET: &str = "app-server-control/app-server-control.sock";
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(20);
const ERROR_STATUS: &str = "systemError";

/// The daemon announces a failure a moment before it has stored the cause. These are the
/// milliseconds to wait before each look at it.
const CAUSE_PAUSES: [u64; 5] = [20, 100, 500, 2_000, 8_000];

pub struct Daemon {
    socket: WebSocket<UnixStream>,
    thread: String,
    /// The thread has had an error since [`Daemon::wait_for_error`] last returned.
    has_error: bool,
}

impl Daemon {
    pub fn connect(thread: String) -> Result<Daemon> {
        let home = env::var_os("CODEX_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(env::home_dir()?.join(".codex")));
        // It is a link, whose own path may be too long for a socket.
        let path = home.context("cannot find Codex's folder")?.join(SOCKET).canonicalize();
        let stream = path.and_then(UnixStream::connect).context("cannot reach Codex's daemon")?;
        stream.set_read_timeout(Some(RESPONSE_TIMEOUT))?;
        let (socket, _) = tungstenite::client("ws://localhost/", stream)?;

        let mut daemon = Daemon { socket, thread, has_error: false };
        let client = json!({"name": "mship", "version": env!("CARGO_PKG_VERSION")});
        daemon.request("initialize", json!({"clientInfo": client}))?;
        daemon.send(&json!({"method": "initialized"}))?;
        Ok(daemon)
    }

    /// Calls a method of the thread.
    pub fn call(&mut self, method: &str, mut params: Value) -> Result<Value> {
        params["threadId"] = self.thread.as_str().into();
        self.request(method, params)
    }

    pub fn last_turn(&mut self) -> Result<Value> {
        let page = self.call("thread/turns/list", json!({"limit": 1, "itemsView": "notLoaded"}))?;
        Ok(page["data"][0].clone())
    }

    /// The failure of the last turn, if it has failed.
    pub fn failure(&mut self) -> Result<Option<HookEvent>> {
        for pause in CAUSE_PAUSES {
            thread::sleep(Duration::from_millis(pause));
            let turn = self.last_turn()?;
            if let Some((id, error)) = turn["id"].as_str().zip(turn["error"].as_object()) {
                let parts = ["message", "additionalDetails"].map(|key| error.get(key)?.as_str());
                let error = cause(parts.into_iter().flatten().map(String::from));
                return Ok(Some(HookEvent::FoundFailed { turn: id.to_owned(), error }));
            }
        }
        Ok(None)
    }

    /// Makes [`Daemon::wait_for_error`] count an error that the thread has already.
    pub fn read_status(&mut self) -> Result<()> {
        let read = self.call("thread/read", json!({}))?;
        self.has_error |= read["thread"]["status"]["type"] == ERROR_STATUS;
        Ok(())
    }

    /// Blocks until the thread's status changes to an error. Every client is told of that.
    pub fn wait_for_error(&mut self) -> Result<()> {
        self.socket.get_ref().set_read_timeout(None)?;
        while !self.has_error {
            self.receive()?;
        }
        self.has_error = false;
        Ok(self.socket.get_ref().set_read_timeout(Some(RESPONSE_TIMEOUT))?)
    }

    fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.send(&json!({"id": method, "method": method, "params": params}))?;
        loop {
            let mut message = self.receive()?;
            if message["id"] == method {
                if let Some(error) = message.get("error") {
                    bail!("Codex's daemon refused {method}: {}", error["message"]);
                }
                return Ok(message["result"].take());
            }
        }
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        Ok(self.socket.send(Message::text(message.to_string()))?)
    }

    /// The next message, or null for a frame that has none.
    fn receive(&mut self) -> Result<Value> {
        let frame = self.socket.read().context("lost Codex's daemon")?;
        let Message::Text(text) = frame else { return Ok(Value::Null) };
        let message: Value = serde_json::from_str(&text)?;
        self.has_error |= message["method"] == "thread/status/changed"
            && message["params"]["threadId"] == self.thread
            && message["params"]["status"]["type"] == ERROR_STATUS;
        Ok(message)
    }
}
