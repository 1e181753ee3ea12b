//! One file for each command.

mod ack;
mod app;
mod ask;
mod delete;
mod device;
mod doctor;
mod export;
mod import;
mod inbox;
pub mod init;
mod manual;
mod mcp;
mod messages;
pub mod pair;
mod reply;
mod send;
mod service;
mod status;
mod threads;
mod wait;
mod watch;
mod workspace;

use anyhow::Result;

use crate::{context::Context, hooks, serve};

#[derive(clap::Subcommand)]
pub enum Command {
    Serve(Box<serve::Args>),
    Init(init::Args),
    Status(status::Args),
    Inbox(inbox::Args),
    Reply(reply::Args),
    Ask(ask::Args),
    Ack(ack::Args),
    Messages(messages::Args),
    Threads(threads::Args),
    Watch(watch::Args),
    Send(send::Args),
    Pair(pair::Args),
    App(app::Args),
    Device(device::Args),
    Hooks(hooks::install::Args),
    Mcp(mcp::Args),
    Doctor(doctor::Args),
    Service(service::Args),
    Workspace(workspace::Args),
    Export(export::Args),
    Import(import::Args),
    Delete(delete::Args),
    Completions(manual::Completions),
    Man(manual::Man),
    #[command(flatten)]
    Hook(hooks::Hook),
}

/// How a command ended that has nothing more to say.
pub enum Exit {
    Success,
    Failure,
    /// An idle hook has mail for its agent. Claude Code takes exit code 2 for that.
    Wake,
}

/// Arguments that clap accepts and the command does not.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

impl Command {
    pub fn is_hook(&self) -> bool {
        matches!(self, Command::Hook(_))
    }

    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Command::Status(args) => return args.run(context),
            Command::Send(args) => return args.run(context),
            Command::Doctor(args) => return args.run(context),
            Command::Import(args) => return args.run(context),
            Command::Hook(hook) => return hook.run(context),
            Command::Serve(args) => args.run(context),
            Command::Init(args) => args.run(context),
            Command::Inbox(args) => args.run(context),
            Command::Reply(args) => args.run(context),
            Command::Ask(args) => args.run(context),
            Command::Ack(args) => args.run(context),
            Command::Messages(args) => args.run(context),
            Command::Threads(args) => args.run(context),
            Command::Pair(args) => args.run(context),
            Command::Watch(args) => args.run(context),
            Command::App(args) => args.run(context),
            Command::Device(args) => args.run(context),
            Command::Hooks(args) => args.run(context),
            Command::Mcp(args) => args.run(context),
            Command::Service(args) => args.run(context),
            Command::Workspace(args) => args.run(context),
            Command::Export(args) => args.run(context),
            Command::Delete(args) => args.run(context),
            Command::Completions(args) => args.run(),
            Command::Man(args) => args.run(),
        }?;
        Ok(Exit::Success)
    }
}
