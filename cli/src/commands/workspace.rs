//! `mship workspace`

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use mship_config::{Registry, Workspace};
use mship_protocol::requests::{host::Serve, store::Mailboxes, transfer::Purge};

use crate::{context::Context, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship workspace list")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the workspaces
    #[command(after_help = "Example:\n  mship workspace list")]
    List,
    /// Stop serving a workspace; its history stays, and 'mship init --id ID' brings it back
    #[command(after_help = "Example:\n  mship workspace remove api")]
    Remove {
        /// The workspace's id or folder
        #[arg(value_name = "ID|PATH")]
        name: String,

        /// Also delete all of its threads, for good
        #[arg(long)]
        delete_history: bool,
    },
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let registry = Registry::load(&context.home)?;
        match self.action {
            Action::List => context.print(&registry.workspaces, |all| {
                let line = |it: &Workspace| format!("{:24}  {}", it.id, it.path.display());
                output::list(all.iter().map(line), "\n", "no workspaces")
            }),
            Action::Remove { name, delete_history } => {
                let workspace = &match registry.exactly(&name) {
                    Ok(workspace) => workspace.clone(),
                    Err(unknown) => unregistered(context, &name)?.ok_or(unknown)?,
                };
                remove(context, workspace, delete_history)?;
                context.print(workspace, |Workspace { id, .. }| match delete_history {
                    true => format!("removed {id} and its history"),
                    false => {
                        format!("removed {id}; 'mship init --id {id}' brings its history back")
                    }
                })
            }
        }
    }
}

/// The workspace of a mailbox that belongs to no folder.
fn unregistered(context: &Context, id: &str) -> Result<Option<Workspace>> {
    let mailboxes = context.client_of(None)?.call(&Mailboxes {})?;
    let found = mailboxes.into_iter().find(|mailbox| mailbox.workspace.as_str() == id);
    Ok(found.map(|it| Workspace { id: it.workspace, path: PathBuf::new() }))
}

fn remove(context: &Context, workspace: &Workspace, delete_history: bool) -> Result<()> {
    let mut client = context.client_of(Some(workspace))?;
    client.call(&Serve { workspace: workspace.id.clone(), served: true })?;
    while delete_history && client.call(&Purge {})? > 0 {}
    Registry::edit(&context.home, |registry| {
        registry.workspaces.retain(|other| other != workspace);
        Ok(())
    })?;
    client.call(&Serve { workspace: workspace.id.clone(), served: false })?;
    client.finish_deleting().with_context(|| format!("removed {}", workspace.id))
}
