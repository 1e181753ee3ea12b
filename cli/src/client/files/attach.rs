//! Sends local files with a message, and decides which an agent may send.

use std::{
    env,
    fs::File,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use mship_bridge::{StoredFile, open_folder};
use mship_protocol::{Attachment, FileId, limits, requests::agent::OwnWorkspace};
use rustix::fs::{Mode, OFlags};

use crate::{client::Client, input};

// The text and files of a command that writes a message. A doc comment here would replace its help.
#[derive(clap::Args)]
pub struct Content {
    /// Attach this file; may be repeated. reply and notify take only those in the workspace or /tmp
    #[arg(long = "file", value_name = "PATH")]
    pub files: Vec<PathBuf>,

    /// Markdown, or - to read standard input. With --file it may be left out
    #[arg(allow_hyphen_values = true, required_unless_present = "files")]
    text: Option<String>,
}

impl Content {
    pub fn text(&self) -> Result<String> {
        input::text_or_files(self.text.clone().unwrap_or_default(), self.files.len())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attacher {
    /// May attach any regular file.
    Operator,
    /// Runs its commands unasked, so they must not read more than its harness lets it.
    Agent,
}

/// Opening a named pipe must not wait for a writer.
const READ: OFlags = OFlags::NONBLOCK.union(OFlags::CLOEXEC).union(OFlags::NOCTTY);

impl Client {
    /// Uploads the files at `paths`, and has `send` write the message that carries them.
    pub fn with_files<T>(
        &mut self,
        paths: &[PathBuf],
        attacher: Attacher,
        send: impl FnOnce(&mut Client, Vec<Attachment>) -> Result<T>,
    ) -> Result<T> {
        if paths.is_empty() {
            return send(self, Vec::new());
        }
        // This changes to the calling agent's workspace, which is where the files have to go.
        self.call(&OwnWorkspace {})?;
        let cannot = |path: &Path| format!("cannot attach {}", path.display());
        let open = |path: &PathBuf| self.open(path, attacher).with_context(|| cannot(path));
        let (files, sources): (Vec<_>, Vec<_>) = paths.iter().map(open).try_collect()?;
        Attachment::check_all(&files)?;

        let uploaded =
            itertools::izip!(paths, &files, &sources).try_for_each(|(path, file, source)| {
                self.upload_whole(file, source).with_context(|| cannot(path))
            });
        let sent = uploaded.and_then(|()| send(self, files.clone()));
        self.cancel_uploads(files.iter().map(|file| &file.id));
        sent
    }

    fn open(&self, path: &Path, attacher: Attacher) -> Result<(Attachment, File)> {
        let source = match attacher {
            Attacher::Operator => File::from(rustix::fs::open(path, READ, Mode::empty())?),
            Attacher::Agent => self.open_confined(&path.canonicalize()?)?,
        };
        let metadata = source.metadata()?;
        ensure!(metadata.is_file(), "it is not a regular file");
        let file = Attachment {
            id: FileId::random(),
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            media_type: mime_guess::from_path(path).first_or_octet_stream().to_string(),
            size: metadata.len(),
        };
        Ok((file, source))
    }

    /// Opens `path`, which has no symbolic links, if an agent may attach it. A link that is put on
    /// the way meanwhile is not followed.
    fn open_confined(&self, path: &Path) -> Result<File> {
        let (registry, workspace) = self.registered_workspace()?;
        let (folder, name) =
            path.parent().zip(path.file_name()).context("it is not a regular file")?;
        let own = [self.home.store(), self.home.settings()].map(|file| file.with_file_name(""));
        let own = own.into_iter().chain([StoredFile::folder_beside(&self.home.store())]);
        ensure!(
            !own.flat_map(|it| it.canonicalize()).contains(folder),
            "it is one of mship's own files"
        );

        let temporary = temporary_folders();
        let user_home = env::home_dir().and_then(|it| it.canonicalize().ok());
        let is_temporary = |folder: &Path| {
            temporary.iter().any(|it| folder.starts_with(it))
                && !user_home.as_ref().is_some_and(|it| folder.starts_with(it))
        };
        let is_allowed = |folder: &&Path| {
            is_temporary(folder) || registry.around(folder).is_ok_and(|it| *it == workspace)
        };
        let top = folder.ancestors().take_while(is_allowed).last().context(
            "only files in the workspace, its worktrees or /tmp can be attached; copy it there",
        )?;
        let folder = open_folder(top, folder.strip_prefix(top)?)?;
        Ok(rustix::fs::openat(folder, name, READ | OFlags::NOFOLLOW, Mode::empty())?.into())
    }

    /// Goes on from wherever the host says, which is further back if `serve` was killed.
    fn upload_whole(&mut self, file: &Attachment, source: &File) -> Result<()> {
        let mut received = self.upload(file, 0, &[])?;
        while received < file.size {
            let mut body = vec![0; (file.size - received).min(limits::BODY_BYTES as u64) as usize];
            source.read_exact_at(&mut body, received).context("it cannot be read to its end")?;
            received = self.upload(file, received, &body)?;
            self.share_store(body.len());
        }
        // With no `serve`, other commands get their turn at the store.
        self.close_store();
        Ok(())
    }
}

/// The agent can set `TMPDIR`, so that counts only if it is the folder that macOS gives each user.
fn temporary_folders() -> Vec<PathBuf> {
    let named = env::temp_dir().canonicalize().unwrap_or_default();
    let is_per_user = |it: &&Path| it.starts_with("/private/var/folders") && it.ends_with("T");
    let folders = ["/tmp", "/var/tmp"].map(Path::new).into_iter();
    folders.chain(named.ancestors().find(is_per_user)).flat_map(Path::canonicalize).collect()
}
