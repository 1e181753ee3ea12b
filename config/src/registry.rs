//! The list of workspaces. It is a file of its own so that any command can find its workspace at
//! once, whoever holds the store.

use std::{
    collections::BTreeMap,
    env, fmt, fs,
    os::unix::fs::MetadataExt,
    path::{self, Path, PathBuf},
    time::SystemTime,
};

use mship_protocol::WorkspaceId;
use serde::{Deserialize, Serialize};

use crate::{
    ConfigError, Home,
    error::{at, invalid},
    file::read_if_present,
    in_main_checkout, write_atomically,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workspace {
    pub id: WorkspaceId,
    /// Absolute, with no symbolic links.
    pub path: PathBuf,
}

impl fmt::Display for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.id, self.path.display())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registry {
    pub workspaces: Vec<Workspace>,
    /// Lets a folder be recognised after it was renamed or moved within its file system.
    #[serde(default)]
    folders: BTreeMap<WorkspaceId, FolderId>,
}

/// A folder's inode and time of creation. An inode alone is soon given to another folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct FolderId(u64, u128);

impl FolderId {
    fn of(folder: &Path) -> Option<FolderId> {
        let folder = fs::metadata(folder).ok()?;
        let created = folder.created().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        Some(FolderId(folder.ino(), created.as_nanos()))
    }
}

impl Registry {
    pub fn load(home: &Home) -> Result<Registry, ConfigError> {
        let path = home.registry();
        let Some(text) = read_if_present(&path)? else { return Ok(Registry::default()) };
        serde_json::from_str(&text).map_err(|error| invalid(&path, error))
    }

    /// Loads it, after noting the new path of a workspace that was moved to `folder` or above it.
    pub fn load_for(home: &Home, folder: &Path) -> Result<Registry, ConfigError> {
        let registry = Registry::load(home)?;
        let Some((id, path)) = registry.moved_to(folder) else { return Ok(registry) };
        Registry::edit(home, |registry| {
            let moved = registry.workspaces.iter_mut().filter(|it| it.id == id);
            moved.for_each(|workspace| workspace.path.clone_from(&path));
            Ok(registry.clone())
        })
    }

    fn moved_to(&self, folder: &Path) -> Option<(WorkspaceId, PathBuf)> {
        let is_registered = |folder: &Path| self.workspaces.iter().any(|it| it.path == folder);
        let folder = folder.canonicalize().ok()?;
        folder.ancestors().take_while(|it| !is_registered(it)).find_map(|folder| {
            let former = self.former(folder).filter(|it| !it.path.exists())?;
            Some((former.id.clone(), folder.to_owned()))
        })
    }

    /// The workspace that had this very folder, under whatever path.
    pub fn former(&self, folder: &Path) -> Option<&Workspace> {
        let found = FolderId::of(folder)?;
        let (id, _) = self.folders.iter().find(|(_, known)| **known == found)?;
        self.by_id(id.as_str())
    }

    /// Changes the file, with other processes locked out.
    pub fn edit<T>(
        home: &Home,
        edit: impl FnOnce(&mut Registry) -> Result<T, ConfigError>,
    ) -> Result<T, ConfigError> {
        let (path, lock) = (home.registry(), home.lock_file("workspaces")?);
        lock.lock().map_err(at(&path))?;
        let mut registry = Registry::load(home)?;
        let before = registry.clone();
        let result = edit(&mut registry)?;
        let identify = |it: &Workspace| {
            let folder = FolderId::of(&it.path).or(before.folders.get(&it.id).copied());
            Some((it.id.clone(), folder?))
        };
        registry.folders = registry.workspaces.iter().filter_map(identify).collect();
        if registry != before {
            let text = serde_json::to_vec_pretty(&registry).map_err(|it| invalid(&path, it))?;
            write_atomically(&path, &text)?;
        }
        Ok(result)
    }

    pub fn ids(&self) -> impl Iterator<Item = WorkspaceId> {
        self.workspaces.iter().map(|workspace| workspace.id.clone())
    }

