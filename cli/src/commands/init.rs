//! `mship init`

use std::path::Path;

use anyhow::Result;
use mship_config::{Registry, Workspace};
use mship_protocol::{WorkspaceId, requests::host::Serve};

use crate::context::Context;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship init --id api")]
pub struct Args {
    /// The workspace's id in topics [default: the folder's name with a random tail]
    #[arg(long)]
    id: Option<WorkspaceId>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let folder = Path::new(context.named.as_deref().unwrap_or("."));
        let workspace = Registry::edit(&context.home, |registry| registry.add(folder, self.id))?;
        announce(context, &workspace)?;
        context.print(&workspace, |it| format!("workspace {it}"))
    }
}

/// Has the bridge serve a workspace that was just registered.
pub fn announce(context: &Context, workspace: &Workspace) -> Result<()> {
    context.client_of(None)?.call(&Serve { workspace: workspace.id.clone(), served: true })
}
