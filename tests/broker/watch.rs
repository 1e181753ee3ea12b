//! `mship watch`

use mship_harness::{Background, Site};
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
