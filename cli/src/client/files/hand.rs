//! Gives an agent a copy of each file of a message, where its harness reads it unasked.

use std::{
    env,
    io::Write,
    mem,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use mship_bridge::{AgentCopy, COPIES};
use mship_config::{checkout_root, in_main_checkout};
use mship_protocol::{Attachment, FileKey, Message, ThreadId, preview, requests::files::NoteCopy};
use serde::Serialize;

use super::part_offsets;
use crate::{
    client::{Client, Mail, MailMessage, Unresponsive},
    output,
};

/// A file of a message as an agent is shown it.
#[derive(Serialize)]
pub struct HandedFile {
    #[serde(flatten)]
    file: Attachment,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Path(PathBuf),
    Error(String),
    /// A hook had no time for it, or `serve` did not answer. This command copies it.
    Pending(String),
}

/// What a hook knows better than a command.
pub struct HookFolder {
    /// The folder that the harness takes for the project.
    pub folder: PathBuf,
    /// Copying ends then.
    pub deadline: Instant,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no time to copy it")]
struct OutOfTime;

impl HandedFile {
    pub fn is_pending(&self) -> bool {
        matches!(self.outcome, Outcome::Pending(_))
    }

    fn line(&self) -> String {
        let name = preview(&self.file.name);
        output::inline(&match &self.outcome {
            Outcome::Path(path) => format!("[Attached file: {}]", path.display()),
            Outcome::Error(error) => format!("[Attached file {name:?} cannot be given: {error}]"),
            Outcome::Pending(command) => {
                format!("[Attached file {name:?}: `{command}` gives its path]")
            }
        })
    }
}

/// `text`, and below it a line for each of `files`.
pub fn lines_of(text: &str, files: &[HandedFile]) -> String {
    let text = Some(text.to_owned()).filter(|text| !text.is_empty());
    itertools::join(text.into_iter().chain(files.iter().map(HandedFile::line)), "\n")
}

/// As many of the lines of `files` as fit whole in `bytes`, and a last one for those that do not.
pub fn lines_within(files: &[HandedFile], bytes: usize, thread: &ThreadId) -> String {
    let with_first = |count: usize| {
        let rest = (count < files.len()).then(|| {
            let rest = files.len() - count;
            format!("[Attached files not shown here: {rest}. `mship messages {thread}` gives their paths.]")
        });
        files[..count].iter().map(HandedFile::line).chain(rest).join("\n")
    };
    let fitting = (1..=files.len()).rev().map(with_first).find(|lines| lines.len() <= bytes);
    fitting.unwrap_or_else(|| with_first(0))
}

impl Client {
    /// Hands over the files of the messages that are `wanted`. A hook may run out of time, so new
    /// mail goes first, and of that the messages with the fewest bytes.
    pub fn hand_all_files(
        &mut self,
        mail: &mut Mail,
        wanted: impl Fn(&MailMessage) -> bool,
        hook: Option<&HookFolder>,
    ) {
        let bytes = |mail: &MailMessage| mail.message.files.iter().map(|it| it.size).sum::<u64>();
        let messages = mail.threads.iter_mut().flat_map(|thread| &mut thread.messages);
        let deadline = self.deadline;
        self.deadline = hook.map(|hook| hook.deadline).or(deadline);
        for mail in messages.filter(|it| wanted(it)).sorted_by_key(|it| (!it.is_new(), bytes(it))) {
            mail.files = self.hand_files(&mut mail.message, hook);
        }
        self.deadline = deadline;
    }

    /// Takes the files out of `message`. One that cannot be copied does not hold the message back.
    pub fn hand_files(
        &mut self,
        message: &mut Message,
        hook: Option<&HookFolder>,
    ) -> Vec<HandedFile> {
        let files = mem::take(&mut message.files);
        let hand = |file| {
            let outcome = match self.copy(&file, hook) {
                Ok(path) => Outcome::Path(path),
                Err(error) if error.is::<OutOfTime>() || error.is::<Unresponsive>() => {
                    Outcome::Pending(format!("mship messages {}", message.thread_id))
                }
                Err(error) => Outcome::Error(format!("{error:#}")),
            };
            HandedFile { file, outcome }
        };
        files.into_iter().map(hand).collect()
    }

    fn copy(&mut self, file: &Attachment, hook: Option<&HookFolder>) -> Result<PathBuf> {
        let check_time = || {
            ensure!(hook.is_none_or(|hook| Instant::now() < hook.deadline), OutOfTime);
            Ok(())
        };
        let folder = match hook {
            Some(hook) => hook.folder.canonicalize()?,
            None => self.own_folder()?,
        };
        ensure!(folder.to_str().is_some(), "the path {} is not UTF-8", folder.display());
        if let Err(late) = check_time() {
            let key = self.workspace.as_ref().map(|workspace| FileKey::of(workspace, file));
            let earlier = key.and_then(|key| AgentCopy::open(&folder, &key, &file.name).ok());
            return earlier.filter(|it| it.exists(file.size)).map(|it| it.path).ok_or(late);
        }
        let key = self.call(&NoteCopy { file: file.clone(), folder: folder.clone() })?;
        let copy = AgentCopy::prepare(&folder, &key, &file.name)
            .with_context(|| format!("cannot write to {}", folder.join(COPIES).display()))?;
        if !copy.exists(file.size) {
            copy.write(file.size, |target| {
                part_offsets(file).try_for_each(|offset| {
                    check_time()?;
                    let part = self.download(file, offset)?;
                    self.share_store(part.len());
                    anyhow::Ok(target.write_all(&part)?)
                })
            })?;
            // With no `serve`, other commands get their turn at the store.
            self.close_store();
        }
        Ok(copy.path)
    }

    /// The nearest folder upwards that has copies already or is the workspace's place in a checkout.
    /// Without git, the current folder stands for the agent's.
    fn own_folder(&self) -> Result<PathBuf> {
        let (registry, workspace) = self.registered_workspace()?;
        let is_inside = |folder: &Path| registry.around(folder).is_ok_and(|it| *it == workspace);
        let Some(current) = env::current_dir().ok().filter(|folder| is_inside(folder)) else {
            return Ok(workspace.path);
        };
        let top = checkout_root(&current);
        let is_own = |folder: &&Path| {
            let has_copies = folder.join(COPIES).is_dir();
            let is_checkout_top = Some(*folder) == top;
            let is_workspace_folder =
                *folder == workspace.path || in_main_checkout(folder) == workspace.path;
            has_copies || is_checkout_top || (top.is_some() && is_workspace_folder)
        };
        let own = current.ancestors().take_while(|folder| is_inside(folder)).find(is_own);
        Ok(own.unwrap_or(&current).to_owned())
    }
}
