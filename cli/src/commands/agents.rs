//! `mship agents`

use anyhow::Result;
use mship_protocol::requests::agent::Agents;

use crate::{context::Context, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship agents")]
pub struct Args {}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let agents = context.client()?.call(&Agents {})?;
        context.print(&agents, |it| output::list(it.iter().map(output::agent), "\n", "no agents"))
    }
}
