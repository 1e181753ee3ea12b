//! The `serve` that is running now, and what a service in its place would lose.

use anyhow::Result;
use mship_config::{Home, Settings};
use mship_os::{Process, service::Manager};
use mship_protocol::{VERSION, requests::host::ServeInfo};

use super::{Plan, Record, settings};
use crate::context::Context;

pub struct RunningServe {
    pub info: ServeInfo,
    pub settings: Settings,
    /// It has this version and the saved settings.
    pub is_current: bool,
    /// The flags that it was started with by hand, and that `config.toml` lacks.
    pub own_flags: Vec<String>,
    /// The same for the variables that hold secrets.
    secret_variables: Vec<String>,
}

pub fn find(context: &Context) -> Result<Option<RunningServe>> {
    let Some(info) = context.client_of(None)?.any_running_serve()? else { return Ok(None) };
    let saved = Settings::load(&context.home)?;
    let settings: Settings = serde_json::from_value(info.settings.clone()).unwrap_or_default();
    let mut unsaved = settings.flags_not_in(&[&saved]);
    unsaved.retain(|flag| flag != "--public-url" || settings.tailscale != Some(true));
    let is_current = info.version == VERSION
        && unsaved.is_empty()
        && saved.flags_not_in(&[&settings]).is_empty();
    // The service has no flags.
    let has_flags = Process::command_line(info.pid).last().is_some_and(|last| last != "serve");
    let is_ours = Record::load(&context.home)?.serve.is_some_and(|it| it.pid == info.pid);
    let is_by_hand = has_flags || !(is_ours || Manager::NATIVE.file()?.exists());
    let own_flags = if is_by_hand { unsaved } else { Vec::new() };
    let mut secret_variables = Vec::new();
    for (variable, file) in [
        (Settings::password_variable("broker"), &saved.broker_password_file),
        (Settings::password_variable("phone"), &saved.phone_password_file),
        (Settings::NTFY_TOKEN_VARIABLE.to_owned(), &saved.ntfy_token_file),
    ] {
        if file.is_none() && Process::find(info.pid).is_some_and(|it| it.has_variable(&variable)) {
            secret_variables.push(variable);
        }
    }
    Ok(Some(RunningServe { info, settings, is_current, own_flags, secret_variables }))
}

impl RunningServe {
    pub fn is_other_version(&self) -> bool {
        self.info.version != VERSION
    }

    /// The flags and variables that a service would lose, even after [`Self::save_flags`].
    pub fn would_lose(&self) -> Vec<String> {
        match self.can_save_flags() {
            true => Vec::new(),
            false => [&self.own_flags[..], &self.secret_variables].concat(),
        }
    }

    /// Flags are saved only for a `serve` that has to be replaced. Its secrets and the folder that
    /// its relative paths begin in are not known here.
    fn can_save_flags(&self) -> bool {
        self.is_other_version()
            && self.secret_variables.is_empty()
            && self.settings.clone().files().all(|file| file.is_absolute())
    }

    /// The step that saves its flags in `config.toml`, if there is such a step.
    pub fn save_flags(&self, home: &Home) -> Option<Result<Plan>> {
        (self.can_save_flags() && !self.own_flags.is_empty()).then(|| {
            let mut edits = Vec::new();
            for flag in &self.own_flags {
                let key = flag.trim_start_matches('-').replace('-', "_");
                // The JSON of a text, a number, a boolean or a list of texts is TOML too.
                let value = self.info.settings[&key].to_string().parse()?;
                edits.push((key, Some(value)));
            }
            let changes = settings::describe(home, &edits)?;
            let text =
                format!("keep the flags that the running 'mship serve' was given\n{changes}");
            let outcome = format!("saved {}", self.own_flags.join(", "));
            Ok(Plan::change(text, move |session| {
                settings::save(&session.context.home, edits)?;
                Ok(outcome)
            }))
        })
    }
}
