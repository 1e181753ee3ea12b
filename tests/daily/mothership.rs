//! Importing the older tool's folder of thread files.

use std::fs;

use mship_harness::Site;
use serde_json::{Value, json};

fn message(id: &str, role: &str, kind: Option<&str>, minute: u32) -> Value {
    let created_at = format!("2026-05-01T10:{minute:02}:00.000001Z");
    let mut message =
        json!({"id": id, "role": role, "text": format!("{id} é"), "created_at": created_at});
    if let Some(kind) = kind {
        message["kind"] = kind.into();
    }
    message
}

fn thread(id: &str, messages: &[Value]) -> String {
    json!({"id": id, "subject": "Old", "seen_at": null, "task_slug": null, "messages": messages})
        .to_string()
}

#[test]
fn order_kinds_and_what_is_unanswered_carry_over_and_a_bad_file_is_named() {
    let site = Site::new();
    let folder = site.mkdir("project/.mothership/messages");
    let mut card = message("card", "agent", Some("decision"), 5);
    card["decision"] = json!({"options": ["a", "a", ""], "recommended": null});
    // The clock stepped back between the first two.
    let talk = [
        message("opening", "human", None, 30),
        message("reply", "agent", Some("needs_you"), 1),
        message("waiting", "human", Some("note"), 2),
        message("notice", "agent", Some("event"), 3),
    ];
    for (name, content) in [
        ("t1.json", format!("\u{feff}{}\r\n", thread("t1", &talk))),
        ("t2.json", thread("t2", &[message("ask", "human", None, 4), card])),
        ("t3.json", r#"{"id": "t3", "subject": "Cut sh"#.to_owned()),
        ("t1.json.lock", String::new()),
        ("t4.json.tmp", "{".to_owned()),
    ] {
        fs::write(folder.join(name), content).unwrap();
    }

    let result = site.run(&["import", ".mothership/messages"]).fails(1, "t3.json");
    assert_eq!(result.stdout.trim(), r#"{"added":6,"known":0,"failed":1}"#);
    let inbox = site.json(&["inbox"]);
    assert_eq!((inbox.as_array().unwrap().len(), &inbox[0]["pending"]), (1, &json!("waiting é")));

    let first = site.json(&["messages", "t1"]);
    let field =
        |key| first["messages"].as_array().unwrap().iter().map(move |it: &Value| it[key].clone());
    assert!(field("id").eq(["opening", "reply", "waiting", "notice"]));
    assert!(field("kind").eq(["note", "needs_you", "note", "note"]));
    assert_eq!((&first["needs_you"], &first["unseen"]), (&json!(false), &json!(true)));
    assert_eq!(site.json(&["messages", "t2"])["needs_decision"], true);

    fs::remove_file(folder.join("t3.json")).unwrap();
    assert_eq!(site.json(&["import", "."]), json!({"added": 0, "known": 6, "failed": 0}));
    let serve = site.serve();
    let mut phone = serve.connect(&site.device("phone", "operator"));
    assert_eq!(phone.send(json!({"id": "t1", "text": "an impostor"}))["status"], "rejected");
}
