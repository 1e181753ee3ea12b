//! `mship watch`

use anyhow::Result;
use mship_protocol::{AgentInfo, AgentState, Change, Seq};
use serde_json::json;

use crate::{
    client::{Update, Watcher},
    context::Context,
    output,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship watch | jq -r '.message.text // empty'")]
pub struct Args {
    /// Begin with what has happened since this sequence number [default: now]
    #[arg(long, value_name = "SEQ")]
    since: Option<u64>,

    /// Also print a line {"agents":[…]} when an agent changes; a terminal always shows agents
    #[arg(long)]
    agents: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let mut watcher =
            Watcher::new(context.client()?, self.since.map(Seq), self.agents || !context.json)?;
        if !context.json {
            output::text(&format!("Watching {}. Press Ctrl-C to stop.", context.workspace()?.id))?;
        }
        let mut known = None;
        loop {
            match watcher.next()? {
                Update::Changes(changes) => {
                    changes.iter().try_for_each(|it| context.print(it, text))?
                }
                Update::Agents(agents) if known.as_ref() == Some(&agents) => {}
                Update::Agents(agents) => {
                    if context.json {
                        output::json(&json!({"agents": agents}))?;
                    } else {
                        print_changed(&agents, known.as_deref().unwrap_or_default())?;
                    }
                    known = Some(agents);
                }
            }
        }
    }
}

/// Prints a line for each agent whose line is not what it was `before`.
fn print_changed(agents: &[AgentInfo], before: &[AgentInfo]) -> Result<()> {
    for agent in agents {
        let line = agent_text(agent);
        let is_news = match before.iter().find(|it| it.id == agent.id) {
            Some(old) => agent_text(old) != line,
            None => agent.state != AgentState::Ended,
        };
        if is_news {
            output::text(&line)?;
        }
    }
    Ok(())
}

fn agent_text(AgentInfo { name, state, since, activity, .. }: &AgentInfo) -> String {
    let (name, since) = (output::inline(name), output::clock_time(*since));
    let doing = activity.as_ref().map(|it| format!("; {}", output::activity(it)));
    format!("agent {name}: {state} since {since}{}", doing.unwrap_or_default())
}

fn text(Change { thread_id, thread, message, .. }: &Change) -> String {
    let Some(thread) = thread else { return format!("{thread_id}  deleted") };
    let head = format!("{thread_id}  {}", output::inline(&thread.subject));
    if let Some(message) = message {
        return format!("{head}\n{}", output::message(message));
    }
    let conditions = [
        (thread.awaiting_reply && thread.shown >= thread.last, "shown to the agent"),
        (thread.awaiting_reply, "awaiting a reply"),
        (thread.needs_you, "needs you"),
        (thread.needs_decision, "needs a decision"),
        (thread.unseen, "unseen"),
        (thread.archived, "archived"),
    ];
    let conditions = conditions.into_iter().filter(|it| it.0).map(|it| it.1.to_owned());
    format!("{head}  ({})", output::list(conditions, ", ", "nothing open"))
}
