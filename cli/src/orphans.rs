//! Mailboxes that no folder leads to: its workspace was moved, or the list of workspaces is lost.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use mship_config::{Home, Registry, id_stem};
use mship_protocol::{
    WorkspaceId,
    requests::store::{MailboxSize, Mailboxes},
};

use crate::client::Client;

pub struct Orphan {
    id: WorkspaceId,
    threads: u64,
    /// The folder that has gone. None if it is not even registered.
    folder: Option<PathBuf>,
}

pub fn find(client: &mut Client, home: &Home) -> Result<Vec<Orphan>> {
    // In this order, since a workspace is registered before it gets its mailbox.
    let (mailboxes, registry) = (client.call(&Mailboxes {})?, Registry::load(home)?);
    let orphan = |MailboxSize { workspace: id, threads }| {
        let folder = registry.by_id(id.as_str()).map(|workspace| workspace.path.clone());
        folder.as_ref().is_none_or(|it| !it.exists()).then_some(Orphan { id, threads, folder })
    };
    Ok(mailboxes.into_iter().filter_map(orphan).collect())
}

impl Orphan {
    /// Whether this has history, and is likely to be the mailbox of the project in `folder`.
    pub fn may_belong_to(&self, folder: &Path) -> bool {
        // With no folder to compare, any project may be the one.
        self.threads > 0 && self.folder.as_ref().is_none_or(|gone| id_stem(gone) == id_stem(folder))
    }
}

impl fmt::Display for Orphan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Orphan { id, threads, folder } = self;
        write!(f, "the mailbox '{id}', with {threads} threads, ")?;
        match folder {
            Some(folder) => {
                write!(f, "belongs to {}, which has gone or is not mounted", folder.display())
            }
            None => write!(f, "belongs to no folder"),
        }?;
        write!(f, "; 'mship init --id {id}' in its project's folder brings it back")
    }
}
