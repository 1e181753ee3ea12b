//! The servers under test, each on loopback with its files in a scratch folder.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use mship_harness::{Background, Credential, Peer, Serve, Site, text, topic};
use serde_json::Value;

use crate::{history::History, load::Target, timing::time};

pub struct Mship {
    pub serve: Serve,
    pub site: Site,
    pub login: Credential,
    pub threads: Vec<String>,
}

impl Mship {
    pub fn with(binary: &Path, history: History) -> Mship {
        let site = Site::of(binary).init();
        let threads = history.load_into(&site);
        let login = site.device("bench", "operator");
        Mship { serve: site.serve(), site, login, threads }
    }

    pub fn target(&self) -> Target {
        let (address, login) = (self.serve.mqtt, Some(self.login.clone()));
        Target::Mqtt { address, login, topic: topic("inbox") }
    }

    pub fn operator(&self) -> Peer {
        self.serve.connect(&self.login)
    }

    /// From a publish until the waiter that it wakes has exited.
    pub fn wakes(&self, message: &str) -> impl FnMut() -> Duration {
        let (mut sender, mut watcher) = (self.target().connect(), self.operator());
        let cursor = text(&self.site.json(&["inbox", "wait", "--timeout", "0"]), "cursor");
        move || {
            let mut wait = self.site.command(&["inbox", "wait", "--since", &cursor]);
            let waiter = wait.stdout(Stdio::piped()).spawn().unwrap();
            watcher.expect_listener("listening", Some(waiter.id()));
            // An agent has been idle for a while when mail comes, and so have the processors.
            thread::sleep(Duration::from_millis(5));
            let mut printed = Vec::new();
            let took = time(|| {
                sender.send(message, 1);
                printed = waiter.wait_with_output().unwrap().stdout;
            });
            sender.acknowledgements();
            let woken: Value = serde_json::from_slice(&printed).unwrap();
            self.site.run(&["ack", &text(&woken["threads"][0], "id")]).ok();
            took
        }
    }
}

/// ntfy or Mosquitto.
pub struct Other {
    pub process: Background,
    pub address: SocketAddr,
    site: Site,
}

impl Other {
    /// It syncs every message to disk, as mship does, and has no rate limit.
    pub fn ntfy(binary: &Path) -> Other {
        Other::start(binary, "ntfy", &["serve", "--config"], "Listening on", |address, folder| {
            format!(
                "listen-http: {address}\nbase-url: http://{address}\n\
                cache-file: {}/cache.db\n\
                cache-startup-queries: pragma journal_mode = WAL; pragma synchronous = full;\n\
                visitor-request-limit-exempt-hosts: 127.0.0.1\n\
                visitor-request-limit-burst: 100000000\nvisitor-message-daily-limit: 100000000\n",
                folder.display()
            )
        })
    }

    /// It stores nothing, so it is the floor.
    pub fn mosquitto(binary: &Path) -> Other {
        Other::start(binary, "mosquitto", &["-c"], "running", |address, _| {
            let port = address.port();
            format!(
                "listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n\
                max_inflight_messages 0\nconnection_messages false\n"
            )
        })
    }

    fn start(
        binary: &Path,
        program: &str,
        args: &[&str],
        ready: &str,
        settings: impl Fn(SocketAddr, &Path) -> String,
    ) -> Other {
        let site = Site::of(binary);
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let file = site.folder.join("settings.yml");
        fs::write(&file, settings(address, &site.folder)).unwrap();
        let mut process = Background::start(site.program(program).args(args).arg(file));
        process.expect_log(ready);
        Other { process, address, site }
    }

    /// A client program by its full path, so that finding it is not timed.
    pub fn client(&self, program: &str, args: &[&str]) -> Command {
        let mut command = self.site.program(which::which(program).unwrap());
        command.args(args);
        command
    }
}
