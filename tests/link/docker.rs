//! The Mosquitto and Caddy configuration in `docker/`, with only its paths and ports changed.

use std::fs;

use mship_harness::{
    Background, HookedAgent, Peer, Site,
    brokers::{Broker, free_port, login, program},
    text, topic,
};
use mship_protocol::seal::SecretKey;
use serde_json::json;

use crate::{
    operator::{Operator, invite},
    rig::UP,
};

fn mosquitto() -> Broker {
    let config = include_str!("../../docker/mosquitto/mosquitto.conf")
        .replace("/mosquitto/data", "{dir}")
        .replace("/mosquitto/config", "{dir}")
        .replace("listener 1883", "listener {first} 127.0.0.1")
        .replace("listener 9001", "listener {port} 127.0.0.1");
    Broker::mosquitto_from(&config, include_str!("../../docker/mosquitto/acl"))
}

/// Serves `localhost:port` with a certificate of Caddy's own authority, whose file is also given.
fn caddy(broker: &Broker, port: u16) -> (Background, String) {
    let local = "skip_install_trust\ndefault_bind 127.0.0.1\nauto_https disable_redirects";
    let config = include_str!("../../docker/Caddyfile")
        .replace("admin off", &format!("admin off\n{local}"))
        .replace("mosquitto:9001", "127.0.0.1:{port}")
        .replace("/srv/app", "{dir}/app");
    let mut command = program("caddy");
    command.args(["run", "--config"]).arg(broker.write("Caddyfile", &config));
    command.env("DOMAIN", format!("localhost:{port}")).env("HOME", broker.folder.path());
    let mut caddy = Background::start(command.env("XDG_DATA_HOME", broker.folder.path()));
    caddy.expect_log("certificate obtained successfully");
    (caddy, broker.path("caddy/pki/authorities/local/root.crt"))
}

#[test]
#[ignore = "needs mosquitto, caddy, curl and a build with the app"]
fn the_shipped_set_up_carries_a_conversation_and_serves_the_app() {
    let (mut broker, site, port) = (mosquitto(), Site::new(), free_port());
    site.run(&["app", "export", &broker.path("app")]).ok();
    let (_caddy, ca) = caddy(&broker, port);
    let serve = || {
        let mut command = site.command(&["serve", "--broker-user", "host", "--broker-ca", &ca]);
        command.args([
            "--broker",
            &format!("wss://localhost:{port}/mqtt"),
            "--phone-user",
            "phone",
        ]);
        command.env("MSHIP_BROKER_PASSWORD", login("host").password);
        let mut serve = site.serve_as(command.env("MSHIP_PHONE_PASSWORD", login("phone").password));
        serve.process.expect_log(UP);
        serve
    };
    let connect = |broker: &Broker, user| Peer::connect(broker.address(), Some(&login(user)));

    let first = serve();
    let key = Operator::pair(connect(&broker, "phone"), &invite(&site), SecretKey::random()).ok();
    first.stop();
    let message = json!({"id": "m1", "text": "Kept over a restart"});
    Operator::new(connect(&broker, "phone"), key.clone()).leave(&message);
    broker.stop();
    broker.start();

    let mut dashboard = connect(&broker, "dashboard");
    dashboard.subscribe("#");
    let mut operator = Operator::new(connect(&broker, "phone"), key);
    let _serve = serve();
    assert_eq!(operator.expect("receipt", |_| true)["status"], "stored");
    site.run(&["reply", "m1", "Got it"]).ok();
    assert_eq!(text(&operator.expect("reply", |_| true), "text"), "Got it");
    assert_eq!(operator.request("sync", json!({}))["result"]["seq"], 2);
    for channel in ["activity", "report"] {
        operator.peer.subscribe(&operator.topic(channel));
    }
    operator.request("agents", json!({}));
    operator.request("presence", json!({"mode": "away"}));
    let agent = HookedAgent::start(&site, "api");
    agent.types("Fix the login");
    agent.finishes("Fixed.");
    operator.expect("activity", |agents| agents[0]["name"] == "api");
    operator.expect("report", |report| report["text"] == "Fixed.");
    loop {
        let publish = dashboard.receive("#").unwrap();
        assert!(["state", "listener"].map(topic).contains(&publish.topic), "{publish:?}");
        if String::from_utf8_lossy(&publish.payload).contains(r#""seq":2"#) {
            break;
        }
    }

    let mut curl = program("curl");
    curl.args(["--silent", "--include", "--cacert", &ca, &format!("https://localhost:{port}/")]);
    let page = Background::start(&mut curl).finish().ok().stdout;
    assert!(page.ends_with(&fs::read_to_string(broker.path("app/index.html")).unwrap()), "{page}");
    assert!(page.contains("frame-ancestors 'none'") && page.contains("no-cache"), "{page}");
}
