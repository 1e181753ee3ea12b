//! `mship setup`, up to the pairing link. `phone/app/tests/setup.spec.ts` goes on in a browser.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::process::CommandExt,
};

use mship_harness::{
    Background, Finished, Peer,
    brokers::{Broker, login},
    operator::Operator,
    text,
};
use mship_protocol::seal::SecretKey;
use serde_json::{Value, json};

use crate::{
    machine::{Machine, SETTINGS},
    upgrade::older_serve,
};

const UNIT: &str = ".config/systemd/user/mship.service";
const UNATTENDED: [&str; 5] = ["setup", "--json", "--yes", "--timeout", "0"];

/// Checks that `step status` is among the lines, with `words` in its detail.
#[track_caller]
fn assert_said(done: &Finished, wanted: &[(&str, &str)]) {
    let lines: Vec<Value> = done.stdout.lines().map(|line| line.parse().unwrap()).collect();
    for (head, words) in wanted {
        let fits = |line: &Value| {
            format!("{} {}", text(line, "step"), text(line, "status")) == *head
                && line.to_string().contains(words)
        };
        assert!(lines.iter().any(fits), "no '{head}' with '{words}': {done:#?}");
    }
}

fn serve_pid(machine: &Machine) -> Value {
    machine.site.json(&["status"])["pid"].clone()
}

#[test]
fn it_asks_first_can_be_repeated_and_is_undone() {
    let machine = Machine::with(&["tailscale", "systemctl"]);
    let own_hooks = "{\n  \"theme\": \"dark\"\n}\n";
    machine.write(".claude/settings.json", own_hooks);
    machine.write("tailscale/443.route", "http://127.0.0.1:3000");

    let plan = machine.run(&["setup", "--dry-run"]).ok();
    assert_said(
        &plan,
        &[
            ("workspace planned", "/project"),
            ("hooks planned", ".claude/settings.json"),
            ("address planned", "tailscale = true"),
            ("service planned", UNIT),
        ],
    );
    assert_eq!(machine.run(&["setup"]).fails(2, "--yes").stdout, plan.stdout);
    assert_eq!(machine.path("state").read_dir().unwrap().count(), 1);
    assert_eq!(machine.read("tailscale/changes") + &machine.read(UNIT), "");
    assert_eq!(machine.read(".claude/settings.json"), own_hooks);

    assert_said(
        &machine.run(&UNATTENDED).fails(1, ""),
        &[
            ("workspace ok", "/project"),
            ("hooks ok", "claude"),
            ("service ok", "running as pid"),
            ("phone waiting", "https://laptop.tailnet.test:8443/#pair="),
            ("phone failure", "none has paired"),
        ],
    );
    assert!(machine.read(".claude/settings.json").contains("\"mship _finish"));
    assert!(!machine.path(".codex").exists());
    assert_eq!(machine.read("state/config.toml"), format!("{SETTINGS}tailscale = true\n"));

    let (pid, changes) = (serve_pid(&machine), machine.read("tailscale/changes"));
    machine.site.pair("phone", &[]);
    let again = machine.run(&["setup", "--timeout", "0"]).fails(1, "");
    assert_said(&again, &[("phone ok", "phone"), ("push failure", "notifications are off")]);
    assert_eq!((serve_pid(&machine), machine.read("tailscale/changes")), (pid, changes));

    machine.site.send("Kept");
    machine.run(&["hooks", "install", "--global", "--agent", "codex"]).ok();
    machine.run(&["setup", "--undo"]).fails(2, "--yes");
    machine.run(&["setup", "--undo", "--yes"]).ok();
    machine.run(&["status"]).fails(1, "");
    assert_eq!(machine.read(".claude/settings.json"), own_hooks);
    assert_eq!(machine.read("state/config.toml"), SETTINGS);
    assert_eq!(machine.read("tailscale/8443.route") + &machine.read(UNIT), "");
    assert_eq!(machine.read("tailscale/443.route"), "http://127.0.0.1:3000");
    assert!(machine.read(".codex/hooks.json").contains("mship"));
    assert!(machine.run(&["inbox"]).ok().stdout.contains("Kept"));
    assert_said(&machine.run(&["setup", "--undo"]).ok(), &[("undo ok", "nothing")]);
}