    /// The workspace with this id, else the one that this path is in.
    pub fn named(&self, name: &str) -> Result<&Workspace, ConfigError> {
        let by_path = || self.around(Path::new(name)).ok();
        self.by_id(name).or_else(by_path).ok_or_else(|| ConfigError::Unknown(name.to_owned()))
    }

    /// The workspace with this id, or whose own folder this is, even if that has gone.
    pub fn exactly(&self, name: &str) -> Result<&Workspace, ConfigError> {
        let folder = fs::canonicalize(name).or_else(|_| path::absolute(name)).ok();
        let by_path = || self.workspaces.iter().find(|it| Some(&it.path) == folder.as_ref());
        self.by_id(name).or_else(by_path).ok_or_else(|| ConfigError::Unknown(name.to_owned()))
    }

    pub fn by_id(&self, id: &str) -> Option<&Workspace> {
        self.workspaces.iter().find(|workspace| workspace.id.as_str() == id)
    }

    /// The nearest workspace upwards from `folder`. A linked worktree is in its main checkout's.
    pub fn around(&self, folder: &Path) -> Result<&Workspace, ConfigError> {
        let folder = folder.canonicalize().map_err(at(folder))?;
        let nearest = |folder: &Path| {
            let above = self.workspaces.iter().filter(|it| folder.starts_with(&it.path));
            above.max_by_key(|workspace| workspace.path.as_os_str().len())
        };
        // A subfolder that only a worktree had is registered under its own path.
        let (direct, main) = (nearest(&folder), in_main_checkout(&folder));
        let in_worktree =
            direct.filter(|it| main != folder && in_main_checkout(&it.path) != it.path);
        let found = in_worktree.or_else(|| nearest(&main)).or(direct);
        found.ok_or(ConfigError::Outside(folder))
    }

    /// Makes `folder` a workspace, unless it is one. Given the id of a workspace whose folder has
    /// gone, it takes that mailbox over: this is how a moved project keeps its history.
    pub fn add(
        &mut self,
        folder: &Path,
        id: Option<WorkspaceId>,
    ) -> Result<Workspace, ConfigError> {
        let here = folder.canonicalize().map_err(at(folder))?;
        let is_new = self.workspaces.iter().all(|workspace| workspace.path != here);
        let path = Some(in_main_checkout(&here)).filter(|it| is_new && it.exists()).unwrap_or(here);
        if !can_be_workspace(&path) {
            return Err(ConfigError::TooWide(path));
        }
        if let Some(known) = self.workspaces.iter().find(|workspace| workspace.path == path) {
            return match id {
                Some(id) if id != known.id => {
                    Err(ConfigError::OtherId { id: known.id.clone(), path })
                }
                _ => Ok(known.clone()),
            };
        }
        let id = id.unwrap_or_else(|| id_for(&path));
        if let Some(owner) = self.workspaces.iter().find(|it| it.id == id && it.path.exists()) {
            return Err(ConfigError::IdTaken { id, path: owner.path.clone() });
        }
        self.workspaces.retain(|workspace| workspace.id != id);
        let workspace = Workspace { id, path };
        self.workspaces.push(workspace.clone());
        Ok(workspace)
    }
}

/// The home folder or the root would make every project part of one workspace.
pub fn can_be_workspace(folder: &Path) -> bool {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    folder.parent().is_some() && home.is_none_or(|home| home != folder)
}

/// The folder's name with a random tail, since hosts may share a broker.
fn id_for(folder: &Path) -> WorkspaceId {
    let random = WorkspaceId::random();
    let id = format!("{}-{}", id_stem(folder), &random.as_str()[..4]);
    id.trim_start_matches('-').parse().unwrap_or(random)
}

/// What the id of a workspace in `folder` begins with, unless the user has chosen it.
pub fn id_stem(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let name: String = slug::slugify(name).chars().take(48).collect();
    name.trim_end_matches('-').to_owned()
}
