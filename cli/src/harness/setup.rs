//! How a harness describes the files that `mship hooks install` changes for it.

use std::{
    env,
    path::{Path, PathBuf},
};

use serde_json::Value;

/// The commands that an agent may run unasked. None can act as the operator or add a device.
pub const AGENT_COMMANDS: [&str; 7] =
    ["inbox", "reply", "ask", "ack", "notify", "messages", "threads"];

/// The name of our MCP server in a harness's settings.
pub const SERVER: &str = "mship";

pub const SKILL: &str = "receiving-messages";

/// What an install is for: one project, or all of the user's.
#[derive(Clone)]
pub struct Target {
    /// The workspace's folder in one checkout. None for a global install.
    pub project: Option<Location>,
    /// The user's home folder.
    pub home: Location,
    /// The folders in which agents will use this install.
    pub folders: Vec<PathBuf>,
    /// An uninstall also wants the files that an install writes only on some condition.
    pub is_removal: bool,
}

impl Target {
    /// The project's folder, or for a global install the home folder.
    pub fn base(&self) -> &Location {
        self.project.as_ref().unwrap_or(&self.home)
    }

    /// `name` in the project's folder, or for a global install the harness's folder `user`.
    pub fn folder(&self, name: &str, user: Location) -> Location {
        self.project.as_ref().map_or(user, |project| project.join(name))
    }
}

/// A path, with the folder above it that an uninstall leaves in place even if it is empty.
#[derive(Clone)]
pub struct Location {
    pub root: PathBuf,
    pub path: PathBuf,
}

impl Location {
    pub fn new(root: &Path) -> Location {
        Location { root: root.to_owned(), path: root.to_owned() }
    }

    /// The folder that an environment variable names, if it is set.
    pub fn in_variable(name: &str) -> Option<Location> {
        let folder = std::path::absolute(env::var_os(name)?).ok()?;
        Some(Location::new(&folder))
    }

    pub fn join(&self, name: &str) -> Location {
        Location { root: self.root.clone(), path: self.path.join(name) }
    }
}

pub struct File {
    pub location: Location,
    /// Whether it is one user's own even in a project, and so may name their paths.
    pub is_private: bool,
    pub content: Content,
}

pub enum Content {
    /// Text that is all ours. It must have the words "Written by `mship hooks install`": a file
    /// without them is the user's, and is kept.
    Whole(String),
    /// JSON settings, in which these parts are ours.
    Json { parts: Vec<Part>, allows_comments: bool },
    /// TOML settings, in which our MCP server is one entry of `table`, with these `fields`.
    TomlServer { table: &'static str, fields: &'static str },
}

pub enum Part {
    /// The `version` that the file must state.
    Version(u32),
    /// The hooks in the harness's profile.
    Hooks,
    /// Texts in the list that `keys` lead to.
    Rules { keys: &'static [&'static str], rules: Vec<String> },
    /// Texts that are added to such a list only if the user has made it.
    ExtraRules { keys: &'static [&'static str], rules: Vec<String> },
    /// Texts that such a list must not have, so that an install removes them too.
    UnwantedRules { keys: &'static [&'static str], rules: Vec<String> },
    /// Our entry in `mcpServers`, with these fields besides its `command`.
    Server(Value),
}

impl File {
    pub fn new(location: Location, content: Content) -> File {
        File { location, is_private: false, content }
    }

    pub fn json(location: Location, parts: Vec<Part>) -> File {
        File::new(location, Content::Json { parts, allows_comments: false })
    }

    pub fn json_with_comments(location: Location, parts: Vec<Part>) -> File {
        File::new(location, Content::Json { parts, allows_comments: true })
    }

    /// The skill, under `folder/skills`. Harnesses read each other's folders, so all get one text.
    pub fn skill(folder: &Location) -> File {
        let text = include_str!("../hooks/install/skill.md");
        File::new(folder.join(&format!("skills/{SKILL}/SKILL.md")), Content::Whole(text.into()))
    }

    pub fn private(self) -> File {
        File { is_private: true, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.location.path
    }
}
