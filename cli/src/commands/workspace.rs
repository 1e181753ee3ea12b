//! `mship workspace`

use anyhow::Result;
use mship_config::{Registry, Workspace};
use mship_protocol::requests::{host::Serve, transfer::Purge};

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
                let workspace = registry.exactly(&name)?;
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

fn remove(context: &Context, workspace: &Workspace, delete_history: bool) -> Result<()> {
    let mut client = context.client_of(Some(workspace))?;
    while delete_history && client.call(&Purge {})? > 0 {}
    Registry::edit(&context.home, |registry| {
        registry.workspaces.retain(|other| other != workspace);
        Ok(())
    })?;
    client.call(&Serve { workspace: workspace.id.clone(), served: false })
}
