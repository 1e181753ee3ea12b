//! `mship setup`: from a project to a paired phone.
//!
//! Each [`Step`] is planned first, with nothing changed. The user confirms the plan, and the steps
//! run in order, whether or not an earlier one failed. `--undo` is another list of steps.

mod address;
mod broker;
mod dialogue;
mod hooks;
mod pairing;
mod push;
mod record;
mod running;
mod service;
mod settings;
mod workspace;

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, bail};
use mship_protocol::Call;

use super::Usage;
use crate::{client::Client, context::Context, exit::Exit, input};
use dialogue::{Dialogue, Status};
use record::Record;
use running::RunningServe;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship setup")]
pub struct Args {
    /// Ask nothing, and make the changes
    #[arg(long, short)]
    yes: bool,

    /// Print what would be changed, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Take back what setup has changed. Workspaces, history and paired devices stay
    #[arg(long, conflicts_with_all = ["via", "pair", "broker"])]
    undo: bool,

    /// How the phone reaches this host [default: as it does now, else Tailscale if it is installed]
    #[arg(long, value_name = "ROUTE")]
    via: Option<address::Via>,

    /// Pair a phone although one is paired already
    #[arg(long)]
    pair: bool,

    /// Seconds to wait for the phone to pair, and again for it to turn notifications on
    #[arg(long, default_value = "600", value_name = "SECONDS", value_parser = input::seconds)]
    timeout: Duration,

    #[command(flatten)]
    broker_args: broker::BrokerArgs,
}

struct Step {
    name: &'static str,
    plan: Result<Plan>,
}

enum Plan {
    /// Nothing has to change, and the text says how things are.
    Keep(String),
    /// The text says what will change. The action returns what came of it.
    Change(String, Action),
}

type Action = Box<dyn FnOnce(&mut Session) -> Result<String>>;

impl Plan {
    fn change(
        text: impl Into<String>,
        action: impl FnOnce(&mut Session) -> Result<String> + 'static,
    ) -> Plan {
        Plan::Change(text.into(), Box::new(action))
    }
}

/// What the steps of one run share.
struct Session {
    context: Context,
    dialogue: Dialogue,
    record: Record,
    /// `serve` has to start again, since its settings or its route have changed.
    needs_restart: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut session = Session {
            context: context.clone(),
            dialogue: Dialogue::new(context.json, self.yes || self.dry_run),
            record: Record::load(&context.home)?,
            needs_restart: false,
        };
        let steps = if self.undo { undo_steps(&session) } else { self.steps(&session) };
        let has_changes = steps.iter().any(|step| matches!(step.plan, Ok(Plan::Change(..))));
        if self.dry_run || (has_changes && !self.yes) {
            self.show_plan(&mut session.dialogue, &steps)?;
            if self.dry_run {
                return Ok(Exit::Success);
            }
            if !session.dialogue.can_ask {
                bail!(Usage("nothing was changed; add --yes, or run this on a terminal".into()));
            }
            if !session.dialogue.confirm("Go ahead?")? {
                bail!("nothing was changed");
            }
        }

        for Step { name, plan } in steps {
            let outcome = plan.and_then(|plan| match plan {
                Plan::Keep(text) => Ok(text),
                Plan::Change(_, action) => action(&mut session),
            });
            session.dialogue.report(name, outcome)?;
        }
        if !self.undo {
            self.connect_phone(&mut session)?;
        }
        let dialogue = &session.dialogue;
        let printed = dialogue.remark(match (dialogue.has_failed, self.undo) {
            (true, _) => "\nFix what failed, and run this again. What is done stays done.",
            (false, true) => "\nYour workspaces, history and paired devices stay.",
            (false, false) if dialogue.has_warned => "\nDone, except for the warnings above.",
            (false, false) => "\nAll set. For another project, run 'mship init' in its folder.",
        });
        Exit::after(printed, !dialogue.has_failed)
    }

    fn steps(&self, session: &Session) -> Vec<Step> {
        let context = &session.context;
        let address = address::plan(session, self.via, &self.broker_args);
        let service = service::plan(context, matches!(address, Ok(Plan::Change(..))));
        let outdated = running::find(context).ok().flatten().filter(RunningServe::is_other_version);
        let saving = outdated.as_ref().and_then(|serve| serve.save_flags(&context.home));

        let mut host = Vec::from_iter(saving.map(|plan| Step { name: "settings", plan }));
        host.push(Step { name: "address", plan: address });
        host.push(Step { name: "service", plan: service });
        let mut project = vec![Step { name: "workspace", plan: workspace::plan(context) }];
        project.extend(hooks::plans(context).into_iter().map(|plan| Step { name: "hooks", plan }));
        // A `serve` of another version registers nothing, and a first one needs a workspace.
        let order = if outdated.is_some() { [host, project] } else { [project, host] };
        order.into_iter().flatten().collect()
    }

    fn connect_phone(&self, session: &mut Session) -> Result<()> {
        match pairing::run(session, self.pair, self.timeout) {
            Ok(devices) if devices.is_empty() => Ok(()),
            Ok(devices) => push::run(session, &devices, self.timeout)
                .or_else(|error| session.dialogue.report("push", Err(error))),
            Err(error) => session.dialogue.report("phone", Err(error)),
        }
    }

    fn show_plan(&self, dialogue: &mut Dialogue, steps: &[Step]) -> Result<()> {
        for Step { name, plan } in steps {
            match plan {
                Ok(Plan::Keep(text)) => dialogue.say(name, Status::Ok, text)?,
                Ok(Plan::Change(text, _)) => dialogue.say(name, Status::Planned, text)?,
                Err(error) => dialogue.say(name, Status::Warning, format_args!("{error:#}"))?,
            }
        }
        if !self.undo {
            let text = "pair a phone unless one is paired, and send it a test notification";
            dialogue.say("phone", Status::Planned, text)?;
        }
        Ok(())
    }
}

fn undo_steps(session: &Session) -> Vec<Step> {
    let mut steps = Vec::new();
    steps.extend(service::undo(session).map(|plan| Step { name: "service", plan: Ok(plan) }));
    steps.extend(address::undo(session).map(|plan| Step { name: "address", plan: Ok(plan) }));
    steps.extend(hooks::undo(session).into_iter().map(|plan| Step { name: "hooks", plan }));
    if steps.is_empty() {
        steps.push(Step { name: "undo", plan: Ok(Plan::Keep("setup has changed nothing".into())) });
    }
    steps
}

fn call<C: Call>(client: &mut Client, call: &C) -> Result<C::Output> {
    client.call_serve(call)?.context("'mship serve' has stopped; see 'mship doctor'")
}

/// Calls `check` until it returns something, for at most `limit`. `serve` has no event for its own
/// start, nor for a pairing or a subscription.
fn wait_for<T>(limit: Duration, mut check: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let began = Instant::now();
    loop {
        let found = check()?;
        if found.is_some() || began.elapsed() >= limit {
            return Ok(found);
        }
        thread::sleep(Duration::from_millis(100));
    }
}
