//! The steps that install hooks for each harness that the user has.

use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail};
use itertools::Itertools;
use mship_config::{Home, Registry, Workspace};
use mship_os::programs;

use super::{Plan, Session};
use crate::{
    context::Context,
    harness::{self, Harness},
    hooks::install::{self, Edit, Installation, RESTART, State},
};

/// A harness with no hooks gets global ones. Hooks that it has are updated where they are.
pub fn plans(context: &Context) -> Vec<Result<Plan>> {
    let home = &context.home;
    let name = context.named.as_deref().unwrap_or(".");
    let workspace = Registry::load(home).ok().and_then(|it| it.named(name).ok().cloned());
    let installations = match install::installations(home, workspace.as_ref()) {
        Ok(installations) => installations,
        Err(error) => return vec![Err(error)],
    };
    let mut plans = Vec::new();
    for &harness in harness::ALL {
        let is_present = install::is_harness_present(harness);
        let own = installations.iter().filter(|it| it.agent == harness.profile().name);
        for installation in own.filter(|it| is_present || it.state != State::Absent) {
            plans.push(plan(home, harness, installation, workspace.as_ref()));
        }
    }
    if plans.is_empty() {
        let names = harness::ALL.iter().map(|it| it.profile().name).join(", ");
        plans.push(Err(anyhow!(
            "found none of {names}.\nInstall one, or run 'mship hooks install --global --agent NAME'."
        )));
    } else if !programs::is_on_path() {
        plans.push(programs::own_path().map_err(Into::into).and_then(|path| {
            let folder = path.parent().unwrap_or(Path::new("/")).display();
            bail!("agents run 'mship' by name; put {folder} first on your PATH")
        }));
    }
    plans
}

fn plan(
    home: &Home,
    harness: &'static dyn Harness,
    installation: &Installation,
    workspace: Option<&Workspace>,
) -> Result<Plan> {
    let name = installation.agent;
    let is_new = match &installation.state {
        State::Current => return Ok(Plan::Keep(format!("{name}: {}", installation.text()))),
        State::Unreadable { error } => bail!("{name}: {error}\nCorrect that file."),
        State::Absent => true,
        State::Outdated => false,
    };
    let workspace = workspace.filter(|_| !is_new && !installation.global).cloned();
    let scope = if workspace.is_some() { "this workspace" } else { "every workspace" };
    let files = files(&install::plan(home, harness, workspace.as_ref(), false).context(name)?);
    let verb = if is_new { "install" } else { "update" };
    let text = format!("{verb} {name}'s hooks, skill and permissions, for {scope}:{files}");
    Ok(Plan::change(text, move |session| {
        // Planned again, since the new workspace's own settings count too.
        let plan = install::plan(&session.context.home, harness, workspace.as_ref(), false)?;
        if is_new {
            session.update_record(|record| record.hooks.extend([name.to_owned()]))?;
        }
        plan.edits.iter().try_for_each(Edit::apply)?;
        let next = [harness.profile().next_step, RESTART].map(String::from);
        Ok(format!("{name}: installed for {scope}\n{}", plan.warnings().chain(next).join("\n")))
    }))
}

pub fn undo(session: &Session) -> Vec<Result<Plan>> {
    let is_ours = |it: &&&dyn Harness| session.record.hooks.contains(it.profile().name);
    let plan = |&harness: &&'static dyn Harness| {
        let name = harness.profile().name;
        let plan = install::plan(&session.context.home, harness, None, true)?;
        let text = format!("remove {name}'s hooks, skill and permissions:{}", files(&plan));
        Ok(Plan::change(text, move |session| {
            // Planned again, since the files may have changed while the question was open.
            let plan = install::plan(&session.context.home, harness, None, true)?;
            plan.edits.iter().try_for_each(Edit::apply)?;
            session.update_record(|record| record.hooks.retain(|it| it != name))?;
            Ok(format!("{name}: removed"))
        }))
    };
    harness::ALL.iter().filter(is_ours).map(plan).collect()
}

fn files(plan: &install::Plan) -> String {
    plan.edits.iter().map(|edit| format!("\n  {}", edit.path.display())).join("")
}
