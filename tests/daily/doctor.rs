//! `mship doctor` on healthy and broken set-ups.

use std::{fs, net::TcpListener};

use mship_harness::{Site, text};
use serde_json::Value;

/// Checks the exit code, and that every fault has a next step. Gives `check status` for each finding.
#[track_caller]
fn examine(site: &Site, code: i32) -> (Vec<String>, String) {
    let report = site.run(&["doctor"]).fails(code, "").stdout;
    let findings: Vec<Value> = serde_json::from_str(&report).unwrap();
    assert!(findings.iter().all(|it| (it["status"] == "ok") == it["next"].is_null()), "{report}");
    (
        findings.iter().map(|it| format!("{} {}", text(it, "check"), text(it, "status"))).collect(),
        report,
    )
}

#[track_caller]
fn assert_found(site: &Site, code: i32, wanted: &[&str]) -> String {
    let (found, report) = examine(site, code);
    assert!(wanted.iter().all(|wanted| found.iter().any(|it| it == wanted)), "{report}");
    report
}

#[test]
fn it_follows_a_set_up_from_nothing_to_a_listening_agent() {
    let site = Site::bare();
    assert_found(&site, 1, &["serve failure", "workspace warning", "devices warning"]);

    let site = site.init();
    let serve = site.serve();
    assert_found(&site, 0, &["serve ok", "push warning", "hooks warning", "lease warning"]);

    site.run(&["hooks", "install"]).ok();
    let mut phone = serve.connect(&site.device("script", "operator"));
    assert_found(&site, 0, &["devices warning"]);
    site.pair("phone", &[]);
    let waiter = site.start(&["inbox", "wait", "--timeout", "600"]);
    phone.expect_listener("listening", Some(waiter.pid()));
    assert_found(&site, 0, &["settings ok", "store ok", "devices ok", "hooks ok", "lease ok"]);
}

#[test]
fn it_names_each_broken_file() {
    let site = Site::new();
    fs::write(site.home.join("config.toml"), "publicurl = 1").unwrap();
    fs::write(site.home.join("store.redb"), "junk").unwrap();
    fs::write(site.mkdir("project/.claude").join("settings.local.json"), "{").unwrap();
    let report = assert_found(&site, 1, &["settings failure", "store failure", "hooks failure"]);
    assert!(
        ["config.toml", "store.redb", "settings.local.json"].iter().all(|it| report.contains(it))
    );
}

#[test]
fn it_finds_a_public_address_and_a_broker_that_do_not_answer() {
    let site = Site::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let (page, broker) = (format!("http://{address}"), format!("mqtt://{address}"));
    let mut serve = site.serve_with(&["--public-url", &page, "--broker", &broker]);
    serve.process.expect_log("cannot be reached");
    assert_found(&site, 1, &["address failure", "link failure"]);
}
