//! `mship status`

use std::{net::SocketAddr, path::Path};

use anyhow::Result;
use mship_config::Workspace;
use mship_protocol::{
    AgentCounts, Listener, ListenerState,
    requests::{
        host::Status,
        link::{LinkStatus, Links},
    },
};
use serde::Serialize;

use crate::{client::Running, context::Context, exit::Exit, output};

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
    agents: Option<AgentCounts>,
    broker: Option<Broker>,
}

/// The external broker, and the link of this workspace, or outside one of all.
#[derive(Serialize)]
struct Broker {
    url: String,
    plain: bool,
    links: Vec<LinkStatus>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let workspace = context.workspace_if_any(Path::new("."))?;
        let mut client = context.client_of(workspace.as_ref())?;
        let serve = client.running_serve()?;
        let status = match (&serve, &workspace) {
            (Some(_), Some(_)) => client.call_serve(&Status {})?,
            _ => None,
        };
        let settings = serve.as_ref().map(|serve| &serve.settings);
        let broker = match settings.and_then(|it| Some((it.broker.as_ref()?.to_string(), it.plain)))
        {
            Some((url, plain)) => {
                let mut links = client.call_serve(&Links {})?.unwrap_or_default();
                links.retain(|link| workspace.as_ref().is_none_or(|it| it.id == link.workspace));
                Some(Broker { url, plain: plain == Some(true), links })
            }
            None => None,
        };
        let report = Report {
            running: serve.is_some(),
            pid: serve.as_ref().map(|serve| serve.pid),
            http: serve.as_ref().map(|serve| serve.http),
            mqtt: serve.as_ref().map(|serve| serve.mqtt),
            workspace,
            agents: status.as_ref().map(|it| it.state.agents),
            listener: status.map(|it| it.listener),
            broker,
        };
        Exit::after(context.print(&report, |report| text(report, serve.as_ref())), report.running)
    }
}

fn text(report: &Report, serve: Option<&Running>) -> String {
    let mut lines = vec![match serve {
        Some(running) => format!("serve      {running}"),
        None => "serve      not running; start it with 'mship serve'".to_owned(),
    }];
    lines.push(match &report.workspace {
        Some(workspace) => format!("workspace  {workspace}"),
        None => "workspace  none here; make one with 'mship init'".to_owned(),
    });
    lines.extend(report.listener.as_ref().map(|listener| match (listener.state, listener.pid) {
        (ListenerState::Free, _) | (_, None) => "listener   none".to_owned(),
        (state, Some(pid)) => format!("listener   {state} (pid {pid})"),
    }));
    lines.extend(report.agents.map(|AgentCounts { working, blocked, idle }| {
        format!("agents     {working} working, {blocked} blocked, {idle} idle")
    }));
    if let Some(Broker { url, plain, links }) = &report.broker {
        lines.push(format!("broker     {url} ({})", if *plain { "plain" } else { "sealed" }));
        lines.extend(links.iter().map(link_text));
    }
    lines.join("\n")
}

fn link_text(LinkStatus { workspace, state, since, trouble }: &LinkStatus) -> String {
    let trouble = trouble.as_ref().map(|it| format!("; at {}, {it}", output::local_time(it.at)));
    let since = output::local_time(*since);
    format!("link       {workspace} is {state} since {since}{}", trouble.unwrap_or_default())
}
