//! `upload`, `download`, and the messages that name files.

use std::fs;

use mship_harness::{
    Credential, Peer,
    brokers::Broker,
    files::{content, describe},
    operator::{Operator, invite},
    topic,
};
use mship_protocol::seal::SecretKey;
use serde_json::{Value, json};

use crate::{Scene, stored};

const PART: usize = 256 * 1024;

/// Returns `received`, or the code of the error.
#[track_caller]
fn put(phone: &mut Peer, file: &Value, offset: u64, body: &[u8]) -> Value {
    let args = json!({"file": file, "offset": offset});
    let mut response = phone.request_with_body("upload", args, body).0;
    response.get("code").cloned().unwrap_or_else(|| response["result"]["received"].take())
}

#[test]
fn an_upload_resumes_after_a_kill_and_only_a_whole_file_is_stored() {
    let mut scene = Scene::with(&[]);
    let bytes = content(1, 3 * PART + 5);
    let file = describe("f1", "shot.png", bytes.len());
    let message = json!({"id": "m1", "files": [file]});
    assert_eq!(put(&mut scene.phone, &file, 0, &bytes[..PART]), PART);
    assert_eq!(put(&mut scene.phone, &file, 2 * PART as u64, b"past a gap"), PART);
    assert_eq!(put(&mut scene.phone, &file, 100, &bytes[100..PART + 100]), PART + 100);
    assert_eq!(scene.phone.send(message.clone())["code"], "no_file");
    assert_eq!(scene.phone.download(&file), Err("no_file".into()));

    scene.kill_and_restart();
    assert_eq!(put(&mut scene.phone, &file, 0, &[]), PART);
    scene.phone.upload("f1", "shot.png", &bytes);
    let receipt = scene.phone.send(message.clone());
    assert_eq!(receipt["status"], "stored");

    scene.kill_and_restart();
    let phone = &mut scene.phone;
    assert_eq!(phone.send(message), receipt);
    assert_eq!(put(phone, &file, 0, b"other bytes"), bytes.len());
    phone.request("cancel_upload", json!({"file": "f1"}));
    assert!(phone.download(&file) == Ok(bytes));
    let found = phone.request("threads", json!({"search": "SHOT.png"}))["result"].take();
    assert_eq!(found["threads"][0]["subject"], "shot.png");
    assert_eq!(found["threads"][0]["preview"], "shot.png");

    assert_eq!(phone.send(json!({"id": "m1", "text": "x"}))["code"], "id_taken");
    assert_eq!(phone.send(json!({"id": "m2", "files": [file]}))["code"], "id_taken");
    assert_eq!(put(phone, &describe("f1", "other.png", 1), 0, &[]), "id_taken");
    let empty = scene.send_file("F1", "empty", &[]);
    assert_eq!(scene.phone.download(&empty), Ok(Vec::new()));
}

