//! From `mship setup` to a conversation between Chromium and Claude Code, with stand-ins for
//! `tailscale` and `systemctl`.

use std::{env, fs, path::Path, process::Command};

use mship_harness::{Background, Site, brokers::free_port, text};
use serde_json::Value;

use crate::{
    rig::{Agent, Claude, Rig, say, write},
    scenarios::{reply_by_shell, reply_to_mail},
};

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests");

/// The name that the stand-in for Tailscale gives this machine.
const NAME: &str = "laptop.tailnet.test";

/// A user who has never run mship, but has given it ports that no other test has.
fn newcomer(site: Site) -> Rig<()> {
    let [http, mqtt] = [free_port(), free_port()];
    let settings = format!("http = '127.0.0.1:{http}'\nmqtt = '127.0.0.1:{mqtt}'\n");
    write(&site.home.join("config.toml"), settings);
    Rig::with(site, |_| ())
}

fn setup(site: &Site, flags: &[&str]) -> Command {
    let mut setup = site.program("sh");
    let script = r#"PATH="$0:$PATH" exec mship setup --yes "$@""#;
    setup.args(["-c", script, &format!("{TESTS}/stand-ins")]).args(flags);
    setup
}

/// Pairs Chromium by `link`, with a proxy to `target`, and begins the `steps` of `chat.mjs`.
fn phone(site: &Site, link: &str, target: &str, steps: &[&str]) -> Background {
    let issued = rcgen::generate_simple_self_signed([NAME.to_owned()]).unwrap();
    let pem = site.root().join("proxy.pem");
    write(&pem, issued.cert.pem() + &issued.signing_key.serialize_pem());
    let mut node = site.program("node");
    node.args([&format!("{TESTS}/real/chat.mjs"), link, target]).arg(pem).args(steps);
    let mut phone = Background::start(&mut node);
    phone.expect_output("paired");
    phone
}

/// Checks that the phone's `question` reaches the model, and that the phone shows the `answer`.
#[track_caller]
fn converse(phone: &mut Background, agent: &Agent, question: &str, answer: &str) {
    phone.expect_output(&format!("send:{question}"));
    agent.model.until(question);
    phone.expect_output(&format!("see:{answer}"));
}

#[test]
fn a_fresh_home_goes_through_setup_to_a_conversation() {
    let rig = newcomer(Site::bare());
    let mut setup = Background::start(&mut setup(&rig.site, &["--json"]));
    let waiting: Value = setup.expect_output(r#""link":"#).parse().unwrap();
    let route = fs::read_to_string(rig.site.root().join("tailscale/443.route")).unwrap();
    let target = route.trim().trim_start_matches("http://").trim_end_matches('/');
    let steps = ["send:Why is it red?", "see:A flaky test.", "send:Mend it", "see:Mended."];
    let mut phone = phone(&rig.site, &text(&waiting, "link"), target, &steps);
    // No push service can be reached from here. `phone/app/tests/setup.spec.ts` goes on with a mock.
    setup.expect_output("turn notifications on in the app");
    let said = setup.kill().stdout;
    assert!(!said.contains(r#""failure""#) && !said.contains(r#""warning""#), "{said}");

    let agent = rig.agent_in(&Claude, "main", rig.site.folder.clone());
    agent.model.script([say("A flaky test."), reply_to_mail(reply_by_shell, "Mended.")]);
    agent.start();
    converse(&mut phone, &agent, "Why is it red?", "A flaky test.");
    converse(&mut phone, &agent, "Mend it", "Mended.");
}

/// The old side follows the README of 0.1.0.
#[test]
#[ignore = "needs the last release's binary in MSHIP_REAL_OLD_BINARY"]
fn a_home_of_the_last_release_goes_on_working_after_an_upgrade() {
    let old = env::var("MSHIP_REAL_OLD_BINARY").ok().filter(|path| !path.is_empty());
    let folder = tempfile::tempdir().unwrap();
    let binary = folder.path().join("mship");
    replace(&binary, old.expect("set MSHIP_REAL_OLD_BINARY").as_ref());
    let rig = newcomer(Site::of(&binary));
    let mut serve = rig.site.start(&["serve", "--public-url", &format!("https://{NAME}")]);
    serve.expect_output("mship is serving");
    let agent = rig.agent_in(&Claude, "main", rig.site.folder.clone());
    agent.install(&[]);

    let steps = [
        ["send:Before", "see:From the old one"],
        ["see:Go on", "send:From the old app"],
        ["see:To the old app", "update"],
        ["see:From the old one", "send:From the new app"],
    ];
    let steps = [steps.as_flattened(), &["see:To the new app"]].concat();
    let link = text(&rig.site.json(&["pair"]), "link");
    let mut phone = phone(&rig.site, &link, &text(&rig.site.json(&["status"]), "http"), &steps);
    phone.expect_output("send:Before");
    let thread = text(&rig.site.json(&["inbox", "wait"])["threads"][0], "id");
    agent.model.script([reply_by_shell(&thread, "From the old one"), say("Replied before.")]);
    agent.start();
    agent.model.until("Before");
    phone.expect_output("see:From the old one");
    agent.terminal.expect("Replied before.");

    replace(&binary, Site::bare().binary());
    let said = Background::start(&mut setup(&rig.site, &["--timeout", "0"])).finish().stdout;
    let is_bad = |line: &&str| line.contains(r#""failure""#) || line.contains(r#""warning""#);
    // This phone has never turned notifications on.
    assert!(said.lines().filter(is_bad).all(|it| it.contains("notifications are off")), "{said}");
    assert!(said.contains("paired: ") && !serve.is_running(), "{said}");

    // Mail that comes before the agent has been restarted waits for that.
    rig.site.run(&["reply", &thread, "Go on"]).ok();
    agent.model.script([say("To the old app"), reply_by_shell(&thread, "To the new app")]);
    rig.expect_message(&thread, "From the old app");
    agent.quit();
    agent.resume("Replied before.");
    converse(&mut phone, &agent, "From the old app", "To the old app");
    converse(&mut phone, &agent, "From the new app", "To the new app");
}

/// Puts a new file in a program's place, as an installer does.
fn replace(program: &Path, new: &Path) {
    fs::remove_file(program).ok();
    fs::copy(new, program).unwrap();
}
