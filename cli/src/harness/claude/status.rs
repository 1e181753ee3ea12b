//! The file in which Claude Code keeps the status of its process. Neither Esc nor an answer at the
//! terminal fires a hook, but both change this file, and Claude Code can watch a file for us.

use std::{fs, path::PathBuf};

use jiff::Timestamp;
use mship_protocol::requests::hooks::HookEvent;
use serde_json::Value;

use crate::{harness::Input, identity::pid_in};

pub fn file(input: &Input) -> Option<PathBuf> {
    let transcript: PathBuf = input.get("transcript_path")?;
    let projects = transcript.ancestors().nth(2).filter(|it| it.ends_with("projects"))?;
    Some(projects.with_file_name("sessions").join(format!("{}.json", pid_in("CLAUDE_PID")?)))
}

/// What the file says now. While a prompt shows, the status is `waiting`.
pub fn event(input: &Input) -> Option<HookEvent> {
    let session: Value = serde_json::from_slice(&fs::read(file(input)?).ok()?).ok()?;
    let since = Timestamp::from_millisecond(session["statusUpdatedAt"].as_i64()?).ok()?;
    match session["status"].as_str()? {
        _ if session["sessionId"] != input.text("session_id") => None,
        "idle" => Some(HookEvent::IdleSince(since)),
        "busy" => Some(HookEvent::BusySince(since)),
        _ => None,
    }
}
