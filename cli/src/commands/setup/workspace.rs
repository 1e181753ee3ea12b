//! The step that registers this project.

use anyhow::{Result, ensure};
use mship_config::{Registry, can_be_workspace};

use super::Plan;
use crate::{client::OtherVersion, commands::init, context::Context};

pub fn plan(context: &Context) -> Result<Plan> {
    let (registry, name) =
        (Registry::load(&context.home)?, context.named.as_deref().unwrap_or("."));
    if let Ok(workspace) = registry.named(name) {
        return Ok(Plan::Keep(workspace.to_string()));
    }
    let folder = init::project_folder(&registry, name)?;
    if !can_be_workspace(&folder) {
        let advice = "this folder is no project; run 'mship setup' in a project's folder";
        ensure!(!registry.workspaces.is_empty(), advice);
        return Ok(Plan::Keep("this folder is no project, and is not registered".into()));
    }
    Ok(Plan::change(format!("register {}", folder.display()), move |session| {
        let context = &session.context;
        let workspace = match init::register(context, &folder, None, || context.client_of(None)) {
            Err(error) if error.is::<OtherVersion>() => {
                return Err(error.context("run 'mship setup' again once serve has restarted"));
            }
            registered => registered?,
        };
        init::announce(context, &workspace)?;
        Ok(workspace.to_string())
    }))
}
