//! The small JSON files that commands keep in the state folder.

use std::path::Path;

use anyhow::{Context as _, Result};
use mship_config::read_if_present;
use serde::de::DeserializeOwned;

/// Returns none if there is no such file.
pub fn read<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    let value = read_if_present(file)?.map(|text| serde_json::from_str(&text)).transpose();
    value.with_context(|| format!("cannot understand {}; remove it", file.display()))
}
