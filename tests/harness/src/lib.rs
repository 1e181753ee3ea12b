//! Runs the real `mship` binary in a scratch home with a cleared environment, on port 0.
//! Whatever goes wrong is a panic, since every caller is a test or a benchmark.

mod agent;
pub mod brokers;
pub mod files;
pub mod operator;
mod peer;
mod process;
pub mod proxy;
mod site;

use std::time::Duration;

pub use agent::HookedAgent;
pub use peer::{Credential, Peer};
pub use process::{Background, Finished};
pub use site::{Serve, Site, WORKSPACE, topic};

/// How long anything is waited for. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The string at `key` of a JSON object.
#[track_caller]
pub fn text(object: &serde_json::Value, key: &str) -> String {
    object[key].as_str().unwrap_or_else(|| panic!("no text at '{key}' in {object}")).to_owned()
}
