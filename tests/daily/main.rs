//! Daily use through the real binary: owning the data, keeping `serve` running, finding faults.

mod backup;
mod damage;
mod data;
mod deletion;
mod doctor;
#[cfg(target_os = "linux")]
mod machine;
mod manual;
mod mothership;
mod orphans;
mod service;
// On a Mac these would find the real Tailscale and launchd.
#[cfg(target_os = "linux")]
mod setup;
#[cfg(target_os = "linux")]
mod tailscale;
mod upgrade;

use std::path::{Path, PathBuf};

use mship_harness::{Background, Finished, Peer, Site};
use serde_json::json;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures").join(name)
}

fn import(site: &Site, lines: &str) -> Finished {
    Background::with_input(&mut site.command(&["import", "-"]), lines.as_bytes()).finish()
}

fn export(site: &Site) -> String {
    site.run(&["export"]).ok().stdout
}

/// Adds about so many bytes of mail, and returns the number of its threads.
fn fill(operator: &mut Peer, bytes: usize) -> usize {
    let (text, threads) = ("x".repeat(250_000), bytes / 250_000);
    (0..threads).for_each(|_| assert_eq!(operator.send(json!({"text": text}))["status"], "stored"));
    threads
}

/// Where `words` are in a file.
fn find(file: &[u8], words: &str) -> Vec<usize> {
    memchr::memmem::find_iter(file, words).collect()
}
