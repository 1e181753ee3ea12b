//! `mship watch` and `mship agents`

use mship_harness::{Background, HookedAgent, Site};
use serde_json::{Value, json};

use crate::Hub;

fn next(watch: &mut Background) -> Value {
    serde_json::from_str(&watch.expect_output("")).unwrap()
}

#[test]
fn watch_prints_each_change_and_marks_nothing_as_shown() {
    let hub = Hub::new();
    hub.site.send("before");
    let thread = hub.site.send("first");
    let mut watch = hub.site.start(&["watch", "--since", "1"]);
    assert_eq!(next(&mut watch)["message"]["text"], "first");

    let mut operator = hub.serve.connect(&hub.operator);
    operator.send(json!({"thread_id": thread, "text": "second"}));
    let change = next(&mut watch);
    assert_eq!((&change["seq"], &change["thread"]["shown"]), (&json!(3), &json!(0)));
    operator.request("delete", json!({"thread": thread}));
    assert_eq!(next(&mut watch), json!({"seq": 4, "thread_id": thread, "thread": null}));
}

#[test]
fn watch_waits_for_serve_and_misses_no_message_across_a_restart() {
    let site = Site::new();
    site.send("before");
    let mut watch = site.start(&["watch"]);
    watch.expect_log("not running");
    let mut hub = Hub::at(site, &[]);
    let thread = hub.site.send("live");
    assert_eq!(next(&mut watch)["message"]["text"], "live");

    let texts: Vec<_> = (0..5).map(|number| format!("{number}{}", "x".repeat(40_000))).collect();
    hub.restart(|site| {
        texts.iter().for_each(|text| drop(site.run(&["send", "--thread", &thread, text]).ok()));
    });
    texts.iter().for_each(|text| assert_eq!(next(&mut watch)["message"]["text"], *text));
}

#[test]
fn piped_lines_are_all_changes_unless_agents_are_asked_for() {
    let mut hub = Hub::new();
    hub.site.run(&["notify", "first"]).ok();
    let agent = HookedAgent::start(&hub.site, "api");
    let mut changes = hub.site.start(&["watch", "--since", "0"]);
    let mut both = hub.site.start(&["watch", "--agents"]);
    assert_eq!(next(&mut changes)["seq"], 1);
    assert_eq!(next(&mut both)["agents"][0]["state"], "idle");

    agent.types("Fix the login");
    agent.runs("cargo test");
    both.expect_output("cargo test");
    agent.finishes("Fixed.");
    assert_eq!(next(&mut changes)["message"]["report"], "finished");
    both.expect_output(r#""state":"idle""#);

    hub.serve.process.kill();
    agent.types("Now the tests");
    hub.serve = hub.site.serve();
    both.expect_output(r#""state":"working""#);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs script"]
fn a_terminal_is_shown_what_each_agent_does_with_no_control_character() {
    let hub = Hub::new();
    let on_terminal = |command| {
        Background::start(hub.site.program("script").args(["-qfc", command, "/dev/null"]))
    };
    let agent = HookedAgent::start(&hub.site, "api");
    let mut watch = on_terminal("exec mship watch");
    watch.expect_output("agent api: idle since");
    agent.types("Fix the login");
    agent.runs("echo \x1b[2J");
    let line = watch.expect_output("; Bash since");
    assert!(
        line.contains("agent api: working since") && line.contains("echo \\u001b[2J"),
        "{line}"
    );

    let table = on_terminal("mship agents").finish().stdout;
    let [headings, row, activity] = table.lines().collect::<Vec<_>>()[..] else {
        panic!("{table}")
    };
    assert_eq!(headings.find("HARNESS"), row.find("claude"));
    assert!(row.starts_with("api   working") && activity.ends_with("echo \\u001b[2J"), "{table}");
}

#[test]
fn an_agent_lists_the_agents_of_its_own_workspace_wherever_it_is() {
    let hub = Hub::new();
    hub.add_workspace("other");
    let agent = HookedAgent::start(&hub.site, "api");
    let list = |args| {
        let mut command = hub.site.command_of(&agent.process, args);
        Background::start(command.current_dir(hub.site.mkdir("other"))).finish()
    };
    assert_eq!(list(&["agents"]).json()[0]["name"], "api");
    list(&["agents", "--workspace", "other"]).fails(1, "belongs to workspace 'work'");
}
