//! `mship service`, with `true` and `false` standing in for the service managers.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::symlink,
};

use mship_harness::{Background, Finished, Site};

/// Runs `mship service` where `systemctl` and `launchctl` are `stand_in`.
fn service(site: &Site, stand_in: &str, args: &[&str]) -> Finished {
    let tools = site.mkdir(stand_in);
    for name in ["systemctl", "launchctl"] {
        symlink(format!("/usr/bin/{stand_in}"), tools.join(name)).ok();
    }
    Background::start(site.command(&["service"]).args(args).env("PATH", tools)).finish()
}

fn site_with_awkward_home() -> Site {
    let mut site = Site::bare();
    site.home = site.mkdir(r#"100% "my" <state> & more"#);
    site.init()
}

#[test]
fn a_systemd_unit_is_shown_installed_and_removed() {
    let site = site_with_awkward_home();
    let unit = site.root().join(".config/systemd/user/mship.service");
    let run = |stand_in, args: &[&str]| {
        service(&site, stand_in, &[args, &["--manager", "systemd"]].concat())
    };

    let shown = run("false", &["install", "--dry-run"]).ok().stdout;
    assert!(
        !unit.exists() && shown.contains("run systemctl --user enable mship.service"),
        "{shown}"
    );
    run("true", &["install"]).ok();
    let text = fs::read_to_string(&unit).unwrap();
    assert!(shown.contains(&text) && text.contains(r#"/100%% \"my\" <state> & more""#), "{text}");
    assert!(text.contains("/mship\" serve\n"), "{text}");

    run("false", &["install"]).fails(1, "systemctl failed");
    run("true", &["uninstall"]).ok();
    assert!(!unit.exists() && site.home.join("store.redb").exists());
    assert!(run("false", &["uninstall"]).ok().stdout.contains("not installed"));
}

#[test]
fn a_launchd_agent_escapes_its_paths() {
    let site = site_with_awkward_home();
    let steps = service(&site, "true", &["install", "--manager", "launchd"]).ok().stdout;
    assert!(steps.contains("run launchctl bootstrap gui/"), "{steps}");
    let agent =
        fs::read_to_string(site.root().join("Library/LaunchAgents/mship.serve.plist")).unwrap();
    assert!(agent.contains("&lt;state&gt; &amp; more</string>"), "{agent}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_launchd_agent_is_loaded_once_the_old_one_has_gone() {
    let machine = crate::machine::Machine::with(&["launchctl"]);
    machine.run(&["init"]).ok();
    machine.run(&["service", "install", "--manager", "launchd"]).ok();
    assert_eq!(machine.read("lingering"), "0\n");
}

#[test]
fn the_log_that_launchd_appends_to_is_bounded() {
    let site = Site::new();
    let (log, full) = (site.home.join("serve.log"), "x".repeat(4 << 20));
    let sizes = || [&log, &log.with_extension("log.old")].map(|it| it.metadata().unwrap().len());
    fs::write(&log, &full).unwrap();
    let mut appending = site.program("sh");
    let serve = site.serve_as(appending.args(["-c", r#"exec mship serve 2>>"$0""#]).arg(&log));
    assert!(sizes()[0] < 1000 && sizes()[1] == 4 << 20, "{:?}", sizes());

    fs::write(&log, full + "more").unwrap();
    let mut stranger = TcpStream::connect(serve.mqtt).unwrap();
    // A CONNECT with no login, which is logged.
    stranger.write_all(b"\x10\x0c\0\x04MQTT\x04\x02\0\0\0\0").unwrap();
    stranger.read_to_end(&mut Vec::new()).unwrap();
    serve.stop();
    assert!(sizes()[0] < 1000 && sizes()[1] > 4 << 20, "{:?}", sizes());
    assert!(fs::read_to_string(&log).unwrap().contains("refused a connection"));
}

#[test]
fn a_service_that_could_not_start_is_not_installed() {
    service(&Site::bare(), "true", &["install"]).fails(1, "mship init");
}
