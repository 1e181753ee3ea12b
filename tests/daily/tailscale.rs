//! `mship serve --tailscale`, against a stand-in in each of its states.

use std::fs;

use mship_harness::{Serve, text};

use crate::machine::Machine;

const SERVE: [&str; 2] = ["serve", "--tailscale"];

/// Also returns the address in the pairing link.
#[track_caller]
fn serve(machine: &Machine) -> (Serve, String) {
    let serve = machine.site.serve_as(&mut machine.command(&SERVE));
    let link = text(&machine.site.json(&["pair"]), "link");
    (serve, link.split('#').next().unwrap().to_owned())
}

#[test]
fn each_state_that_cannot_serve_names_its_remedy() {
    Machine::with(&[]).run(&SERVE).fails(1, "tailscale.com/download");
    let machine = Machine::with(&["tailscale"]);
    for (state, remedy) in [
        ("no-daemon", "start its app"),
        ("NeedsLogin", "run 'tailscale up'"),
        ("Stopped", "run 'tailscale up'"),
        ("NeedsMachineAuth", "approve this machine"),
        ("Starting", "try again"),
        ("NoState", "try again"),
        ("no-https", "HTTPS certificates"),
        ("link-only", "https://login.tailscale.example/f/serve"),
        ("blocks", "to see what it waits for"),
        ("denied", "sudo tailscale set --operator=$USER"),
    ] {
        machine.write("tailscale/state", state);
        machine.run(&SERVE).fails(1, remedy);
    }
    machine.run(&["serve", "--tailscale", "--public-url", "https://a.test"]).fails(1, "leave one");
}

#[test]
fn it_takes_a_free_port_and_keeps_it() {
    let machine = Machine::with(&["tailscale"]);
    machine.write("tailscale/443.route", "http://127.0.0.1:3000");
    machine.write("tailscale/foreground", "8443");
    machine.write("tailscale/funnel", "8444");
    let (first, address) = serve(&machine);
    assert_eq!(address, "https://laptop.tailnet.test:8445/");
    let change = format!("serve --bg --https=8445 http://{}\n", first.http);
    assert_eq!(machine.read("tailscale/changes"), change);
    first.stop();

    fs::remove_file(machine.path("tailscale/443.route")).unwrap();
    let (second, same) = serve(&machine);
    assert_eq!(same, address);
    assert_eq!(machine.read("tailscale/8445.route").trim(), format!("http://{}", second.http));
    second.stop();

    // As just after a boot.
    machine.write("tailscale/state", "no-daemon");
    let (third, same) = serve(&machine);
    assert_eq!(same, address);
    assert!(third.stop().stderr.contains("Tailscale is not running"));

    machine.write("tailscale/state", "Running");
    machine.write("tailscale/8445.route", "http://127.0.0.1:3000");
    let (fourth, local) = serve(&machine);
    assert!(local.starts_with("http://127.0.0.1:"), "{local}");
    assert!(machine.run(&["doctor"]).fails(1, "").stdout.contains("Tailscale has no route"));
    assert!(fourth.stop().stderr.contains("another program's route"));
    assert_eq!(machine.read("tailscale/8445.route"), "http://127.0.0.1:3000");
}

#[test]
fn it_uses_a_route_that_the_user_made_to_it() {
    let machine = Machine::with(&["tailscale"]);
    let http = format!("127.0.0.1:{}", mship_harness::brokers::free_port());
    machine.write("tailscale/443.route", &format!("http://{http}"));
    machine.write("tailscale/funnel", "443");
    let mut serve =
        machine.site.serve_as(&mut machine.command(&["serve", "--tailscale", "--http", &http]));
    serve.process.expect_output("https://laptop.tailnet.test/");
    assert!(serve.stop().stderr.contains("to the whole internet"));
    assert_eq!(machine.read("tailscale/changes"), "");
}
