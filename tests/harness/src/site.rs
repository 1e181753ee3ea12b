//! A scratch user with one workspace, and that user's `serve`.

use std::{
    env, fs,
    io::{self, Write},
    net::{SocketAddr, TcpStream},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Background, Credential, Finished, Peer, text};

/// The id of a site's workspace.
pub const WORKSPACE: &str = "work";

/// A topic of the site's workspace.
pub fn topic(channel: &str) -> String {
    format!("ws/{WORKSPACE}/{channel}")
}

pub struct Site {
    binary: PathBuf,
    root: TempDir,
    /// `$MSHIP_HOME`
    pub home: PathBuf,
    /// The workspace's folder, where commands run.
    pub folder: PathBuf,
}

impl Site {
    /// A site of the binary that Cargo built for this test, with its workspace registered.
    #[expect(clippy::new_without_default, reason = "it runs a program")]
    pub fn new() -> Site {
        Site::bare().init()
    }

    /// The same, with nothing registered.
    pub fn bare() -> Site {
        Site::of(env::var_os("CARGO_BIN_EXE_mship").expect("run this through cargo test").as_ref())
    }

    /// A bare site of any binary.
    pub fn of(binary: &Path) -> Site {
        let root = tempfile::Builder::new().prefix("mship-").tempdir().unwrap();
        let path = root.path().canonicalize().unwrap();
        let (home, folder) = (path.join("state"), path.join("project"));
        fs::create_dir(&folder).unwrap();
        Site { binary: binary.to_owned(), root, home, folder }
    }

    #[must_use]
    pub fn init(self) -> Site {
        self.run(&["init", "--id", WORKSPACE]).ok();
        self
    }

    pub fn binary(&self) -> &Path {
        &self.binary
    }

    /// `$HOME`, which holds the state and the workspace.
    pub fn root(&self) -> PathBuf {
        self.root.path().canonicalize().unwrap()
    }

    /// Makes a folder under the root.
    pub fn mkdir(&self, name: &str) -> PathBuf {
        let path = self.root().join(name);
        fs::create_dir_all(&path).unwrap();
        path
    }

    /// Any program, in the workspace and with this site's environment, where `mship` is on the path.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = self.binary.parent().map(Path::to_owned).into_iter();
        let path = env::join_paths(path.chain(env::split_paths(&inherited))).unwrap();
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.folder).env_clear().env("PATH", path);
        command.env("HOME", self.root()).env("MSHIP_HOME", &self.home);
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(args);
        command
    }

    pub fn start(&self, args: &[&str]) -> Background {
        Background::start(&mut self.command(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Finished {
        self.start(args).finish()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.run(args).json()
    }

    /// Opens a thread as the operator, and gives its id.
    #[track_caller]
    pub fn send(&self, message: &str) -> String {
        text(&self.json(&["send", message]), "thread_id")
    }

    /// A process that does nothing but be an agent: pass its PID in `MSHIP_AGENT_PID`.
    pub fn agent(&self) -> Background {
        Background::start(self.program("sleep").arg("3600"))
    }

    /// A command of that agent.
    pub fn command_of(&self, agent: &Background, args: &[&str]) -> Command {
        let mut command = self.command(args);
        command.env("MSHIP_AGENT_PID", agent.pid().to_string());
        command
    }

    #[track_caller]
    pub fn device(&self, name: &str, role: &str) -> Credential {
        Credential::from(&self.json(&["device", "add", name, "--role", role]))
    }

    /// Pairs a device with the running `serve`, as the app does. `flags` are those of `mship pair`.
    #[track_caller]
    pub fn pair(&self, name: &str, flags: &[&str]) {
        let code = text(&self.json(&[&["pair"], flags].concat()), "code");
        let http = text(&self.json(&["status"]), "http");
        let body = json!({"code": code, "name": name}).to_string();
        let (mut stream, length) = (TcpStream::connect(&http).unwrap(), body.len());
        let request = format!(
            "POST /pair HTTP/1.0\r\nhost: {http}\r\ncontent-type: application/json\r\n\
            content-length: {length}\r\n\r\n{body}"
        );
        stream.write_all(request.as_bytes()).unwrap();
        let response = io::read_to_string(stream).unwrap();
        assert!(response.contains(" 200 OK"), "{response}");
    }

    #[track_caller]
    pub fn serve(&self) -> Serve {
        self.serve_with(&[])
    }

    /// Starts `serve` with more flags. It listens on port 0 unless they say otherwise.
    #[track_caller]
    pub fn serve_with(&self, flags: &[&str]) -> Serve {
        self.serve_as(self.command(&["serve"]).args(flags))
    }

    /// Starts a command that becomes `serve`, and waits until it listens.
    #[track_caller]
    pub fn serve_as(&self, command: &mut Command) -> Serve {
        command.env("MSHIP_HTTP", "127.0.0.1:0").env("MSHIP_MQTT", "127.0.0.1:0");
        let mut process = Background::start(command);
        process.expect_output("mship is serving");
        let status = self.json(&["status"]);
        let address = |key| text(&status, key).parse().unwrap();
        Serve { process, http: address("http"), mqtt: address("mqtt") }
    }
}

pub struct Serve {
    pub process: Background,
    pub http: SocketAddr,
    pub mqtt: SocketAddr,
}

impl Serve {
    #[track_caller]
    pub fn connect(&self, credential: &Credential) -> Peer {
        Peer::connect(self.mqtt, Some(credential))
    }

    #[track_caller]
    pub fn stop(mut self) -> Finished {
        self.process.stop()
    }
}
