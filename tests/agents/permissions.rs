//! What a permission card shows, and what its options grant. The calls have the shape in which the
//! real programs were seen to make them.

use std::fs;

use mship_harness::{Site, text};
use serde_json::{Value, json};

use crate::{
    Scene,
    approvals::{ALLOW, DENY, decision},
    player::{Player, bash},
};

const FOR_CONVERSATION: usize = 2;

fn call(tool: &str, input: Value) -> Value {
    json!({"tool_name": tool, "tool_input": input, "permission_suggestions": []})
}

fn diff(path: &str, change: &str, diff: &str) -> Value {
    json!({"type": "diff", "path": path, "change": change, "diff": diff})
}

fn field(name: &str, text: &str) -> Value {
    json!({"type": "field", "name": name, "text": text})
}

impl Scene {
    /// The `permission` of the card for `call`.
    fn shown(&mut self, agent: &Player, call: Value) -> Value {
        self.prompt(agent, call).1["permission"].take()
    }
}

#[test]
fn a_command_is_named_and_its_rule_is_granted_for_the_session_only() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    let mut prompt =
        call("Bash", json!({"command": "npm test", "description": "Test", "timeout": 9}));
    let rules = json!([{"toolName": "Bash", "ruleContent": "npm test *"}]);
    prompt["permission_suggestions"] = json!([
        {"type": "addRules", "rules": rules, "behavior": "allow", "destination": "localSettings"},
        {"type": "setMode", "mode": "bypassPermissions", "destination": "session"},
        {"type": "somethingNew", "destination": "userSettings"},
    ]);
    let (hook, card) = scene.prompt(&agent, prompt);
    assert_eq!(
        card["decision"]["options"],
        json!(["Allow", "Deny", "Allow for this conversation"])
    );
    let permission = json!({
        "title": "api: Run npm test", "tool": "Bash",
        "parts": [
            {"type": "command", "text": "npm test"},
            {"type": "description", "text": "Test"},
            field("timeout", "9"),
        ],
        "effects": [{"allows": true}, {"allows": false}, {"allows": true, "grants": ["Bash(npm test *)"]}],
        "folder": agent.folder, "in_subagent": false, "is_whole": true,
    });
    assert_eq!(card["permission"], permission);
    let shown = text(&card, "text");
    assert!(shown.starts_with("`api`: Run `npm test`\n"), "{shown}");
    assert!(["\nTest\n", "`timeout`", "\nBash(npm test *)\n"].iter().all(|it| shown.contains(it)));

    scene.answer(&card, &[FOR_CONVERSATION], "");
    let update =
        json!({"type": "addRules", "rules": rules, "behavior": "allow", "destination": "session"});
    assert_eq!(decision(hook), Some(json!({"behavior": "allow", "updatedPermissions": [update]})));

    let recorded = scene.shown(&agent, json!({}));
    let grants =
        ["Access to the folder /home/user/project", "All file edits (the mode acceptEdits)"];
    assert_eq!(recorded["effects"][FOR_CONVERSATION]["grants"], json!(grants));
}

#[test]
fn edits_and_writes_are_diffs() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    let path = format!("{}/b.py", agent.folder.display());
    let write = |content| call("Write", json!({"file_path": path, "content": content}));
    let edit = |old, all| {
        call(
            "Edit",
            json!({"file_path": path, "old_string": old, "new_string": "2", "replace_all": all}),
        )
    };
    let created = scene.shown(&agent, write("a\rb\nc"));
    assert_eq!(created["title"], "api: Create b.py");
    let lines = "@@ -0,0 +1,2 @@\n+a\rb\n+c\n\\ No newline at end of file";
    assert_eq!(created["parts"], json!([diff(&path, "create", lines)]));

    fs::write(&path, "x = 1\ny = 1\n").unwrap();
    for (call, parts) in [
        (write("x = 1\n"), json!([diff(&path, "overwrite", "@@ -1,2 +1 @@\n x = 1\n-y = 1")])),
        (edit("y", false), json!([diff(&path, "edit", "@@ -1,2 +1,2 @@\n x = 1\n-y = 1\n+2 = 1")])),
        (edit("absent", false), json!([diff(&path, "edit", "@@ -1 +1 @@\n-absent\n+2")])),
        (
            edit("1", true),
            json!([
                diff(&path, "edit", "@@ -1,2 +1,2 @@\n-x = 1\n-y = 1\n+x = 2\n+y = 2"),
                field("replace_all", "true"),
            ]),
        ),
        // Input of another shape is shown field by field.
        (
            call("Write", json!({"file_path": path, "content": 7})),
            json!([field("file_path", &path), field("content", "7")]),
        ),
    ] {
        assert_eq!(scene.shown(&agent, call)["parts"], parts);
    }
}

