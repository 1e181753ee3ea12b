//! `mship ask`

use std::time::{Duration, Instant};

use anyhow::Result;
use mship_protocol::{
    Decision, Kind,
    requests::{
        agent::{Answered, Respond},
        scripts::{Asked, OpenQuestion, QuestionAnswer},
    },
};
use tokio_util::sync::CancellationToken;

use super::{
    Usage,
    notify::{self, Heading},
    reply::{tell_leftover, warn},
};
use crate::{
    client::{Client, STORE_TIMEOUT},
    context::Context,
    input, output,
};

#[derive(clap::Args)]
#[command(
    override_usage = "mship ask [OPTIONS] <THREAD> <QUESTION>\n       mship ask [OPTIONS] --new <QUESTION>",
    after_help = "Example:\n  mship ask k3f9 \"Which one?\" --option SQLite --option Postgres --recommend 0\n  \
        mship ask --new --wait \"Deploy where?\" --option staging --option production"
)]
pub struct Args {
    /// The thread's id, or a unique prefix of it; left out with --new
    #[arg(value_name = "THREAD", allow_hyphen_values = true)]
    first: String,

    /// Markdown, or - to read standard input
    #[arg(allow_hyphen_values = true, required_unless_present = "new", conflicts_with_all = ["new", "subject", "from"])]
    question: Option<String>,

    /// Ask in a new thread
    #[arg(long)]
    new: bool,

    #[command(flatten)]
    heading: Heading,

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

    /// Wait for the answer and print it, instead of getting it as mail
    #[arg(long)]
    wait: bool,

    /// Seconds to wait [default: until it is answered]
    #[arg(long, requires = "wait", value_name = "SECONDS", value_parser = input::seconds)]
    timeout: Option<Duration>,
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
        let (kind, decision) = (Kind::Decision, Some(decision));
        let call = match self.question {
            Some(question) => {
                let text = input::text(question)?;
                OpenQuestion::InThread(Respond {
                    thread: self.first,
                    text,
                    kind,
                    decision,
                    files: Vec::new(),
                })
            }
            None => OpenQuestion::New(self.heading.above(input::text(self.first)?, kind, decision)),
        };
        match call {
            _ if self.wait => {
                context.print(&wait(context, &call, self.timeout)?, |it| it.text.clone())
            }
            OpenQuestion::New(open) => notify::open(context, open, &[]),
            OpenQuestion::InThread(respond) => {
                let mut client = context.agent_client()?;
                let answered = client.call(&respond)?;
                tell_leftover(&mut client, &answered, warn)?;
                output::text(&format!("asked {}: {count} options", answered.thread))
            }
        }
    }
}

/// Puts a question to the operator, and waits for the answer.
pub fn wait(
    context: &Context,
    call: &OpenQuestion,
    timeout: Option<Duration>,
) -> Result<QuestionAnswer> {
    let timeout = timeout.unwrap_or(input::FOREVER);
    let tell = |client: &mut Client, answered: &Answered| tell_leftover(client, answered, warn);
    ask_and_wait(context.agent_client()?, call, timeout, CancellationToken::new(), tell)
}

/// The same for any caller. A card in a thread answers mail there, which `on_answered` is told of.
pub fn ask_and_wait(
    mut client: Client,
    call: &OpenQuestion,
    timeout: Duration,
    interrupt: CancellationToken,
    on_answered: impl FnOnce(&mut Client, &Answered) -> Result<()>,
) -> Result<QuestionAnswer> {
    let deadline = Instant::now() + timeout;
    client.deadline = Some(deadline.max(Instant::now() + STORE_TIMEOUT));
    let Asked { card, answered } = client.call(call)?;
    if let Some(answered) = answered {
        on_answered(&mut client, &answered)?;
    }
    client.close_store();
    if !client.has_serve() {
        output::warn("'mship serve' is not running; the question goes out when it starts");
    }
    client.wait_for_answer(card, deadline, interrupt)
}
