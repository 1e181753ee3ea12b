//! `mship confirm`

use std::time::Duration;

use anyhow::Result;
use mship_protocol::{Decision, Kind, requests::scripts::OpenQuestion};

use super::{ask, notify::Heading};
use crate::{context::Context, exit::Exit, input};

const OPTIONS: [&str; 2] = ["Yes", "No"];
const YES: usize = 0;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship confirm 'Deploy?' && make deploy")]
pub struct Args {
    /// Markdown, or - to read standard input
    #[arg(allow_hyphen_values = true)]
    question: String,

    #[command(flatten)]
    heading: Heading,

    /// Seconds to wait [default: until it is answered]
    #[arg(long, value_name = "SECONDS", value_parser = input::seconds)]
    timeout: Option<Duration>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let decision = Decision {
            options: OPTIONS.map(String::from).into(),
            recommended: None,
            allow_free_text: false,
            multi: false,
        };
        let call = self.heading.above(input::text(self.question)?, Kind::Decision, Some(decision));
        let answer = ask::wait(context, &OpenQuestion::New(call), self.timeout)?;
        Exit::after(context.print(&answer, |it| it.text.clone()), answer.options == [YES])
    }
}
