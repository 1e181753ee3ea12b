//! `mship service`, with `true` and `false` standing in for the service managers.

use std::{fs, os::unix::fs::symlink};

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
fn a_service_that_could_not_start_is_not_installed() {
    service(&Site::bare(), "true", &["install"]).fails(1, "mship init");
}
