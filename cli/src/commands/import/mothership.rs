//! Reads a `.mothership/messages` folder, in which an older tool keeps one JSON file a thread.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use mship_protocol::{
    Decision, Kind, Message, MessageId, Role, ThreadId, limits,
    requests::transfer::{Progress, Record},
};
use serde::Deserialize;

use super::Importer;
use crate::input;

#[derive(Deserialize)]
struct OldThread {
    id: ThreadId,
    subject: String,
    updated_at: Option<Timestamp>,
    seen_at: Option<Timestamp>,
    awaiting_reply: Option<bool>,
    messages: Vec<OldMessage>,
}

#[derive(Deserialize)]
struct OldMessage {
    id: MessageId,
    role: Role,
    text: String,
    created_at: Timestamp,
    kind: Option<OldKind>,
    decision: Option<OldDecision>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldKind {
    Note,
    NeedsYou,
    Decision,
    /// A notice on the agent's side, which the agent did not write.
    Event,
}

#[derive(Deserialize)]
struct OldDecision {
    options: Vec<String>,
    recommended: Option<usize>,
    allow_free_text: Option<bool>,
    multi: Option<bool>,
}

/// `folder` may also be the project's folder or its `.mothership`.
pub fn read(folder: &Path, importer: &mut Importer) -> Result<()> {
    let inner = [".mothership/messages", "messages"].map(|inner| folder.join(inner));
    let folder = inner.iter().find(|inner| inner.is_dir()).map_or(folder, PathBuf::as_path);
    let entries =
        fs::read_dir(folder).and_then(|all| all.map_ok(|entry| entry.path()).try_collect());
    let mut files: Vec<PathBuf> =
        entries.with_context(|| format!("cannot read {}", folder.display()))?;
    files.retain(|file| file.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")));
    ensure!(!files.is_empty(), "{} has no .json files", folder.display());

    // Times only put the threads in order. Within a thread, the array's order is the truth.
    files.sort_by_cached_key(|file| (load(file).ok().and_then(|it| it.updated_at), file.clone()));
    for (done, file) in files.iter().enumerate() {
        importer.progress.show(done as u64, files.len() as u64);
        importer.take(&file.display().to_string(), load(file).map(records))?;
    }
    Ok(())
}

fn load(file: &Path) -> Result<OldThread> {
    Ok(serde_json::from_str(input::decode(&fs::read(file)?)?)?)
}

fn records(thread: OldThread) -> Vec<Record> {
    let last = |wanted: &dyn Fn(&OldMessage) -> bool| thread.messages.iter().rposition(wanted);
    let is_event = |message: &OldMessage| message.kind == Some(OldKind::Event);
    // A notice answers nothing, unless the file itself says that nothing is waiting.
    let is_settled = thread.awaiting_reply == Some(false);
    let last_reply = last(&|it| if is_event(it) { is_settled } else { it.role == Role::Agent });
    let last_human = last(&|it| it.role == Role::Human && !is_event(it));
    let subject: String = thread.subject.chars().take(limits::SUBJECT_CHARS).collect();

    let record = |(at, old): (usize, OldMessage)| {
        let role = if is_event(&old) { Role::Agent } else { old.role };
        let progress = match role {
            Role::Human if Some(at) < last_reply => Progress::Answered,
            Role::Agent if Some(old.created_at) <= thread.seen_at => Progress::Shown,
            Role::Human | Role::Agent => Progress::Stored,
        };
        let (kind, decision) = match (role, old.kind, old.decision) {
            (Role::Agent, Some(OldKind::Decision), Some(old)) => (Kind::Decision, Some(old.into())),
            (Role::Agent, Some(OldKind::Decision | OldKind::NeedsYou), _) => (Kind::NeedsYou, None),
            _ => (Kind::Note, None),
        };
        let message = Message {
            kind,
            decision,
            ..Message::note(old.id, thread.id.clone(), role, old.text, old.created_at)
        };
        // There, any message from the operator closed every card before it.
        let open = Some(at) > last_human;
        let subject = subject.clone();
        Record { message, subject, progress, archived: false, fingerprint: None, open }
    };
    thread.messages.into_iter().enumerate().map(record).collect()
}

impl From<OldDecision> for Decision {
    fn from(old: OldDecision) -> Decision {
        Decision {
            options: old.options,
            recommended: old.recommended,
            allow_free_text: old.allow_free_text.unwrap_or(true),
            multi: old.multi.unwrap_or(false),
        }
    }
}
