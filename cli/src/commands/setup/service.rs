//! The step that leaves a `serve` of this version running, with the saved settings.

use std::{
    fs::{self, File},
    os::unix::{fs::OpenOptionsExt, process::CommandExt},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context as _, Result, bail, ensure};
use mship_config::{Home, read_if_present};
use mship_os::{
    Process, programs,
    service::{Manager, Step},
};
use mship_protocol::requests::host::ServeInfo;
use rustix::process::{Pid, Signal, kill_process};

use super::{Plan, Record, Session, dialogue::Status, running, wait_for};
use crate::{commands::service, context::Context};

const MANAGER: Manager = Manager::NATIVE;

/// How long `serve` may take to start or to stop.
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub fn plan(context: &Context, may_need_restart: bool) -> Result<Plan> {
    let (home, found) = (&context.home, running::find(context)?);
    if let Some(found) = &found {
        let lost = found.would_lose();
        ensure!(
            lost.is_empty(),
            "'mship serve' (pid {}) was started with {}, which a service would lose.\n\
            Put those settings in {}, or stop it.",
            found.info.pid,
            lost.join(", "),
            home.settings().display()
        );
    }
    let file = MANAGER.file()?;
    let written = read_if_present(&file)?;
    let is_written =
        |step: &Step| matches!(step, Step::Write(_, it) if Some(it) == written.as_ref());
    let is_installed = service::install_steps(MANAGER, home)?.iter().any(is_written);
    let current = found.as_ref().filter(|found| found.is_current).map(|found| found.info.clone());
    if let Some(info) = current.as_ref().filter(|_| is_installed && !may_need_restart) {
        return Ok(Plan::Keep(info.to_string()));
    }
    let replaced = found.and_then(|found| Process::find(found.info.pid));
    let mut text = format!("run 'mship serve' now and at each login:\n  {}", file.display());
    let earlier = written.filter(|_| !is_installed);
    text.extend(earlier.as_ref().map(|_| "\nThat file is there, and is written anew."));
    text.extend(replaced.map(|it| format!("\nIt replaces the one that runs as pid {}.", it.pid)));
    Ok(Plan::change(text, move |session| {
        // A new route replaces some flags. Otherwise, an earlier step has failed to save them.
        let has_unsaved_flags =
            running::find(&session.context)?.is_some_and(|it| !it.own_flags.is_empty());
        ensure!(
            session.needs_restart || !has_unsaved_flags,
            "'mship serve' is left running, since its flags are not saved"
        );
        if !session.record.has_service && session.record.earlier_service.is_none() {
            session.update_record(|record| record.earlier_service = earlier)?;
        }
        let current = current.filter(|_| !session.needs_restart);
        match current {
            Some(info) if is_installed => Ok(info.to_string()),
            _ => start(session, replaced, current),
        }
    }))
}

/// Installs the service, or if it cannot, starts `serve` in the background. Ends `old`, unless that
/// is `current` and there is no service.
fn start(
    session: &mut Session,
    old: Option<Process>,
    current: Option<ServeInfo>,
) -> Result<String> {
    let home = session.context.home.clone();
    service::ensure_it_can_start(&home)?;
    let is_new = !MANAGER.file()?.exists();
    if is_new && current.is_none() {
        old.map(stop).transpose()?;
    }
    session.update_record(|record| record.has_service |= is_new)?;
    let log = match install(&home) {
        Ok(()) => {
            if let Some(old) = old.filter(|old| old.is_alive()) {
                // The manager has not ended it, so it was started by hand.
                stop(old)?;
                install(&home)?;
            }
            MANAGER.log_command(&home.log())
        }
        Err(error) => {
            if is_new {
                fs::remove_file(MANAGER.file()?).ok();
                session.update_record(|record| record.has_service = false)?;
            }
            let advice =
                "Nothing starts 'mship serve' at login: run it, or 'mship setup', yourself.";
            session.dialogue.say(
                "service",
                Status::Warning,
                format_args!("{error:#}\n{advice}"),
            )?;
            if let Some(info) = current {
                return Ok(info.to_string());
            }
            old.map(stop).transpose()?;
            let started = start_in_background(&home)?;
            session.update_record(|record| record.serve = started)?;
            format!("tail {}", home.log().display())
        }
    };
    let mut client = session.context.client_of(None)?;
    let running = wait_for(TIME_LIMIT, || client.running_serve())?;
    Ok(running.with_context(|| format!("'mship serve' has not started; see '{log}'"))?.to_string())
}

fn install(home: &Home) -> Result<()> {
    service::install_steps(MANAGER, home)?.iter().try_for_each(service::perform)
}

fn start_in_background(home: &Home) -> Result<Option<Process>> {
    let log = File::options().append(true).create(true).mode(0o600).open(home.log())?;
    let mut serve = Command::new(programs::own_path()?);
    serve.args(["serve"]).env("MSHIP_WORKSPACE", "/").stdin(Stdio::null());
    // In a group of its own, so that Ctrl-C at this terminal does not reach it.
    serve.stdout(log.try_clone()?).stderr(log).process_group(0);
    Ok(Process::find(serve.spawn().context("cannot start 'mship serve'")?.id()))
}

fn stop(serve: Process) -> Result<()> {
    let pid = serve.pid;
    // The PID that a `serve` gives is another process's here if it runs in a container.
    let words = Process::command_line(pid);
    let is_serve = words.first().is_some_and(|program| program.ends_with("mship"))
        && words.iter().any(|word| word == "serve");
    if let Some(pid) = Pid::from_raw(pid.cast_signed()).filter(|_| is_serve && serve.is_alive()) {
        kill_process(pid, Signal::TERM).ok();
    }
    match wait_for(TIME_LIMIT, || Ok((!serve.is_alive()).then_some(())))? {
        Some(()) => Ok(()),
        None => bail!("'mship serve' (pid {pid}) has not ended; stop it yourself"),
    }
}

pub fn undo(session: &Session) -> Option<Plan> {
    let Record { has_service, serve, .. } = session.record;
    let earlier = session.record.earlier_service.clone();
    let (text, outcome) = match (has_service, &earlier, serve) {
        (true, ..) => ("stop the service, and remove it", "removed"),
        (_, Some(_), _) => ("restore the service's earlier file, and restart it", "restored"),
        (_, _, Some(_)) => ("stop the 'mship serve' that setup started", "stopped"),
        _ => return None,
    };
    Some(Plan::change(text, move |session| {
        serve.map(stop).transpose()?;
        if has_service && MANAGER.file()?.exists() {
            MANAGER.uninstall()?.iter().try_for_each(service::perform)?;
        } else if let Some(earlier) = earlier {
            for step in service::install_steps(MANAGER, &session.context.home)? {
                service::perform(&match step {
                    Step::Write(file, _) => Step::Write(file, earlier.clone()),
                    step => step,
                })?;
            }
        }
        session.update_record(|record| {
            record.has_service = false;
            record.earlier_service = None;
            record.serve = None;
        })?;
        Ok(outcome.into())
    }))
}