#[test]
fn each_limit_is_refused_at_once_and_room_comes_back() {
    let mut scene = Scene::with(&["--file-quota-mib", "1"]);
    let (phone, small) = (&mut scene.phone, describe("small", "a", 3));
    assert_eq!(put(phone, &describe("huge", "a", (100 << 20) + 1), 0, &[]), "too_large");
    assert_eq!(put(phone, &describe("nameless", "", 1), 0, &[]), "invalid");
    assert_eq!(put(phone, &small, 0, b"four"), "invalid");
    assert_eq!(put(phone, &small, u64::MAX, b"x"), "invalid");
    let large = describe("large", "a", 1 << 20);
    assert_eq!(put(phone, &large, 0, &vec![0; PART + 1]), "too_large");
    let long = json!({"file": "large", "offset": 0, "length": PART + 1});
    assert_eq!(phone.request("download", long)["code"], "too_large");
    let many: Vec<_> = (0..21).map(|number| describe(&format!("f{number}"), "a", 1)).collect();
    assert_eq!(phone.send(json!({"files": many}))["code"], "too_large");
    assert_eq!(phone.send(json!({"files": [small, small]}))["code"], "invalid");
    // A script's JSON that merely has a list of files is still bare text.
    assert_eq!(phone.submit(r#"{"files": ["a.rs"]}"#)["status"], "stored");

    assert_eq!(put(phone, &large, 0, b"x"), 1);
    assert_eq!(put(phone, &small, 0, &[]), "quota");
    phone.request("cancel_upload", json!({"file": "large"}));
    assert_eq!(put(phone, &large, 1, b"was in flight"), 0);
    assert!(stored(&scene.site).is_empty());

    scene.send_file("all", "a", &content(1, 1 << 20));
    scene.serve.process.stop();
    fs::write(scene.site.folder.join("a.txt"), "a").unwrap();
    scene.site.run(&["send", "--file", "a.txt"]).fails(1, "quota of 1 MiB");
    scene.site.run(&["delete", "all"]).ok();
    scene.site.run(&["send", "--file", "a.txt"]).ok();
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_refuses_the_file_and_leaves_nothing_of_it() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let site = mship_harness::Site::new();
    let serve = site.serve_as(site.program("sh").args(["-c", "trap '' XFSZ; exec mship serve"]));
    let limit = Rlimit { current: Some(4 << 20), maximum: None };
    prlimit(Pid::from_raw(serve.process.pid().cast_signed()), Resource::Fsize, limit).unwrap();
    fs::write(site.folder.join("big"), vec![1; 5 << 20]).unwrap();
    site.run(&["send", "--file", "big", "look"]).fails(1, "disk is full");
    assert!(stored(&site).is_empty());
    site.send("text still goes");
    assert_eq!(site.json(&["threads"]).as_array().unwrap().len(), 1);
}

#[test]
fn files_alone_answer_no_card_and_do_not_go_to_a_waiting_process() {
    let Scene { mut phone, site, serve: _serve, .. } = Scene::with(&[]);
    site.run(&["ask", "--new", "Which?", "--option", "A", "--option", "B"]).ok();
    let card = phone.expect("reply", |_| true);
    let file = phone.upload("f1", "a", b"a");
    let receipt = phone.send(json!({"thread_id": card["thread_id"], "files": [file]}));
    assert_eq!(receipt["status"], "stored");
    assert_eq!(site.json(&["threads"])[0]["needs_decision"], true);

    let _confirm = site.start(&["confirm", "Deploy?"]);
    let card = phone.expect("reply", |it| it["approval"] == true);
    let (answer, file) =
        (json!({"card": card["id"], "options": [0]}), phone.upload("f2", "a", b"a"));
    assert_eq!(phone.send(json!({"answer": answer, "files": [file]}))["code"], "bad_answer");
}

#[test]
fn a_confined_credential_reaches_no_file_of_another_workspace() {
    let mut scene = Scene::with(&[]);
    let file = scene.send_file("f1", "secret", b"secret");
    let mut init = scene.site.command(&["init", "--id", "other"]);
    assert!(init.current_dir(scene.site.mkdir("other")).output().unwrap().status.success());
    let add = ["device", "add", "guest", "--role", "operator", "--workspace", "other"];
    let mut guest = scene.serve.connect(&Credential::from(&scene.site.json(&add)));
    guest.subscribe("ws/+/response/guest");

    let args = json!({"file": "f1", "offset": 0, "length": 10});
    let download = json!({"id": "r1", "op": "download", "args": args}).to_string();
    for (workspace, code) in [("other", "no_file"), ("_", "invalid")] {
        guest.publish(&format!("ws/{workspace}/request/guest"), download.clone());
        let response = guest.receive("ws/+/response/guest").unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&response.payload).unwrap()["code"], code);
    }
    guest.subscribe("ws/other/receipt");
    guest.publish("ws/other/inbox", json!({"files": [file]}).to_string());
    let receipt = guest.receive("ws/other/receipt").unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&receipt.payload).unwrap()["code"], "no_file");

    // Under MQTT 3.1.1, a publish to a forbidden topic ends the connection.
    assert!(guest.post(&topic("request/guest"), download, false));
    scene.serve.process.expect_log("'guest' may not publish to ws/work/request/guest");
    assert_eq!(guest.receive("ws/+/response/guest"), None);
}

#[test]
#[ignore = "needs mosquitto"]
fn at_an_external_broker_only_a_paired_device_sends_and_fetches_files() {
    let broker = Broker::mosquitto_with("max_packet_size 16384", "");
    let flags = ["--plain", "--broker", &broker.url(), "--phone-broker", "wss://localhost/mqtt"];
    let mut scene = Scene::with(&flags);
    scene.serve.process.expect_log("the link is up");
    let key = Operator::pair(broker.connect(), &invite(&scene.site), SecretKey::random());
    let mut device = Operator::new(broker.connect(), Some(key.unwrap()));
    let (file, bytes) = (describe("f1", "secret", PART), content(1, PART));
    let message = json!({"id": "m0", "files": [file]});
    // Other rejections of a sealed message are final.
    assert_eq!(device.send(message.clone())["code"], "no_file");
    device.request_with_body("upload", json!({"file": file}), &bytes);
    device.leave(&message);
    device.expect("receipt", |receipt| receipt["status"] == "stored");
    let whole = json!({"file": "f1", "offset": 0, "length": PART});
    assert!(device.request_with_body("download", whole, &[]).1 == bytes);

    let mut stranger = Operator::new(broker.connect(), None);
    assert_eq!(stranger.send(json!({"id": "m1", "files": [file]}))["code"], "forbidden");
    for (op, args) in [
        ("upload", json!({"file": describe("f2", "a", 1)})),
        ("cancel_upload", json!({"file": "f1"})),
        ("download", json!({"file": "f1", "offset": 0, "length": 10})),
    ] {
        assert_eq!(stranger.request(op, args)["code"], "forbidden");
    }
}
