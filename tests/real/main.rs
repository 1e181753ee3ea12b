//! Real Claude Code, Codex, Gemini CLI and opencode, in tmux, against a scripted model.
//!
//! Run these with `tests/real/run [FILTER]`, which installs the versions in `package.json` and cuts
//! them off from the network. The tests show what reaches a model, not how a real one reacts.
//! [`rig`] says how to write one.

mod approvals;
mod claude;
mod codex;
mod desk;
mod files;
mod gemini;
mod install;
mod opencode;
mod rig;
mod scenarios;
mod served;
mod setup;
mod together;
