//! One file for each command.

mod ack;
mod agents;
mod app;
mod ask;
mod assign;
mod backup;
mod confirm;
mod delete;
mod device;
mod doctor;
mod export;
mod import;
mod inbox;
mod init;
mod manual;
mod mcp;
mod messages;
mod notify;
mod pair;
mod presence;
mod reply;
mod send;
mod serve;
mod service;
mod setup;
mod status;
mod stop;
mod threads;
mod wait;
mod watch;
mod workspace;

use anyhow::Result;

use crate::{context::Context, exit::Exit, hooks};

// Hooks run after every tool call, so only the chosen command's arguments are built.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Set everything up, from this project to a paired phone that gets notifications
    Setup(Box<setup::Args>),
    /// Run the mailbox for all of your workspaces, and make this folder one if it is in none
    Serve(Box<serve::Args>),
    /// Make this folder a workspace
    Init(init::Args),
    /// Say whether `serve` runs, where, and who is listening; exit 1 if it does not run
    Status(status::Args),
    /// Show every unanswered message, newest thread first
    Inbox(inbox::Args),
    /// Reply in a thread, which answers the messages that you were shown
    Reply(reply::Args),
    /// Ask the operator for a decision
    Ask(ask::Args),
    /// Tell the operator something, in a new thread
    Notify(notify::Args),
    /// Ask the operator Yes or No and wait; exit 0 only for Yes
    Confirm(confirm::Args),
    /// Answer the messages that you were shown, without a reply
    Ack(ack::Args),
    /// Show a whole thread
    Messages(messages::Args),
    /// List threads, newest first
    Threads(threads::Args),
    /// Follow the workspace's changes and agents until interrupted; one JSON line each when piped
    Watch(watch::Args),
    /// Write to the inbox as the operator, and print the receipt
    Send(send::Args),
    /// List the workspace's agents, and what each is doing
    Agents(agents::Args),
    /// Give a thread and its unanswered mail to an agent, or to the lease
    Assign(assign::Args),
    /// End an agent's turn, and refuse its tools until it gets a typed prompt or new mail
    Stop(stop::Args),
    /// Show or set whether you are at the desk, where pushes wait
    Presence(presence::Args),
    /// Show a code that pairs one phone; --workspace confines the phone to one workspace
    Pair(pair::Args),
    /// Work with the phone app
    App(app::Args),
    /// Manage the credentials that may connect over the network
    Device(device::Args),
    /// Set up agents, here or in every workspace, to be woken by mail and to ask you for approvals
    Hooks(hooks::install::Args),
    /// Serve the agent's commands as MCP tools on standard input and output
    Mcp(mcp::Args),
    /// Check the whole way from phone to agent, and say what to do about each fault
    Doctor(doctor::Args),
    /// Keep 'mship serve' running, as a systemd user unit or a launchd agent
    Service(service::Args),
    /// List or remove workspaces
    Workspace(workspace::Args),
    /// Print the workspace's whole history as JSON Lines, one message a line
    Export(export::Args),
    /// Add history to the workspace; what it has already is left alone
    Import(import::Args),
    /// Copy everything to a folder that works as MSHIP_HOME, also while 'mship serve' runs
    Backup(backup::Args),
    /// Delete a thread for good: from the store, the retained reply and paired apps
    Delete(delete::Args),
    /// Print a script that completes mship's commands in a shell
    Completions(manual::Completions),
    /// Print the man page, or write one for each command into a folder
    Man(manual::Man),
    #[command(flatten)]
    Hook(hooks::Hook),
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
            Command::Setup(args) => return args.run(context),
            Command::Status(args) => return args.run(context),
            Command::Send(args) => return args.run(context),
            Command::Confirm(args) => return args.run(context),
            Command::Doctor(args) => return args.run(context),
            Command::Import(args) => return args.run(context),
            Command::Hook(hook) => return hook.run(context),
            Command::Serve(args) => args.run(context),
            Command::Init(args) => args.run(context),
            Command::Inbox(args) => args.run(context),
            Command::Reply(args) => args.run(context),
            Command::Ask(args) => args.run(context),
            Command::Notify(args) => args.run(context),
            Command::Ack(args) => args.run(context),
            Command::Messages(args) => args.run(context),
            Command::Threads(args) => args.run(context),
            Command::Agents(args) => args.run(context),
            Command::Assign(args) => args.run(context),
            Command::Stop(args) => args.run(context),
            Command::Presence(args) => args.run(context),
            Command::Pair(args) => args.run(context),
            Command::Watch(args) => args.run(context),
            Command::App(args) => args.run(context),
            Command::Device(args) => args.run(context),
            Command::Hooks(args) => args.run(context),
            Command::Mcp(args) => args.run(context),
            Command::Service(args) => args.run(context),
            Command::Workspace(args) => args.run(context),
            Command::Export(args) => args.run(context),
            Command::Backup(args) => args.run(context),
            Command::Delete(args) => args.run(context),
            Command::Completions(args) => args.run(),
            Command::Man(args) => args.run(),
        }?;
        Ok(Exit::Success)
    }
}
