//! What systemd and launchd each need, as steps that the caller prints or performs.

use std::{
    env, io,
    path::{self, Path, PathBuf},
};

use etcetera::BaseStrategy;
use itertools::Itertools;

const UNIT: &str = "mship.service";
const LABEL: &str = "mship.serve";

/// `bootout` returns before the job has gone, and until then `bootstrap` exits with this code.
const STILL_LOADED: i32 = 5;

/// The variables that say where mship's files are. A service does not inherit the shell's.
const PATH_VARIABLES: [&str; 3] = ["MSHIP_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}

pub enum Step {
    Write(PathBuf, String),
    Remove(PathBuf),
    Run(Vec<String>),
    /// A command whose failure is ignored, since it stops something that may not be running.
    Try(Vec<String>),
    /// A command that is repeated for a while if it exits with this code.
    Retry(Vec<String>, i32),
}

impl Manager {
    pub const NATIVE: Manager =
        if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd };

    pub fn file(self) -> io::Result<PathBuf> {
        let user = etcetera::choose_base_strategy().map_err(io::Error::other)?;
        Ok(match self {
            Manager::Systemd => user.config_dir().join("systemd/user").join(UNIT),
            Manager::Launchd => user.home_dir().join(format!("Library/LaunchAgents/{LABEL}.plist")),
        })
    }

    /// The steps that run `program serve` now and at each login. launchd logs to `log`.
    pub fn install(self, program: &Path, log: &Path) -> io::Result<Vec<Step>> {
        let (file, program) = (self.file()?, text_of(program)?);
        let mut variables = Vec::new();
        for name in PATH_VARIABLES {
            if let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) {
                variables.push((name, text_of(&path::absolute(value)?)?));
            }
        }
        Ok(match self {
            Manager::Systemd => vec![
                Step::Write(file, unit(&program, &variables)),
                Step::Run(systemctl(&["daemon-reload"])),
                Step::Run(systemctl(&["enable", UNIT])),
                Step::Run(systemctl(&["restart", UNIT])),
            ],
            Manager::Launchd => {
                let log = text_of(log)?;
                let start = ["launchctl".into(), "bootstrap".into(), domain(), text_of(&file)?];
                vec![
                    Step::Write(file, plist(&program, &variables, &log)),
                    bootout(),
                    Step::Retry(start.into(), STILL_LOADED),
                ]
            }
        })
    }

    /// The command that shows the service's log.
    pub fn log_command(self, log: &Path) -> String {
        match self {
            Manager::Systemd => "journalctl --user -u mship".to_owned(),
            Manager::Launchd => format!("tail {}", log.display()),
        }
    }

    pub fn uninstall(self) -> io::Result<Vec<Step>> {
        Ok(match self {
            Manager::Systemd => vec![
                Step::Try(systemctl(&["disable", "--now", UNIT])),
                Step::Remove(self.file()?),
                Step::Try(systemctl(&["daemon-reload"])),
            ],
            Manager::Launchd => vec![bootout(), Step::Remove(self.file()?)],
        })
    }
}

fn text_of(path: &Path) -> io::Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    let error = || io::Error::other(format!("a service file cannot name {}", path.display()));
    text.map(str::to_owned).ok_or_else(error)
}

fn systemctl(args: &[&str]) -> Vec<String> {
    ["systemctl", "--user"].iter().chain(args).map(|word| (*word).to_owned()).collect()
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn bootout() -> Step {
    Step::Try(vec!["launchctl".into(), "bootout".into(), format!("{}/{LABEL}", domain())])
}

/// `Restart=always` also covers a `serve` that found another one running and exited 0: the service
/// takes over when that one stops.
fn unit(program: &str, variables: &[(&str, String)]) -> String {
    // systemd.syntax(7) and systemd.unit(5): C escapes inside quotes, and `%` begins a specifier.
    let quote = |word: &str| {
        format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
    };
    let setting =
        |(name, value): &(_, _)| format!("Environment={}\n", quote(&format!("{name}={value}")));
    let (program, environment) = (quote(program), variables.iter().map(setting).join(""));
    format!(
        "[Unit]\nDescription=mship, the mailbox between your phone and your agents\n\n\
        [Service]\nExecStart={program} serve\n{environment}Restart=always\nRestartSec=5\n\n\
        [Install]\nWantedBy=default.target\n"
    )
}

fn plist(program: &str, variables: &[(&str, String)], log: &str) -> String {
    let string = |text: &str| format!("<string>{}</string>", html_escape::encode_text(text));
    let environment = variables.iter().map(|(name, it)| format!("<key>{name}</key>{}", string(it)));
    let (program, log, environment) = (string(program), string(log), environment.format(""));
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key><array>{program}<string>serve</string></array>
  <key>EnvironmentVariables</key><dict>{environment}</dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><true/>
  <key>StandardOutPath</key>{log}
  <key>StandardErrorPath</key>{log}
</dict>
</plist>
"#
    )
}