#[test]
fn a_step_that_fails_says_what_to_do_and_the_rest_happens() {
    let machine = Machine::with(&[]);
    machine.write(".claude/settings.json", "{");
    machine.write(".gemini/settings.json", "{}");
    assert_said(
        &machine.run(&UNATTENDED).fails(1, ""),
        &[
            ("workspace ok", "/project"),
            ("hooks failure", "Correct that file"),
            ("hooks ok", "gemini"),
            ("address failure", "--via"),
            ("service warning", "cannot run systemctl"),
            ("service ok", "running as pid"),
            ("phone failure", "mship pair"),
        ],
    );
    assert_eq!(machine.read("state/config.toml") + &machine.read(UNIT), SETTINGS);

    let pid = serve_pid(&machine);
    machine.run(&UNATTENDED);
    assert_eq!(serve_pid(&machine), pid);
    let lan = machine.run(&["setup", "--dry-run", "--via", "lan"]).ok();
    assert_said(&lan, &[("address planned", "anyone can read")]);
    machine.run(&["setup", "--undo", "--yes"]).ok();
    machine.run(&["status"]).fails(1, "");
}

#[test]
fn the_service_replaces_a_serve_unless_that_has_flags_of_its_own() {
    let machine = Machine::with(&["tailscale", "systemctl"]);
    let serve = machine.site.serve_with(&["--public-url", "https://mine.test"]);
    assert_said(
        &machine.run(&UNATTENDED),
        &[
            ("address ok", "https://mine.test/"),
            ("service failure", "--public-url, which a service would lose"),
            ("phone waiting", "https://mine.test/#pair="),
        ],
    );
    serve.stop();

    let serve =
        machine.site.serve_as(machine.site.command(&["serve"]).env("MSHIP_NTFY_TOKEN", "tk_1"));
    let plan = machine.run(&["setup", "--dry-run"]);
    assert_said(&plan, &[("service warning", "MSHIP_NTFY_TOKEN, which a service would lose")]);
    serve.stop();

    let mut serve = machine.site.serve();
    assert_said(&machine.run(&UNATTENDED), &[("phone waiting", "tailnet.test/#pair=")]);
    serve.process.finish().ok();
    assert_eq!(serve_pid(&machine).to_string(), machine.read("service.pid").trim());
}

#[test]
fn an_earlier_service_file_comes_back_and_an_earlier_phone_must_pair_again() {
    let machine = Machine::with(&["tailscale", "systemctl"]);
    machine.run(&["init"]).ok();
    let serve = machine.site.serve();
    machine.site.pair("phone", &[]);
    serve.stop();
    machine.run(&["service", "install"]).ok();
    let own = machine.read(UNIT) + "# Edited by hand\n";
    machine.write(UNIT, &own);
    assert_said(&machine.run(&["setup", "--dry-run"]), &[("service planned", "written anew")]);
    for _ in 0..2 {
        assert_said(&machine.run(&UNATTENDED), &[("phone waiting", "#pair=")]);
    }
    machine.run(&["setup", "--undo", "--yes"]).ok();
    assert_eq!(machine.read(UNIT), own);
}

#[test]
fn only_a_phone_that_reaches_this_project_counts_and_a_pipe_gets_no_link() {
    let machine = Machine::with(&["tailscale", "systemctl"]);
    machine.site.mkdir(".claude");
    let piped = machine.run(&["setup", "--yes"]).ok();
    assert_said(&piped, &[("phone warning", "Run 'mship pair'")]);
    assert!(!piped.stdout.contains("#pair"), "{piped:?}");

    machine.site.device("home-assistant", "operator");
    let other = machine.site.mkdir("other");
    machine.run(&["init", "--id", "other", "--workspace", other.to_str().unwrap()]).ok();
    machine.site.pair("tablet", &["--workspace", "other"]);
    assert_said(&machine.run(&UNATTENDED), &[("phone waiting", "#pair=")]);
    machine.site.pair("phone", &[]);
    assert_said(&machine.run(&UNATTENDED), &[("phone ok", "paired: phone;")]);
}

#[test]
fn one_run_replaces_an_older_serve_with_its_flags_and_registers_a_new_project() {
    let machine = Machine::with(&["systemctl"]);
    machine.site.mkdir(".claude");
    let other = machine.site.mkdir("other");
    machine.run(&["init", "--workspace", other.to_str().unwrap()]).ok();
    // The process that `setup` takes for that `serve`, and ends.
    let mut process = machine.site.program("sh");
    process.arg0("mship").args(["-c", "while sleep 0.1; do :; done", "serve", "--flags"]);
    let mut process = Background::start(&mut process);
    let flags = json!({"public_url": "https://mine.test/", "ntfy": "http://127.0.0.1:1/s3cret"});
    let _serve = older_serve(&machine.site, process.pid(), &flags);

    let plan = machine.run(&["setup", "--dry-run"]);
    assert_said(&plan, &[("settings planned", "ntfy = (not shown)")]);
    assert!(!plan.stdout.contains("s3cret"));
    assert_said(
        &machine.run(&UNATTENDED),
        &[
            ("service ok", "running as pid"),
            ("workspace ok", "/project"),
            ("hooks ok", "claude"),
            ("phone waiting", "https://mine.test/#pair="),
        ],
    );
    assert!(!process.is_running());
    machine.site.send("It is served");
}

