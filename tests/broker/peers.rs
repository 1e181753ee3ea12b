//! Clients that others wrote: Mosquitto's tools, and MQTT.js over WebSocket.

use std::process::Command;

use mship_harness::{Background, Credential, text, topic};
use serde_json::Value;

use crate::{Hub, transports::tls_hub};

fn mosquitto(hub: &Hub, tool: &str, flags: &[&str]) -> Command {
    let Credential { username, password } = &hub.operator;
    let mut command = hub.site.program(tool);
    command.args(["-p", &hub.serve.mqtt.port().to_string(), "-u", username, "-P", password]);
    command.args(flags);
    command
}

fn run(command: &mut Command) -> String {
    Background::start(command).finish().ok().stdout
}

#[test]
#[ignore = "needs mosquitto_pub and mosquitto_sub"]
fn mosquittos_tools_hold_a_conversation_in_both_versions_with_and_without_tls() {
    for (hub, transport) in [
        (Hub::new(), &["-h", "127.0.0.1"][..]),
        (tls_hub(), &["-h", "localhost", "--cafile", "cert.pem"]),
    ] {
        for (version, qos) in [("311", "1"), ("5", "2")] {
            let flags = [transport, &["-V", version, "-q", qos]].concat();
            let mut waiter = hub.site.start(&["inbox", "wait"]);
            run(mosquitto(&hub, "mosquitto_pub", &flags).args([
                "-t",
                &topic("inbox"),
                "-m",
                "héllo",
            ]));
            let thread = &waiter.finish().json()["threads"][0];
            assert_eq!(thread["pending"], "héllo");

            hub.site.run(&["reply", &text(thread, "id"), version]).ok();
            let reply =
                run(mosquitto(&hub, "mosquitto_sub", &flags).args(["-t", "ws/+/reply", "-C", "1"]));
            assert_eq!(serde_json::from_str::<Value>(&reply).unwrap()["text"], version);
        }
    }
}

#[test]
#[ignore = "needs mosquitto_sub"]
fn mosquitto_sub_with_a_persistent_session_gets_what_it_missed() {
    for version in ["311", "5"] {
        let mut hub = Hub::new();
        let flags =
            ["-h", "127.0.0.1", "-V", version, "-c", "-i", "app", "-q", "1", "-t", "ws/+/reply"];
        run(mosquitto(&hub, "mosquitto_sub", &flags).arg("-E"));
        let thread = hub.site.send("hello");
        hub.site.run(&["reply", &thread, "one"]).ok();
        hub.restart(|site| drop(site.run(&["reply", &thread, "two"]).ok()));
        let missed = run(mosquitto(&hub, "mosquitto_sub", &flags).args(["-C", "2"]));
        let texts = missed.lines().map(|line| text(&serde_json::from_str(line).unwrap(), "text"));
        assert_eq!(texts.collect::<Vec<_>>(), ["one", "two"]);
    }
}

#[test]
#[ignore = "needs node, and npm ci in phone/app"]
fn mqtt_js_holds_a_conversation_over_websocket_in_both_versions_with_and_without_tls() {
    for (hub, origin) in [(Hub::new(), "ws://127.0.0.1"), (tls_hub(), "wss://localhost")] {
        for version in ["4", "5"] {
            let mut waiter = hub.site.start(&["inbox", "wait"]);
            let url = format!("{origin}:{}/mqtt", hub.serve.http.port());
            let Credential { username, password } = &hub.operator;
            let mut node = hub.site.program("node");
            node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/broker/operator.mjs"));
            let mut operator = Background::start(node.args([&url, version, username, password]));

            let thread = &waiter.finish().json()["threads"][0];
            assert_eq!(thread["pending"], "é".repeat(100_000));
            // Long enough to span WebSocket messages.
            let reply = version.repeat(200_000);
            let mut command = hub.site.command(&["reply", &text(thread, "id"), "-"]);
            Background::with_input(&mut command, reply.as_bytes()).finish().ok();
            let seen = operator.finish().json();
            assert_eq!(seen["receipt"]["status"], "stored");
            assert_eq!(seen["reply"]["text"], reply);
        }
    }
}
