//! `mship init`

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use itertools::Itertools;
use mship_config::{Registry, Workspace, can_be_workspace, checkout_root};
use mship_protocol::{WorkspaceId, requests::host::Serve};

use crate::{
    client::{Client, start_bridge_anew},
    context::Context,
    orphans, output,
};

const FOR_NEW: &str = "For a new, empty mailbox, give --id a new name.";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship init --id api")]
pub struct Args {
    /// The workspace's id in topics [default: the folder's name with a random tail]
    #[arg(long)]
    id: Option<WorkspaceId>,

    /// If the store has gone, start again with empty mailboxes and no devices
    #[arg(long)]
    new_store: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let folder = Path::new(context.named.as_deref().unwrap_or("."));
        if self.new_store {
            let store = context.home.store();
            let is_there = store.symlink_metadata().is_ok();
            ensure!(
                !is_there,
                "{} is there, as a file or a link; move it away first",
                store.display()
            );
            let bridge = start_bridge_anew(&context.home)?;
            let bridge = bridge.context("stop 'mship serve' first")?;
            drop(Client::of_bridge(&context.home, bridge)?);
        }
        let workspace = register(context, folder, self.id, || context.client_of(None))?;
        announce(context, &workspace)?;
        context.print(&workspace, |it| format!("workspace {it}"))
    }
}

/// The folder of the workspace that `name` is or lies in, else its git root, else itself.
pub fn project_folder(registry: &Registry, name: &str) -> Result<PathBuf> {
    Ok(match (registry.named(name), Path::new(name).canonicalize()) {
        (Ok(workspace), _) => workspace.path.clone(),
        (Err(_), Ok(here)) => {
            checkout_root(&here).filter(|it| can_be_workspace(it)).unwrap_or(&here).into()
        }
        (Err(unknown), Err(_)) => bail!(unknown),
    })
}

/// Makes `folder` a workspace, unless it is one. A project whose mailbox is orphaned does not get
/// an empty one in its place.
pub fn register(
    context: &Context,
    folder: &Path,
    id: Option<WorkspaceId>,
    connect: impl FnOnce() -> Result<Client>,
) -> Result<Workspace> {
    let registry = Registry::load_for(&context.home, folder)?;
    let workspace = registry.clone().add(folder, id.clone())?;
    if !registry.workspaces.contains(&workspace) {
        if let Some(Workspace { id, path }) =
            registry.former(&workspace.path).filter(|_| id.is_none())
        {
            bail!(
                "this folder was the workspace '{id}', and another is now at {}. To take the mailbox \
                along, run 'mship workspace remove {id}' and 'mship init --id {id}'.\n{FOR_NEW}",
                path.display()
            );
        }
        let mut orphans = orphans::find(&mut connect()?, &context.home)?;
        orphans.retain(|_| id.is_none());
        ensure!(
            !orphans.iter().any(|orphan| orphan.may_belong_to(&workspace.path)),
            "{}\n{FOR_NEW}",
            orphans.iter().join("\n")
        );
        orphans.iter().for_each(output::warn);
    }
    Ok(Registry::edit(&context.home, |registry| registry.add(folder, id))?)
}

/// Has the bridge serve a workspace that was just registered.
pub fn announce(context: &Context, workspace: &Workspace) -> Result<()> {
    context.client_of(None)?.call(&Serve { workspace: workspace.id.clone(), served: true })
}
