//! What has to outlast an upgrade: the paths in installed files, and processes of the old version.

use std::{fs, os::unix::fs::symlink, process, sync::mpsc};

use futures_util::{SinkExt, StreamExt};
use mship_harness::{Background, Peer, Site};
use mship_os::Process;
use rumqttc::{Codec, ConnAck, ConnectReturnCode, MqttOptions, Packet, Publish, QoS, Transport};
use serde_json::{Value, json};
use tokio::{net::UnixListener, runtime::Runtime};
use tokio_util::codec::Framed;

#[test]
fn hooks_and_the_service_name_the_link_by_which_mship_is_run() {
    let site = Site::new();
    let link = site.mkdir("brew/bin").join("mship");
    symlink(site.binary(), &link).unwrap();
    let run = |program: &str, path: &str, args: &[&str]| {
        let mut command = site.program(program);
        Background::start(command.args(args).env("PATH", site.mkdir(path))).finish().ok().stdout
    };
    let (link, service) = (link.to_str().unwrap(), ["service", "install", "--dry-run"]);
    assert!(run("mship", "brew/bin", &service).contains(link));
    assert!(run(link, "empty", &service).contains(link));
    run(link, "empty", &["hooks", "install"]);
    let hooks = fs::read_to_string(site.folder.join(".claude/settings.local.json")).unwrap();
    assert!(hooks.contains(&format!("{link} _finish")), "{hooks}");
}

/// Answers as release 0.1.0 does while the process `pid` lives, and sends on each operation that it
/// is asked for.
pub fn older_serve(site: &Site, pid: u32, settings: &Value) -> (Runtime, mpsc::Receiver<String>) {
    let (runtime, (asked, operations)) = (Runtime::new().unwrap(), mpsc::channel());
    let listener = runtime.block_on(async { UnixListener::bind(site.home.join("serve.sock")) });
    let (listener, address) = (listener.unwrap(), "127.0.0.1:1");
    let about = json!({"pid": pid, "http": address, "mqtt": address, "settings": settings});
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await
            && !Process::has_ended(pid)
        {
            let codec = Codec { max_incoming_size: 1 << 20, max_outgoing_size: 1 << 20 };
            let mut packets = Framed::new(stream, codec);
            while let Some(Ok(packet)) = packets.next().await {
                let answer = match packet {
                    Packet::Connect(_) => {
                        Packet::ConnAck(ConnAck::new(ConnectReturnCode::Success, false))
                    }
                    Packet::Publish(publish) => {
                        let request: Value = serde_json::from_slice(&publish.payload).unwrap();
                        let (id, op) = (&request["id"], request["op"].as_str().unwrap());
                        asked.send(op.to_owned()).unwrap();
                        let response = match op {
                            "about" => json!({"id": id, "result": about}),
                            _ => json!({"id": id, "error": format!("no operation '{op}'")}),
                        };
                        let topic = publish.topic.replace("request", "response");
                        Packet::Publish(Publish::new(topic, QoS::AtMostOnce, response.to_string()))
                    }
                    _ => continue,
                };
                packets.send(answer).await.ok();
            }
        }
    });
    (runtime, operations)
}

#[test]
fn an_older_serve_is_named_and_is_sent_nothing_that_it_would_apply() {
    let site = Site::new();
    let (_serve, operations) = older_serve(&site, process::id(), &json!({}));
    let advice = &format!("(pid {}) is of another version", process::id());
    for command in [&["inbox"][..], &["inbox", "wait"], &["send", "--to", "a", "Hi"], &["status"]] {
        assert_eq!(site.run(command).fails(1, advice).stdout, "");
    }
    assert!(site.run(&["doctor"]).fails(1, "").stdout.contains("another version"));

    let input = json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Hi"});
    let mut hook =
        Background::with_input(&mut site.command(&["_prompt"]), input.to_string().as_bytes());
    assert!(hook.finish().json()["systemMessage"].to_string().contains(advice));
    assert!(operations.try_iter().all(|op| op == "about" || op.contains('@')));
}

#[test]
fn a_process_of_another_version_is_refused() {
    let site = Site::new();
    let _serve = site.serve();
    let mut options = MqttOptions::new("", site.home.join("serve.sock").to_string_lossy(), 0);
    options.set_transport(Transport::Unix);
    let mut command = Peer::with_options(options);
    assert!(command.request("inbox", json!({}))["error"].to_string().contains("older version"));
    assert_eq!(command.request("inbox@99.0.0", json!({}))["code"], "unknown_operation");
    assert_eq!(command.request("about", json!({}))["result"]["version"], mship_protocol::VERSION);
}