#[test]
fn the_route_through_a_broker_is_explained_in_place() {
    let plan = Machine::with(&[]).run(&["setup", "--dry-run", "--via", "broker"]);
    let steps = ["wss://ADDRESS", "mship app export", "MSHIP_PHONE_PASSWORD"];
    assert_said(&plan, &steps.map(|words| ("address warning", words)));
    assert!(!plan.stdout.contains("docs/"));
}

#[test]
fn another_broker_is_not_spoken_to_unsealed() {
    let machine = Machine::with(&[]);
    machine.write("state/config.toml", "broker = \"mqtt://127.0.0.1:1\"\nplain = true\n");
    let mut setup = machine.command(&["setup", "--dry-run", "--broker", "wss://broker.test/mqtt"]);
    setup.args(["--public-url", "https://app.test"]);
    setup.envs([("MSHIP_BROKER_PASSWORD", "a"), ("MSHIP_PHONE_PASSWORD", "b")]);
    assert_said(&Background::start(&mut setup).finish(), &[("address planned", "remove plain")]);
}

#[test]
fn a_test_through_ntfy_is_not_said_to_have_arrived() {
    let machine = Machine::with(&["tailscale", "systemctl"]);
    machine.site.mkdir(".claude");
    let ntfy = TcpListener::bind("127.0.0.1:0").unwrap();
    let topic = format!("http://{}/topic", ntfy.local_addr().unwrap());
    machine.write("state/config.toml", &format!("{SETTINGS}ntfy = \"{topic}\"\n"));
    machine.run(&UNATTENDED);
    machine.site.pair("phone", &[]);
    for (answer, code, said) in [
        ("200 OK", 0, ("push warning", "Only you can see")),
        ("403 Forbidden", 1, ("push failure", "403")),
    ] {
        let mut setup = Background::start(&mut machine.command(&["setup"]));
        setup.expect_output("sending a test notification to ntfy");
        let (mut stream, mut request) = (ntfy.accept().unwrap().0, Vec::new());
        BufReader::new(&stream).read_until(b'}', &mut request).unwrap();
        assert!(String::from_utf8(request).unwrap().contains("Notifications work."));
        write!(stream, "HTTP/1.1 {answer}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
            .unwrap();
        assert_said(&setup.finish().fails(code, ""), &[said]);
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn it_changes_from_tailscale_to_a_broker_and_pairs_through_that() {
    let machine = Machine::with(&["tailscale", "systemctl"]);
    machine.run(&["init", "--id", mship_harness::WORKSPACE]).ok();
    machine.run(&UNATTENDED);
    let config = "allow_anonymous false\npassword_file {dir}/passwords\n\
        listener {first} 127.0.0.1\nlistener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\n";
    let broker = Broker::mosquitto_from(config, "");
    let url = format!("ws://127.0.0.1:{}/mqtt", broker.second_port);
    let setup = |host_password: &str| {
        let mut setup = machine.command(&UNATTENDED);
        setup.args(["--broker", &url, "--public-url", "http://app.test"]);
        setup.env("MSHIP_BROKER_PASSWORD", host_password);
        Background::start(setup.env("MSHIP_PHONE_PASSWORD", login("phone").password)).finish()
    };
    assert_said(&setup(&login("phone").password), &[("address failure", "different passwords")]);
    assert_said(&setup("wrong"), &[("phone failure", "refused the user name or password")]);
    assert_said(
        &setup(&login("host").password),
        &[("phone failure", "A phone cannot reach ws://")],
    );
    assert_eq!(machine.read("tailscale/443.route"), "");
    let settings = machine.read("state/config.toml");
    assert!(!settings.contains("tailscale") && !settings.contains("password of"), "{settings}");

    let invitation = mship_harness::operator::invite(&machine.site);
    let phone = Peer::connect(broker.address(), Some(&login("phone")));
    Operator::pair(phone, &invitation, SecretKey::random()).ok();
    let again = machine.run(&UNATTENDED);
    assert_said(&again, &[("phone ok", "paired"), ("push warning", "only over HTTPS")]);

    machine.run(&["setup", "--undo", "--yes"]).ok();
    assert_eq!(machine.read("state/config.toml"), SETTINGS);
    assert_eq!(machine.read("state/setup-broker-password"), "");
}
