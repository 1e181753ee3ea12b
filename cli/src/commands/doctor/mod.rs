//! `mship doctor`

mod agent;
mod host;
mod phone;

use std::{fmt::Display, path::Path};

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use crate::{client::OtherVersion, context::Context, exit::Exit, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship doctor")]
pub struct Args {}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    detail: String,
    next: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// Something is not set up, which may be on purpose.
    Warning,
    /// Something that is set up does not work.
    Failure,
}

/// One thing to check, by the name under which its findings are listed.
#[derive(Clone, Copy)]
struct Check(&'static str);

impl Check {
    fn ok(self, detail: impl Display) -> Finding {
        Finding { check: self.0, status: Status::Ok, detail: format!("{detail:#}"), next: None }
    }

    fn warning(self, detail: impl Display, next: impl Display) -> Finding {
        Finding { status: Status::Warning, next: Some(next.to_string()), ..self.ok(detail) }
    }

    fn failure(self, detail: impl Display, next: impl Display) -> Finding {
        Finding { status: Status::Failure, ..self.warning(detail, next) }
    }
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let findings = examine(context)?;
        let printed = context.print(&findings, |findings| findings.iter().map(text).join("\n"));
        Exit::after(printed, findings.iter().all(|finding| finding.status != Status::Failure))
    }
}

/// A check that needs what an earlier one found missing is left out.
fn examine(context: &Context) -> Result<Vec<Finding>> {
    let found = context.workspace_if_any(Path::new("."));
    let workspace = found.as_ref().ok().and_then(Option::as_ref);
    let mut client = context.client_of(workspace)?;
    let running = match client.running_serve() {
        Err(error) if error.is::<OtherVersion>() => {
            let next = "run 'mship setup', or restart it yourself";
            return Ok(vec![Check("serve").failure("it is of another version of mship", next)]);
        }
        running => running?,
    };
    let (store, devices) = host::store(&context.home, &mut client);
    let orphans = devices.as_ref().map(|_| host::orphans(&context.home, &mut client));
    client.close_store();

    let mut findings = vec![
        host::settings(&context.home, running.as_ref()),
        store,
        host::serve(running.as_ref()),
        host::workspace(&context.home, &found),
    ];
    findings.extend(orphans.into_iter().flatten());
    if let Some(running) = &running {
        findings.push(phone::address(running)?);
        findings.extend(phone::links(running, &mut client)?);
    }
    findings.extend(devices.as_deref().map(phone::devices));
    if running.is_some() && devices.is_some() {
        findings.extend(phone::push(&mut client)?);
        findings.extend(phone::presence(&mut client)?);
    }
    if let Some(workspace) = workspace {
        findings.extend(agent::hooks(&context.home, workspace));
        findings.extend(running.map(|_| agent::lease(&mut client)));
    }
    Ok(findings)
}

fn text(Finding { check, status, detail, next }: &Finding) -> String {
    let mark = match status {
        Status::Ok => "ok",
        Status::Warning => "warn",
        Status::Failure => "FAIL",
    };
    let next = next.as_ref().map(|next| format!("\n{:>15}  {}", "next:", output::hang(next)));
    format!("{mark:4}  {check:9}  {}{}", output::hang(detail), next.unwrap_or_default())
}
