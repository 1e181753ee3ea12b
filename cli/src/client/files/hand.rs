//! Gives an agent a copy of each file of a message, where its harness reads it unasked.

use std::{
    env,
    io::Write,
    mem,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use mship_bridge::{AgentCopy, COPIES};
use mship_config::{checkout_root, in_main_checkout};
use mship_protocol::{Attachment, Message, preview, requests::files::NoteCopy};
use serde::Serialize;

use super::part_offsets;
use crate::{
    client::{Client, Mail, Unresponsive},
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

impl Client {
    pub fn hand_all_files(&mut self, mail: &mut Mail, hook: Option<&HookFolder>) {
        for mail in mail.threads.iter_mut().flat_map(|thread| &mut thread.messages) {
            mail.files = self.hand_files(&mut mail.message, hook);
        }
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
        check_time()?;
        let folder = match hook {
            Some(hook) => hook.folder.canonicalize()?,
            None => self.own_folder()?,
        };
        ensure!(folder.to_str().is_some(), "the path {} is not UTF-8", folder.display());
        let key = self.call(&NoteCopy { file: file.id.clone(), folder: folder.clone() })?;
        let copy = AgentCopy::prepare(&folder, &key, &file.name)
            .with_context(|| format!("cannot write to {}", folder.join(COPIES).display()))?;
        if !copy.exists(file.size) {
            copy.write(|target| {
                part_offsets(file).try_for_each(|offset| {
                    check_time()?;
                    anyhow::Ok(target.write_all(&self.download(file, offset)?)?)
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
            folder.join(COPIES).is_dir()
                || Some(*folder) == top
                || top.is_some() && [folder, &*in_main_checkout(folder)].contains(&&*workspace.path)
        };
        let own = current.ancestors().take_while(|folder| is_inside(folder)).find(is_own);
        Ok(own.unwrap_or(&current).to_owned())
    }
}
