//! Reading files that may be absent, and replacing files whole.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use crate::{ConfigError, error::at};

pub fn read_if_present(path: &Path) -> Result<Option<String>, ConfigError> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(at(path)),
    }
}

/// Replaces the file at `path`, so that a reader or a crash sees the old one or the new one.
/// A file that exists keeps its permissions; a new one is private.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<(), ConfigError> {
    let write = || {
        let folder = path.parent().unwrap_or(Path::new("."));
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(content)?;
        if let Ok(old) = fs::metadata(path) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(at(path))
}
