//! A second `serve` adds its folder to the one that is running.

use anyhow::{Result, bail};
use mship_config::{Address, Settings};

use super::{Args, Running};
use crate::{commands::init, context::Context, output};

pub fn join(context: &Context, args: &Args, running: &Running) -> Result<()> {
    let Running { pid, http, mqtt, settings } = running;
    let (http, mqtt) = (Some(Address(*http)), Some(Address(*mqtt)));
    let missing =
        args.settings.flags_not_in(&[settings, &Settings { http, mqtt, ..Settings::default() }]);
    if !missing.is_empty() {
        let flags = missing.join(", ");
        bail!("'mship serve' is already running as pid {pid} with another {flags}; stop it first");
    }
    let mut said = format!("mship is already running as pid {pid}");
    if let Some(workspace) = args.register(context)? {
        init::announce(context, &workspace)?;
        said += &format!(", and serves workspace {workspace}");
    }
    output::text(&said)
}
