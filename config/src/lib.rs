//! Where mship keeps things, what it is set to, and which workspace a folder belongs to.

mod error;
mod file;
mod git;
mod home;
mod registry;
mod settings;

pub use error::ConfigError;
pub use file::{read_if_present, write_atomically};
pub use git::{checkout_root, current_branch, exclude_file, in_every_checkout, in_main_checkout};
pub use home::Home;
pub use registry::{Registry, Workspace, can_be_workspace, id_stem};
pub use settings::{Address, BrokerUrl, PublicUrl, Settings};
