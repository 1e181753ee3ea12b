//! The servers under test, each on loopback with its files in a scratch folder.

use std::{
    fs,
    net::{SocketAddr, TcpStream},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use mship_harness::{
    Background, Credential, Peer, Serve, Site,
    brokers::{Broker, free_port},
    text, topic,
};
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
        // One wait prints only so much, and what is left would end the next at once.
        let look =
            |since: &str| self.site.json(&["inbox", "wait", "--timeout", "0", "--since", since]);
        let mut woken = look("");
        while woken["more"] == true {
            woken = look(&text(&woken, "cursor"));
        }
        let cursor = text(&woken, "cursor");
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

pub struct Ntfy {
    pub process: Background,
    pub address: SocketAddr,
    _site: Site,
}

impl Ntfy {
    /// It syncs every message to disk, as mship does, and has no rate limit.
    pub fn start(binary: &Path) -> Ntfy {
        let (site, address) = (Site::of(binary), SocketAddr::from(([127, 0, 0, 1], free_port())));
        let settings = format!(
            "listen-http: {address}\nbase-url: http://{address}\ncache-file: cache.db\n\
            cache-startup-queries: pragma journal_mode = WAL; pragma synchronous = full;\n\
            visitor-request-limit-exempt-hosts: 127.0.0.1\n\
            visitor-request-limit-burst: 100000000\nvisitor-message-daily-limit: 100000000\n"
        );
        fs::write(site.folder.join("server.yml"), settings).unwrap();
        let mut serve = site.program("ntfy");
        let mut process = Background::start(serve.args(["serve", "--config", "server.yml"]));
        // It says so just before it does.
        process.expect_log("Listening on");
        while TcpStream::connect(address).is_err() {
            assert!(process.is_running(), "{:?}", process.finish());
            thread::sleep(Duration::from_millis(10));
        }
        Ntfy { process, address, _site: site }
    }
}

/// It stores nothing, so it is the floor.
pub fn mosquitto() -> Broker {
    Broker::mosquitto_with("max_inflight_messages 0\nconnection_messages false", "")
}

/// A client program by its full path, so that finding it is not timed.
pub fn client(program: &str, args: &[&str]) -> Command {
    let mut command = Command::new(which::which(program).unwrap());
    command.env_clear().env("HOME", "/nonexistent").args(args);
    command
}
