//! What differs between the agent programs.

mod claude;
mod codex;
mod gemini;
mod opencode;

use std::process::Command;

use mship_harness::Site;

use super::terminal::Terminal;
pub use {claude::Claude, codex::Codex, gemini::Gemini, opencode::Opencode};

pub const ALL: [&dyn Harness; 4] = [&Claude, &Codex, &Gemini, &Opencode];

/// The key that every program is given. The scripted model does not check it.
const DUMMY_KEY: &str = "dummy";

pub trait Harness {
    /// The program's name, which is also its name in `mship hooks install --agent`.
    fn name(&self) -> &'static str;

    fn controls(&self) -> Controls;

    /// Writes the user's settings: no first-run dialogs, and no traffic but that to the model.
    /// `origin` is that of the server of all models.
    fn configure(&self, site: &Site, origin: &str);

    /// Adds the variables of one agent, whose model is at `url`.
    fn set_variables(&self, command: &mut Command, url: &str);

    /// Answers a start-up dialog if `screen` has one. Returns whether a prompt can be typed.
    fn get_ready(&self, screen: &str, terminal: &Terminal) -> bool;
}

/// A program's arguments and slash commands.
pub struct Controls {
    pub start: &'static [&'static str],
    pub resume: &'static [&'static str],
    /// The prompt follows these.
    pub one_shot: &'static [&'static str],
    pub clear: &'static str,
    pub quit: &'static str,
}
