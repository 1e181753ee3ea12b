//! `mship agents`

use anyhow::Result;
use itertools::Itertools;
use mship_protocol::{AgentInfo, requests::agent::Agents};

use crate::{context::Context, output};

const HEADINGS: [&str; 6] = ["NAME", "STATE", "SINCE", "HARNESS", "LEASE", "ID"];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship agents")]
pub struct Args {}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let agents = context.agent_client()?.call(&Agents {})?;
        context.print(&agents, |it| if it.is_empty() { "no agents".into() } else { table(it) })
    }
}

/// A row for each agent, and below it the tool that it is running.
fn table(agents: &[AgentInfo]) -> String {
    let (headings, rows) = (HEADINGS.map(String::from), agents.iter().map(cells).collect_vec());
    let width = |column: usize| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.fold(HEADINGS[column].len(), usize::max)
    };
    let line = |row: &[String]| {
        let mut padded = row.iter().enumerate().map(|(at, it)| format!("{it:0$}", width(at)));
        padded.join("  ").trim_end().to_owned()
    };
    let mut lines = vec![line(&headings)];
    for (agent, row) in agents.iter().zip(&rows) {
        lines.push(line(row));
        lines.extend(agent.activity.iter().map(|it| format!("  {}", output::activity(it))));
    }
    lines.join("\n")
}

fn cells(agent: &AgentInfo) -> [String; HEADINGS.len()] {
    [
        output::inline(&agent.name),
        agent.state.to_string(),
        output::clock_time(agent.since),
        output::inline(agent.harness.as_deref().unwrap_or("-")),
        if agent.holds_lease { "yes" } else { "-" }.to_owned(),
        agent.id.to_string(),
    ]
}
