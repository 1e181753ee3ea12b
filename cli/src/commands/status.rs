//! `mship status`

use std::{net::SocketAddr, path::Path};

use anyhow::Result;
use mship_config::Workspace;
use mship_protocol::{Listener, ListenerState, calls::host::Status};
use serde::Serialize;

use super::Exit;
use crate::{context::Context, serve::About};

/// Say whether `serve` runs, where, and who is listening; exit 1 if it does not run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship status --json")]
pub struct Args {}

#[derive(Serialize)]
struct Report {
    running: bool,
    pid: Option<u32>,
    http: Option<SocketAddr>,
    mqtt: Option<SocketAddr>,
    workspace: Option<Workspace>,
    listener: Option<Listener>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let workspace = context.workspace_if_any(Path::new("."))?;
        let mut client = context.client_of(workspace.as_ref())?;
        let serve = client.call_serve(&About {})?;
        let listener = match (&serve, &workspace) {
            (Some(_), Some(_)) => client.call_serve(&Status {})?.map(|status| status.listener),
            _ => None,
        };
        let report = Report {
            running: serve.is_some(),
            pid: serve.as_ref().map(|serve| serve.pid),
            http: serve.as_ref().map(|serve| serve.http),
            mqtt: serve.as_ref().map(|serve| serve.mqtt),
            workspace,
            listener,
        };
        context.print(&report, text)?;
        Ok(if report.running { Exit::Success } else { Exit::Failure })
    }
}

fn text(report: &Report) -> String {
    let mut lines = vec![match (report.pid, report.http, report.mqtt) {
        (Some(pid), Some(http), Some(mqtt)) => {
            format!("serve      running as pid {pid}, HTTP on {http}, MQTT on {mqtt}")
        }
        _ => "serve      not running; start it with 'mship serve'".to_owned(),
    }];
    lines.push(match &report.workspace {
        Some(Workspace { id, path }) => format!("workspace  {id} ({})", path.display()),
        None => "workspace  none here; make one with 'mship init'".to_owned(),
    });
    lines.extend(report.listener.as_ref().map(|listener| match (listener.state, listener.pid) {
        (ListenerState::Free, _) | (_, None) => "agent      none is listening".to_owned(),
        (state, Some(pid)) => format!("agent      {state} (pid {pid})"),
    }));
    lines.join("\n")
}
