//! Real brokers on loopback, each with its own scratch folder.

use std::{
    env, fs,
    net::{SocketAddr, TcpListener, TcpStream},
    path::PathBuf,
    process::{self, Command},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::{Duration, Instant},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;

use crate::{Background, Credential, Peer};

/// A port below those that the system hands out, so that it stays free while a broker restarts.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next =
        || process::id().wrapping_mul(499).wrapping_add(TAKEN.fetch_add(1, Ordering::Relaxed));
    let ports = std::iter::repeat_with(|| 12_000 + (next() % 20_000) as u16);
    { ports }.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// A program with a cleared environment. Debian keeps servers where a user's path may not look.
pub fn program(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env_clear().env("PATH", env::var("PATH").unwrap() + ":/usr/sbin");
    command
}

pub fn login(user: &str) -> Credential {
    Credential { username: user.into(), password: format!("password of {user}") }
}

pub struct Broker {
    pub folder: TempDir,
    /// Plain MQTT, which the tests' own clients use.
    pub port: u16,
    /// The listener that a test asked for besides.
    pub second_port: u16,
    command: Command,
    ready: &'static str,
    process: Option<Background>,
}

impl Broker {
    /// A Mosquitto with its defaults and then `more`, where `{dir}` and `{port}` are filled in.
    /// The folder has a `passwords` file, `acl`, and certificates by the authority `ca.pem`.
    pub fn mosquitto_with(more: &str, acl: &str) -> Broker {
        let config = "allow_anonymous true\nset_tcp_nodelay true\nlistener {first} 127.0.0.1\n";
        Broker::mosquitto_from(&format!("{config}{more}"), acl)
    }

    pub fn mosquitto() -> Broker {
        Broker::mosquitto_with("", "")
    }

    /// `{first}` is the port for plain MQTT.
    pub fn mosquitto_from(config: &str, acl: &str) -> Broker {
        let mut broker = Broker::new("mosquitto", " running");
        let users = ["host", "phone", "dashboard"].map(login);
        let users = users.map(|it| format!("{}:{}\n", it.username, it.password));
        let passwords = broker.write("passwords", &users.concat());
        Background::start(program("mosquitto_passwd").arg("-U").arg(passwords)).finish().ok();
        broker.write("acl", acl);
        broker.write_certificates();
        // Started as root, it would become a user who cannot read the folder.
        let config = broker.write("mosquitto.conf", &format!("user root\n{config}\n"));
        broker.command.arg("-c").arg(config);
        broker.start();
        broker
    }

    pub fn nats() -> Broker {
        let mut broker = Broker::new("nats-server", "Server is ready");
        let config = "server_name: test\nlisten: \"127.0.0.1:{port}\"\n\
            jetstream { store_dir: \"{dir}\" }\nmqtt { listen: \"127.0.0.1:{first}\" }";
        let config = broker.write("nats.conf", config);
        broker.command.arg("-c").arg(config);
        broker.start();
        // Its first MQTT client sets up the storage, and others are refused meanwhile.
        broker.connect();
        broker
    }

    /// A stock rumqttd with the settings of its sample `rumqttd.toml`, except that it allows packets
    /// of 1 MiB. It runs in this process and has no shutdown, so it cannot be stopped or restarted.
    pub fn rumqttd() -> Broker {
        Broker::rumqttd_with(1024 * 1024)
    }

    pub fn rumqttd_with(max_payload_size: usize) -> Broker {
        let broker = Broker::new("rumqttd", "");
        let config = json!({
            "id": 0,
            "router": {
                "max_connections": 10010,
                "max_outgoing_packet_count": 200,
                "max_segment_size": 104_857_600,
                "max_segment_count": 10,
            },
            "v4": {"1": {
                "name": "v4-1",
                "listen": broker.address(),
                "next_connection_delay_ms": 1,
                "connections": {
                    "connection_timeout_ms": 60000,
                    "max_payload_size": max_payload_size,
                    "max_inflight_count": 100,
                    "dynamic_filters": true,
                },
            }},
        });
        let mut server = rumqttd::Broker::new(serde_json::from_value(config).unwrap());
        thread::spawn(move || server.start().unwrap());
        // It gives no sign of having bound its port.
        let began = Instant::now();
        while let Err(error) = TcpStream::connect(broker.address()) {
            assert!(began.elapsed() < Duration::from_secs(30), "rumqttd did not start: {error}");
            thread::sleep(Duration::from_millis(5));
        }
        broker
    }

    fn new(name: &str, ready: &'static str) -> Broker {
        let (folder, command) = (TempDir::new().unwrap(), program(name));
        Broker {
            folder,
            port: free_port(),
            second_port: free_port(),
            command,
            ready,
            process: None,
        }
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let text = text.replace("{dir}", self.folder.path().to_str().unwrap());
        let text = text.replace("{first}", &self.port.to_string());
        fs::write(self.path(name), text.replace("{port}", &self.second_port.to_string())).unwrap();
        self.path(name).into()
    }

    fn write_certificates(&self) {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        self.write("ca.pem", &authority.pem());
        for name in ["server", "client"] {
            let key = KeyPair::generate().unwrap();
            let params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
            self.write(&format!("{name}.pem"), &params.signed_by(&key, &authority).unwrap().pem());
            self.write(&format!("{name}.key"), &key.serialize_pem());
        }
    }

    pub fn start(&mut self) {
        let mut process = Background::start(&mut self.command);
        process.expect_log(self.ready);
        self.process = Some(process);
    }

    /// `kill -9`, which loses all that it held.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Stops it in good order, so that it saves what it is set to.
    pub fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        process.signal(Signal::TERM);
        process.finish();
    }

    pub fn process(&self) -> &Background {
        self.process.as_ref().expect("the broker is running")
    }

    pub fn address(&self) -> SocketAddr {
        ([127, 0, 0, 1], self.port).into()
    }

    pub fn url(&self) -> String {
        format!("mqtt://{}", self.address())
    }

    pub fn connect(&self) -> Peer {
        Peer::connect(self.address(), None)
    }
}

/// A second listener with TLS.
pub const TLS: &str =
    "listener {port} 127.0.0.1\ncertfile {dir}/server.pem\nkeyfile {dir}/server.key\n";

/// After [`TLS`], makes it ask for a client's certificate.
pub const MUTUAL: &str = "cafile {dir}/ca.pem\nrequire_certificate true\n";
