//! `mship stop`

use std::time::{Duration, Instant};

use anyhow::Result;
use mship_protocol::{
    AgentId, AgentState,
    requests::agent::{Agents, Stop, StopStatus, Stopped},
};

use crate::{client::Waiter, context::Context};

/// How long to wait for a harness that can end a turn at once.
const WAIT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship stop fix-login")]
pub struct Args {
    /// The agent's name or id
    agent: String,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let mut waiter = Waiter::new(context.client()?);
        let mut stopped = waiter.client.call(&Stop { agent: self.agent })?;
        let deadline = Instant::now() + WAIT;
        while stopped.status == StopStatus::AfterStep && waiter.sleep(deadline)? {
            if has_ended_turn(&mut waiter, &stopped.agent)? {
                stopped.status = StopStatus::Ended;
            }
        }
        drop(waiter);
        context.print(&stopped, |Stopped { name, status, .. }| match status {
            StopStatus::NotRunning => format!("{name} is in no turn"),
            StopStatus::AfterStep => format!("{name} will stop after its current step"),
            StopStatus::Ended => format!("{name} has stopped"),
        })
    }
}

fn has_ended_turn(waiter: &mut Waiter, id: &AgentId) -> Result<bool> {
    let agents = waiter.client.call_serve(&Agents {})?.unwrap_or_default();
    Ok(agents
        .iter()
        .any(|it| it.id == *id && matches!(it.state, AgentState::Idle | AgentState::Ended)))
}
