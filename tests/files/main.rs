//! Files through the real binary: uploads and downloads, what agents are handed and may attach, and
//! what becomes of files with the rest of the data.

mod agents;
mod data;
mod transfer;

use std::{fs, path::PathBuf};

use mship_harness::{Credential, Peer, Serve, Site, text};
use serde_json::{Value, json};

/// A site that is being served, and an operator connected to it.
struct Scene {
    phone: Peer,
    serve: Serve,
    login: Credential,
    site: Site,
}

impl Scene {
    fn with(flags: &[&str]) -> Scene {
        let site = Site::new();
        let (serve, login) = (site.serve_with(flags), site.device("phone", "operator"));
        Scene { phone: serve.connect(&login), serve, login, site }
    }

    fn kill_and_restart(&mut self) {
        self.serve.process.kill();
        self.serve = self.site.serve();
        self.phone = self.serve.connect(&self.login);
    }

    /// Opens the thread `id` with one file and no text, and returns the file's description.
    #[track_caller]
    fn send_file(&mut self, id: &str, name: &str, bytes: &[u8]) -> Value {
        let file = self.phone.upload(id, name, bytes);
        assert_eq!(self.phone.send(json!({"id": id, "files": [file]}))["status"], "stored");
        file
    }
}

/// The files that the host keeps.
fn stored(site: &Site) -> Vec<PathBuf> {
    let entries = fs::read_dir(site.home.join("files")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// The path of each file that a command has printed with `message`.
#[track_caller]
fn paths(message: &Value) -> Vec<PathBuf> {
    message["files"].as_array().unwrap().iter().map(|file| text(file, "path").into()).collect()
}

/// The first message of a thread, as `mship messages` prints it.
#[track_caller]
fn opening(site: &Site, thread: &str) -> Value {
    site.json(&["messages", thread])["messages"][0].take()
}
