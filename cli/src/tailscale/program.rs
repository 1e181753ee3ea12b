//! Runs the `tailscale` program, and reads what it prints.

use std::{collections::BTreeMap, path::PathBuf, process::Stdio, time::Duration};

use anyhow::{Context as _, Result, bail, ensure};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use tokio::{process::Command, runtime, time::timeout};

/// `tailscale serve` can wait for ever for someone to turn HTTPS on.
const TIME_LIMIT: Duration = Duration::from_secs(15);

const ENABLE_HTTPS: &str =
    "turn on MagicDNS and HTTPS certificates at https://login.tailscale.com/admin/dns";

/// Tailscale is not connected, which is usual just after a boot. Its routes outlast that.
#[derive(Debug, thiserror::Error)]
#[error("Tailscale {0}")]
pub struct NotConnected(String);

pub struct Tailscale(PathBuf);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Status {
    backend_state: String,
    #[serde(rename = "Self")]
    node: Option<Node>,
}

#[derive(Deserialize)]
struct Node {
    #[serde(rename = "DNSName")]
    name: String,
    #[serde(rename = "CapMap")]
    capabilities: Option<BTreeMap<String, IgnoredAny>>,
}

/// What `tailscale serve status --json` prints. `web` and `allow_funnel` are by `NAME:PORT`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ServeConfig {
    #[serde(rename = "TCP")]
    tcp: BTreeMap<u16, IgnoredAny>,
    web: BTreeMap<String, WebServer>,
    allow_funnel: BTreeMap<String, bool>,
    /// The routes of each `tailscale serve` that runs without `--bg`.
    foreground: BTreeMap<String, ServeConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct WebServer {
    handlers: BTreeMap<String, Handler>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Handler {
    proxy: Option<String>,
}

impl Tailscale {
    pub fn find() -> Result<Tailscale> {
        let missing = "Tailscale is not installed; get it at https://tailscale.com/download";
        Ok(Tailscale(mship_os::programs::tailscale().context(missing)?))
    }

    /// This machine's name in its tailnet. Fails unless Tailscale can serve HTTPS under it.
    pub fn name(&self) -> Result<String> {
        let Status { backend_state, node } = self.read(&["status", "--json", "--peers=false"])?;
        if backend_state != "Running" {
            bail!(NotConnected(match backend_state.as_str() {
                "NeedsLogin" => "is logged out; run 'tailscale up'".into(),
                "Stopped" => "is switched off; run 'tailscale up'".into(),
                "NeedsMachineAuth" =>
                    "waits for your tailnet's admin to approve this machine".into(),
                state => format!("is not connected yet ({state}); try again in a moment"),
            }));
        }
        let has_https = |node: &Node| {
            !node.name.is_empty()
                && node.capabilities.as_ref().is_some_and(|it| it.contains_key("https"))
        };
        let node = node.filter(has_https);
        let node = node.with_context(|| format!("your tailnet has no HTTPS; {ENABLE_HTTPS}"))?;
        Ok(node.name.trim_end_matches('.').to_owned())
    }

    pub fn serve_config(&self) -> Result<ServeConfig> {
        Ok(self.read::<Option<_>>(&["serve", "status", "--json"])?.unwrap_or_default())
    }

    /// Replaces whatever is at `/` on `port`.
    pub fn set_route(&self, name: &str, port: u16, target: &str) -> Result<()> {
        let printed = self.run(&["serve", "--bg", &format!("--https={port}"), target])?;
        // It also exits 0 when it has only printed a link.
        let is_set = self.serve_config()?.target(name, port) == Some(target);
        ensure!(is_set, "Tailscale made no route; {ENABLE_HTTPS}. It said:\n{}", printed.trim());
        Ok(())
    }

    /// Leaves any other path on `port` as it is.
    pub fn remove_route(&self, port: u16) -> Result<()> {
        self.run(&["serve", &format!("--https={port}"), "--set-path=/", "off"]).map(drop)
    }

    fn read<T: DeserializeOwned>(&self, args: &[&str]) -> Result<T> {
        let failed = || format!("cannot understand the output of 'tailscale {}'", args.join(" "));
        serde_json::from_str(&self.run(args)?).with_context(failed)
    }

    fn run(&self, args: &[&str]) -> Result<String> {
        let mut command = Command::new(&self.0);
        // Without the variable and a terminal, the Mac's app opens its window instead.
        command.args(args).env("TAILSCALE_BE_CLI", "1").stdin(Stdio::null()).kill_on_drop(true);
        let line = format!("tailscale {}", args.join(" "));
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let Ok(output) = runtime.block_on(async { timeout(TIME_LIMIT, command.output()).await })
        else {
            bail!(NotConnected(format!("does not answer; run '{line}' to see what it waits for")));
        };
        let output = output.with_context(|| format!("cannot run {}", self.0.display()))?;
        let error = String::from_utf8_lossy(&output.stderr);
        match error.trim() {
            _ if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
            error if error.contains("failed to connect to local") => {
                bail!(NotConnected(
                    "is not running; start its app or the tailscaled service".into()
                ))
            }
            error if error.contains("Access denied") => bail!(
                "Tailscale does not let you change its routes; run this once:\n  \
                sudo tailscale set --operator=$USER"
            ),
            error => bail!("'{line}' failed: {error}"),
        }
    }
}

impl ServeConfig {
    /// Where `/` on `port` leads.
    pub fn target(&self, name: &str, port: u16) -> Option<&str> {
        self.web.get(&format!("{name}:{port}"))?.handlers.get("/")?.proxy.as_deref()
    }

    /// Whether nothing uses `port`. Another path there would share the app's origin, and so its keys.
    pub fn is_free(&self, port: u16) -> bool {
        !self.tcp.contains_key(&port)
            && !self.has_funnel(port)
            && self.foreground.values().all(|config| config.is_free(port))
    }

    pub fn has_funnel(&self, port: u16) -> bool {
        let suffix = format!(":{port}");
        self.allow_funnel.iter().any(|(address, is_on)| *is_on && address.ends_with(&suffix))
    }

    pub fn ports(&self) -> impl Iterator<Item = u16> {
        self.tcp.keys().copied()
    }
}
