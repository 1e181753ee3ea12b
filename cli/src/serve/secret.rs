//! Passwords and tokens, which are never flags: any user of the machine can read those.

use std::{env, fs, path::Path};

use anyhow::{Context, Result};
use mship_protocol::Secret;

/// The secret in `variable`, or else in `file`.
pub fn read(variable: &str, file: Option<&Path>) -> Result<Option<Secret>> {
    if let Some(secret) = env::var(variable).ok().filter(|it| !it.is_empty()) {
        return Ok(Some(secret.into()));
    }
    let Some(path) = file else { return Ok(None) };
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Some(text.trim_end_matches(['\r', '\n']).to_owned().into()))
}
