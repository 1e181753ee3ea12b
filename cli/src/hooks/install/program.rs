//! How a harness's settings name mship.

use std::path::Path;

use anyhow::{Context as _, Result};
use mship_os::programs;

/// By name, which survives upgrades and suits every user of a committed file. Only a private file
/// names a binary that is not on the path.
pub fn name(is_private: bool) -> Result<String> {
    if !is_private || programs::is_on_path() {
        return Ok("mship".to_owned());
    }
    let binary = programs::own_path().context("cannot find this program's file")?;
    Ok(binary.to_str().context("this program's path is not UTF-8")?.to_owned())
}

pub fn is_mship(program: &str) -> bool {
    Path::new(program).ends_with("mship")
}

/// Its tools would run unasked, so an install does not go on.
#[derive(Debug, thiserror::Error)]
#[error("its MCP server 'mship' runs another program; rename or remove that server")]
pub struct ForeignServer;
