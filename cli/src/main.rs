//! The `mship` binary. Exit codes are decided here: 0 for success, 1 for failure, 2 for usage.

mod client;
mod commands;
mod context;
mod exit;
mod harness;
mod hooks;
mod identity;
mod input;
mod orphans;
mod output;
mod progress;
mod state_file;
mod tailscale;

use std::{env, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

use crate::{
    commands::{Command, Usage},
    context::{Context, Globals},
    exit::Exit,
    hooks::Hook,
    output::{Closed, warn},
};

/// A durable mailbox between your phone and the coding agent in your workspace.
#[derive(Parser)]
#[command(name = "mship", version, after_help = "Example:\n  mship setup")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

/// The same for hooks alone. They run around every tool call, and need not build the other commands.
#[derive(Parser)]
#[command(name = "mship")]
struct HookCli {
    #[command(subcommand)]
    hook: Hook,
    #[command(flatten)]
    globals: Globals,
}

impl Cli {
    fn from_args() -> Result<Cli, clap::Error> {
        if env::args_os().nth(1).is_some_and(|it| Hook::has_subcommand(&it.to_string_lossy())) {
            let HookCli { hook, globals } = HookCli::try_parse()?;
            return Ok(Cli { command: Command::Hook(hook), globals });
        }
        Cli::try_parse()
    }
}

fn main() -> ExitCode {
    let cli = match Cli::from_args() {
        Ok(cli) => cli,
        // A harness reads exit 2 from a hook as an order to block.
        Err(error) if hooks::is_hook(&Cli::command(), env::args_os().skip(1)) => {
            error.print().ok();
            return ExitCode::SUCCESS;
        }
        Err(error) => error.exit(),
    };
    let is_hook = cli.command.is_hook();
    match Context::new(cli.globals).and_then(|context| cli.command.run(&context)) {
        Ok(Exit::Success) => ExitCode::SUCCESS,
        Ok(Exit::Failure) => ExitCode::FAILURE,
        Ok(Exit::Wake) => ExitCode::from(2),
        Err(error) if error.is::<Closed>() => ExitCode::SUCCESS,
        Err(error) => {
            warn(format_args!("{error:#}"));
            match (is_hook, error.is::<Usage>()) {
                (true, _) => ExitCode::SUCCESS,
                (false, true) => ExitCode::from(2),
                (false, false) => ExitCode::FAILURE,
            }
        }
    }
}
