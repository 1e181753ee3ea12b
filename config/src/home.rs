//! The user's private folder, and the names of the files in it.

use std::{
    env,
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink},
    },
    path::{self, Path, PathBuf},
};

use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};

use crate::{ConfigError, error::at};

const SOCKET: &str = "serve.sock";

#[derive(Clone, Debug)]
pub struct Home {
    state: PathBuf,
    config: PathBuf,
}

impl Home {
    /// `$MSHIP_HOME`, else the user's XDG folders. Nothing is made yet.
    pub fn locate() -> Result<Home, ConfigError> {
        if let Some(folder) = env::var_os("MSHIP_HOME").filter(|it| !it.is_empty()) {
            return Home::in_folder(folder.as_ref());
        }
        let user = etcetera::choose_base_strategy().map_err(|_| ConfigError::NoHome)?;
        Ok(Home { state: user.data_dir().join("mship"), config: user.config_dir().join("mship") })
    }

    /// A home with all of its files in one folder.
    pub fn in_folder(folder: &Path) -> Result<Home, ConfigError> {
        let folder = path::absolute(folder).map_err(at(folder))?;
        Ok(Home { state: folder.clone(), config: folder })
    }

    /// Makes the folder, and closes it to other users. One that has other uses, such as `/tmp`,
    /// keeps its mode: each file in it is private too.
    pub fn prepare(&self) -> Result<(), ConfigError> {
        let folder = make_private(&self.state)?;
        let is_shared =
            folder.mode() & 0o1000 != 0 || env::home_dir().as_ref() == Some(&self.state);
        if is_mine(&folder) && folder.mode() & 0o077 != 0 && !is_shared {
            let private = Permissions::from_mode(0o700);
            fs::set_permissions(&self.state, private).map_err(at(&self.state))?;
        }
        Ok(())
    }

    pub fn folder(&self) -> &Path {
        &self.state
    }

    pub fn settings(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn store(&self) -> PathBuf {
        self.state.join("store.redb")
    }

    pub fn registry(&self) -> PathBuf {
        self.state.join("workspaces.json")
    }

    /// The log of a `serve` that launchd or `mship setup` has started.
    pub fn log(&self) -> PathBuf {
        self.state.join("serve.log")
    }

    /// Holds a private git folder for each request that is reading an agent's changes. `serve` empties
    /// it, so its name must be nobody else's, also in a home that has other uses.
    pub fn shadow_repositories(&self) -> PathBuf {
        self.state.join("mship-git-shadows")
    }

    /// A file to take a kernel lock on, which ends with the process that holds it.
    pub fn lock_file(&self, name: &str) -> Result<File, ConfigError> {
        self.prepare()?;
        let path = self.state.join(format!("{name}.lock"));
        File::options()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&path)
            .map_err(at(&path))
    }

    /// A path to the socket of `serve` that is short enough to bind and connect to.
    ///
    /// The socket is always in the folder. A long folder is reached through a link in `/tmp`,
    /// which whoever needs it makes, so cleaning `/tmp` does no harm.
    pub fn socket(&self) -> Result<PathBuf, ConfigError> {
        let direct = self.state.join(SOCKET);
        if direct.as_os_str().len() <= mship_os::SOCKET_PATH_BYTES {
            return Ok(direct);
        }
        let links = PathBuf::from(format!("/tmp/mship-{}", rustix::process::geteuid().as_raw()));
        make_private(&links)?;
        let folder = fs::symlink_metadata(&links).map_err(at(&links))?;
        if !folder.is_dir() || !is_mine(&folder) || folder.mode() & 0o077 != 0 {
            return Err(ConfigError::NotPrivate(links));
        }
        let digest = Sha256::digest(self.state.as_os_str().as_bytes());
        let link = links.join(data_encoding::HEXLOWER.encode(&digest[..12]));
        match symlink(&self.state, &link) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(at(&link)(error)),
            _ if fs::read_link(&link).is_ok_and(|to| to == self.state) => Ok(link.join(SOCKET)),
            _ => Err(ConfigError::NotPrivate(link)),
        }
    }
}

fn make_private(folder: &Path) -> Result<fs::Metadata, ConfigError> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.and_then(|()| fs::metadata(folder)).map_err(at(folder))
}

fn is_mine(file: &fs::Metadata) -> bool {
    file.uid() == rustix::process::geteuid().as_raw()
}
