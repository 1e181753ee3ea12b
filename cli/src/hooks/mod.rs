//! The commands that an agent's harness runs. They never fail a turn: an error goes to standard
//! error, and the exit code is 0.

mod handover;

use std::{
    ffi::OsStr,
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Context as _, Result};
use mship_protocol::{
    Seq,
    calls::agent::{Inbox, Select},
};
use serde::Deserialize;
use serde_json::json;

use crate::{commands::Exit, context::Context, output};
use handover::Handover;

/// How many characters Claude Code passes on from one hook.
const OUTPUT_CAP: usize = 10_000;

#[derive(clap::Subcommand)]
pub enum Hook {
    /// The Stop hook: hands the agent its mail at the end of a turn
    #[command(name = "_drain", hide = true)]
    Drain,
}

/// Whether the subcommand `name` is a hook, for when its arguments cannot be parsed.
pub fn is_hook(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"_")
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    cwd: Option<PathBuf>,
    stop_hook_active: bool,
}

impl Hook {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let input = read_input()?;
        let Some(workspace) = context.workspace_if_any(&input.cwd.unwrap_or(".".into()))? else {
            return Ok(Exit::Success);
        };
        // In a continuation only new mail counts, so the hook cannot loop and misses nothing.
        let select = if input.stop_hook_active { Select::New } else { Select::Unanswered };
        let mut client = context.client_of(Some(&workspace))?;
        let mail = client.mail(&Inbox { select, after: Seq(0), hand_over: true })?;
        if let Some(Handover { text, marks }) =
            Handover::of(&mail, input.stop_hook_active, OUTPUT_CAP)
        {
            client.show(marks, || output::json(&json!({"decision": "block", "reason": text})))?;
        }
        Ok(Exit::Success)
    }
}

fn read_input() -> Result<Input> {
    if io::stdin().is_terminal() {
        return Ok(Input::default());
    }
    // One value is read, not the whole stream, which a harness may leave open.
    let mut values = serde_json::Deserializer::from_reader(io::stdin().lock()).into_iter();
    Ok(values.next().transpose().context("cannot read the hook's input")?.unwrap_or_default())
}
