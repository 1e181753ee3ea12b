//! Daily use through the real binary: owning the data, keeping `serve` running, finding faults.

mod data;
mod doctor;
mod manual;
mod mothership;
mod service;

use std::path::{Path, PathBuf};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures").join(name)
}
