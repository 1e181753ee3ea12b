//! Checks of the way to the agent: its hooks and the lease.

use mship_config::{Home, Workspace};
use mship_protocol::{
    ListenerState,
    requests::host::{Status, WorkspaceStatus},
};

use super::{Check, Finding};
use crate::{
    client::Client,
    hooks::install::{Installation, State, installations},
    output,
};

pub fn hooks(home: &Home, workspace: &Workspace) -> Vec<Finding> {
    let check = Check("hooks");
    let finding = |installation: &Installation| {
        let Installation { agent, state, global } = installation;
        let scope = if *global { ", for every workspace" } else { "" };
        match state {
            State::Absent => None,
            State::Current => Some(check.ok(format!("{agent}{scope}"))),
            State::Outdated => Some(check.failure(
                format!("{agent}'s are out of date"),
                format!("run '{}' again", installation.command()),
            )),
            State::Unreadable { error } => Some(check.failure(error, "correct that file")),
        }
    };
    let mut findings: Vec<_> = match installations(home, Some(workspace)) {
        Ok(all) => all.iter().filter_map(finding).collect(),
        Err(error) => vec![check.failure(error, "set HOME to your home folder")],
    };
    if findings.is_empty() {
        findings.push(check.warning("none are installed", "run 'mship hooks install'"));
    }
    findings
}

pub fn lease(client: &mut Client) -> Finding {
    let check = Check("lease");
    let WorkspaceStatus { state, listener } = match client.call(&Status {}) {
        Ok(status) => status,
        Err(error) => return check.failure(error, "run 'mship init' in the workspace"),
    };
    let (since, waiting) = (output::local_time(listener.since), state.counts.awaiting_reply);
    match (listener.state, listener.pid) {
        (ListenerState::Working, Some(pid)) if waiting > 0 => check.warning(
            format!("pid {pid} has been working since {since}; unanswered threads: {waiting}"),
            "if that agent is stuck, end it, or have another run 'mship inbox wait --takeover'",
        ),
        (state, Some(pid)) => check.ok(format!("pid {pid} has been {state} since {since}")),
        (_, None) => check.warning(
            format!("no agent is listening; unanswered threads: {waiting}"),
            "start your agent in the workspace",
        ),
    }
}