#[test]
fn a_patch_is_a_diff_for_each_file_or_else_shown_as_it_is() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "codex", "api"));
    let wrap = |body| format!("*** Begin Patch\n{body}\n*** End Patch");
    let patch = wrap(
        "*** Add File: z.txt\n+hi\n*** Update File: a.rs\n*** Move to: b.rs\n@@ fn main\n-1\n+2\n\
        *** Delete File: old.txt",
    );
    let shown = scene.shown(&agent, call("apply_patch", json!({"command": patch})));
    assert_eq!(shown["title"], "api: Change z.txt, a.rs, old.txt");
    let parts = json!([
        diff("z.txt", "create", "+hi"),
        diff("a.rs", "edit", "@@ fn main\n-1\n+2"),
        diff("old.txt", "delete", ""),
        field("move", "a.rs\n→ b.rs"),
    ]);
    assert_eq!(shown["parts"], parts);

    for odd in ["*** Add File: z.txt\n+hi\n *** Delete File: b", "*** Copy File: z.txt", "+hi"] {
        let shown = scene.shown(&agent, call("apply_patch", json!({"command": wrap(odd)})));
        assert_eq!(shown["parts"], json!([field("command", &wrap(odd))]));
    }
}

#[test]
fn a_plan_is_markdown_also_from_its_file() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    let (plan, file) = ("# Tidy up\n\n1. Do **this**\n", site.root().join("plan.md"));
    let input = json!({"plan": plan, "planFilePath": file});
    let (hook, card) = scene.prompt(&agent, call("ExitPlanMode", input.clone()));
    assert_eq!(card["permission"]["title"], "api: Approve the plan Tidy up");
    assert!(text(&card, "text").ends_with(plan));
    assert_eq!(card["decision"]["options"][FOR_CONVERSATION], "Yes, auto-accept edits");
    scene.answer(&card, &[FOR_CONVERSATION], "");
    let mode = json!({"type": "setMode", "mode": "acceptEdits", "destination": "session"});
    let approved =
        json!({"behavior": "allow", "updatedInput": input, "updatedPermissions": [mode]});
    assert_eq!(decision(hook), Some(approved));

    let in_file = call("ExitPlanMode", json!({"planFilePath": file}));
    assert_eq!(scene.shown(&agent, in_file.clone())["effects"], json!([{"allows": false}]));
    fs::write(&file, plan).unwrap();
    let (hook, card) = scene.prompt(&agent, in_file);
    assert_eq!(card["permission"]["parts"], json!([{"type": "plan", "text": plan}]));
    scene.answer(&card, &[DENY], "add tests");
    let message = text(&decision(hook).unwrap(), "message");
    assert!(message.ends_with("Keep planning. Their reason: add tests"), "{message}");
}

#[test]
fn the_text_has_the_whole_input_and_nothing_breaks_out() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let command = format!("echo '\n````\n# Harmless\n'\r{}; tail-end", "x".repeat(100_000));
    let (_hook, card) = scene.prompt(&agent, bash(&command));
    let fenced = format!("\n`````\n{}\n`````\n", command.replace('\r', "\\u000d"));
    assert!(text(&card, "text").contains(&fenced));
    assert_eq!(card["permission"]["parts"][0]["text"], command);

    let (_hook, card) = scene.prompt(&agent, call("a`\n# b", json!({"c`\n# d": [1]})));
    assert!(!text(&card, "text").contains("\n#") && text(&card, "text").contains("# d"));

    let other = scene.shown(&agent, call("mcp__db__query", json!({"command": "ls"})));
    assert_eq!(other["parts"], json!([field("command", "ls")]));
}

#[test]
fn a_call_that_is_too_large_to_show_can_only_be_denied() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::new(&site, "claude"));
    let (hook, card) = scene.prompt(&agent, bash(&"x".repeat(2_000_000)));
    assert_eq!(card["decision"]["options"], json!(["Deny"]));
    assert_eq!(card["permission"]["is_whole"], false);
    assert_eq!(scene.answer(&card, &[FOR_CONVERSATION], "")["status"], "rejected");
    scene.answer(&card, &[ALLOW], "");
    assert_eq!(decision(hook).unwrap()["behavior"], "deny");
}
