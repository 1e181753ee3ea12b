//! What `setup` has changed, so that `--undo` takes back that and nothing of the user's own.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
};

use anyhow::Result;
use jiff::Timestamp;
use mship_config::{Home, write_atomically};
use mship_os::Process;
use serde::{Deserialize, Serialize};

use super::Session;
use crate::state_file;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The harnesses that were given global hooks.
    pub hooks: BTreeSet<String>,
    /// The keys that were changed in `config.toml`.
    pub settings: BTreeMap<String, ChangedSetting>,
    pub has_tailscale_route: bool,
    /// Phones that were paired before this have another address.
    pub address_changed_at: Option<Timestamp>,
    pub has_service: bool,
    /// The text of the service's file before it was written anew.
    pub earlier_service: Option<String>,
    /// The `serve` that was started in place of a service.
    pub serve: Option<Process>,
}

/// A key's values as TOML. None stands for no such key.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct ChangedSetting {
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Record {
    pub fn load(home: &Home) -> Result<Record> {
        Ok(state_file::read(&file(home))?.unwrap_or_default())
    }
}

impl Session {
    pub fn note_new_address(&mut self) -> Result<()> {
        self.needs_restart = true;
        self.update_record(|record| record.address_changed_at = Some(Timestamp::now()))
    }

    /// Changes the record, and saves it at once, since the user may interrupt `setup`.
    pub fn update_record(&mut self, update: impl FnOnce(&mut Record)) -> Result<()> {
        update(&mut self.record);
        let home = &self.context.home;
        home.prepare()?;
        if self.record != Record::default() {
            write_atomically(&file(home), &serde_json::to_vec_pretty(&self.record)?)?;
        } else if file(home).exists() {
            fs::remove_file(file(home))?;
        }
        Ok(())
    }
}

fn file(home: &Home) -> PathBuf {
    home.folder().join("setup.json")
}
