//! One user with a git repository as their workspace, a running `serve`, and any number of agents.
//!
//! ```ignore
//! let rig = Rig::new();
//! let alice = rig.start(&Claude, "alice");             // in the worktree and branch "alice"
//! alice.model.script([shell("cat a.txt"), say("It is short.")]);
//! alice.enter("Summarise a.txt");
//! alice.model.next().has("Summarise a.txt");
//! alice.model.next().has(FILE_TEXT);
//! alice.terminal.expect("It is short.");
//! ```
//!
//! A test that fails prints each agent's screen and requests.

mod agent;
mod gate;
mod harness;
mod model;
mod operator;
mod processes;
mod terminal;

use std::{
    env, fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use mship_harness::{Background, PATIENCE, Serve, Site, WORKSPACE};

pub use agent::Agent;
pub use gate::Gate;
pub use harness::{Claude, Codex, Gemini, Harness, Opencode};
pub use model::step::{Step, call, computed, fail, held, mcp, say, shell};

/// What `a.txt` holds in every worktree.
pub const FILE_TEXT: &str = "The quick brown fox";

/// A `Rig<()>` has no workspace and no `serve` yet.
pub struct Rig<S = Serve> {
    pub serve: S,
    server: model::Server,
    pub site: Site,
}

impl Rig {
    pub fn new() -> Rig {
        Rig::with(Site::bare(), |site| {
            site.run(&["init", "--id", WORKSPACE]).ok();
            site.serve()
        })
    }

    /// Kills `serve` and starts it again.
    #[track_caller]
    pub fn restart_serve(&mut self) {
        self.restart_serve_with(&[]);
    }

    #[track_caller]
    pub fn restart_serve_with(&mut self, flags: &[&str]) {
        self.serve.process.kill();
        self.serve = self.site.serve_with(flags);
    }
}

impl<S> Rig<S> {
    /// Makes the repository and the agent programs' settings, and then calls `serve`.
    pub fn with(site: Site, serve: impl FnOnce(&Site) -> S) -> Rig<S> {
        assert_isolated();
        write(&site.root().join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
        write(&site.folder.join("a.txt"), FILE_TEXT);
        git(&site, &["init", "--initial-branch=main"]);
        git(&site, &["add", "a.txt"]);
        git(&site, &["commit", "--message=Begin"]);

        let server = model::Server::start();
        for harness in harness::ALL {
            harness.configure(&site, &server.origin);
        }
        Rig { serve: serve(&site), server, site }
    }

    /// An agent in a new worktree, with mship's hooks installed, that waits at its prompt.
    #[track_caller]
    pub fn start(&self, harness: &'static dyn Harness, name: &str) -> Agent {
        let agent = self.agent(harness, name);
        agent.install(&[]);
        agent.start();
        agent
    }

    /// An agent in a new worktree and branch called `name`. Nothing is installed or started.
    pub fn agent(&self, harness: &'static dyn Harness, name: &str) -> Agent {
        git(&self.site, &["worktree", "add", &format!("../{name}")]);
        self.agent_in(harness, name, self.site.root().join(name))
    }

    /// The same in an existing folder. Two Codex agents cannot share one: see [`model::Server`].
    pub fn agent_in(&self, harness: &'static dyn Harness, name: &str, folder: PathBuf) -> Agent {
        let model = self.server.add(name, &folder);
        Agent::new(&self.site, harness, name, folder, model)
    }
}

impl<S> Drop for Rig<S> {
    /// Kills every process that the test began, the daemons of Codex and Claude Code among them.
    fn drop(&mut self) {
        processes::kill_all_with_home(&self.site.root());
    }
}

/// Polls for what has no event, such as a change of the screen. Returns false if time ran out.
#[must_use]
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(100));
    }
    true
}

/// Writes a file, and makes its folder if need be.
pub fn write(path: &Path, content: impl ToString) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content.to_string()).unwrap();
}

fn git(site: &Site, args: &[&str]) {
    Background::start(site.program("git").args(args)).finish().ok();
}

/// The agent programs must never reach their makers' servers.
fn assert_isolated() {
    // Some kernels put tunnel devices in every namespace, but with no address.
    let mut interfaces = if_addrs::get_if_addrs().unwrap();
    interfaces.retain(|interface| !interface.is_loopback());
    assert!(interfaces.is_empty(), "there is a network here; use tests/real/run");
    assert!(env::var_os("MSHIP_REAL_PROGRAMS").is_some(), "use tests/real/run");
}
