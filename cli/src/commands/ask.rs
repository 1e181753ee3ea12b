//! `mship ask`

use anyhow::Result;
use mship_protocol::{Decision, Kind, requests::agent::Respond};

use super::{
    Usage,
    reply::{tell_leftover, warn},
};
use crate::{context::Context, input, output};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  mship ask k3f9 \"Which one?\" --option SQLite --option Postgres --recommend 0"
)]
pub struct Args {
    /// The thread's id, or a unique prefix of it
    thread: String,

    /// Markdown, or - to read standard input
    #[arg(allow_hyphen_values = true)]
    question: String,

    /// A choice; give two or more
    #[arg(long = "option", value_name = "TEXT", allow_hyphen_values = true)]
    options: Vec<String>,

    /// The option that you recommend, counted from 0
    #[arg(long, value_name = "N")]
    recommend: Option<usize>,

    /// Accept only the options, and no typed answer
    #[arg(long)]
    no_free_text: bool,

    /// Accept several options
    #[arg(long)]
    multi: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let count = self.options.len();
        let decision = Decision {
            options: self.options,
            recommended: self.recommend,
            allow_free_text: !self.no_free_text,
            multi: self.multi,
        };
        decision.check().map_err(|error| Usage(error.to_string()))?;
        let (text, decision) = (input::text(self.question)?, Some(decision));
        let call = Respond { thread: self.thread, text, kind: Kind::Decision, decision };
        let mut client = context.agent_client()?;
        let answered = client.call(&call)?;
        tell_leftover(&mut client, &answered, warn)?;
        output::text(&format!("asked {}: {count} options", answered.thread))
    }
}
