//! Each kind of approval, answered from the phone and at the terminal.

use std::{fs, os::unix::fs::PermissionsExt};

use mship_harness::{Peer, text, topic};
use serde_json::{Value, json};

use crate::rig::{
    Agent, Claude, Codex, FILE_TEXT, Opencode, Rig, Step, call, computed, fail, held, say, shell,
    write,
};

/// Stands in for npm. Any command but `npm test` runs until the file `done` exists.
const NPM: &str = "#!/bin/sh
[ $1 = test ] || until [ -e done ]; do sleep 0.1; done
echo \"npm has run $1\"";

/// The operator's phone.
struct Phone(Peer);

impl Phone {
    fn new(rig: &Rig) -> Phone {
        let mut peer = rig.phone();
        peer.subscribe(&topic("change"));
        Phone(peer)
    }

    #[track_caller]
    fn next_message(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        self.0.expect("change", |change| wanted(&change["message"]))["message"].take()
    }

    /// The next card, which must have this title.
    #[track_caller]
    fn card(&mut self, title: &str) -> Value {
        let card = self.next_message(|it| it["kind"] == "decision");
        assert_eq!(card["permission"]["title"].as_str().unwrap_or_default(), title);
        card
    }

    #[track_caller]
    fn choose(&mut self, card: &Value, option: &str, comment: &str) {
        let options = card["decision"]["options"].as_array().unwrap();
        let index = options.iter().position(|it| it == option).expect("no such option");
        let answer = json!({"card": card["id"], "options": [index]});
        assert_eq!(self.0.send(json!({"answer": answer, "text": comment}))["status"], "stored");
    }

    #[track_caller]
    fn expect_outcome(&mut self, card: &Value, status: &str) {
        let message = self.next_message(|it| it["outcome"]["card"] == card["id"]);
        assert_eq!(message["outcome"]["status"], status);
    }

    #[track_caller]
    fn expect_report(&mut self, kind: &str) -> String {
        text(&self.next_message(|it| it["report"] == kind), "text")
    }
}

fn start_claude_with_npm(rig: &Rig) -> Agent {
    let (agent, npm) = (rig.agent(&Claude, "alice"), rig.site.root().join("npm/npm"));
    write(&npm, NPM);
    fs::set_permissions(&npm, fs::Permissions::from_mode(0o755)).unwrap();
    agent.install(&[]);
    let mut command = agent.program("sh");
    command.args(["-c", r#"PATH="$HOME/npm:$PATH" exec claude --permission-mode=manual"#]);
    agent.start_as(&command);
    agent
}

/// The content of each file in which Claude Code could store a rule.
fn settings(rig: &Rig, agent: &Agent) -> Vec<Option<String>> {
    let folders = [rig.site.root(), rig.site.folder.clone(), agent.folder.clone()];
    let files = folders.iter().flat_map(|folder| {
        ["settings.json", "settings.local.json"].map(|name| folder.join(".claude").join(name))
    });
    files.map(|file| fs::read_to_string(file).ok()).collect()
}

#[test]
fn commands_in_claude_code() {
    let rig = Rig::new();
    let (mut phone, agent) = (Phone::new(&rig), start_claude_with_npm(&rig));
    let before = settings(&rig, &agent);

    agent.model.script([shell("npm test"), shell("npm test"), shell("npm test"), say("Green.")]);
    agent.enter("Test it");
    let denied = phone.card("alice: Run npm test");
    phone.choose(&denied, "Deny", "not yet");
    agent.model.until("Their reason: not yet");
    let card = phone.card("alice: Run npm test");
    assert_eq!(card["permission"]["effects"][2]["grants"], json!(["Bash(npm test *)"]));
    phone.choose(&card, "Allow for this conversation", "twice, please");
    agent.model.next().has("npm has run test").has("> twice, please");
    agent.model.next().has("npm has run test");
    assert_eq!(settings(&rig, &agent), before);
    phone.expect_report("finished");

    // The card closes while the command still runs.
    agent.model.script([shell("npm install"), shell("npm publish"), shell("npm pack")]);
    agent.enter("Install");
    let card = phone.card("alice: Run npm install");
    agent.terminal.answer("Do you want to proceed?", "Enter");
    phone.expect_outcome(&card, "terminal");
    write(&agent.folder.join("done"), "");
    agent.model.until("npm has run install");

    let card = phone.card("alice: Run npm publish");
    assert_eq!(rig.site.json(&["stop", "alice"])["status"], "ended");
    phone.expect_outcome(&card, "denied");
    agent.terminal.expect("Interrupted");

    agent.enter("Pack");
    let card = phone.card("alice: Run npm pack");
    agent.terminal.answer("Do you want to proceed?", "Escape");
    phone.expect_outcome(&card, "terminal");
    assert_eq!(card["thread_id"], denied["thread_id"]);
    assert!(!agent.model.requests().last().unwrap().all.contains("npm has run publish"));
}

#[test]
fn an_edit_a_question_and_a_plan_in_claude_code() {
    let rig = Rig::new();
    let (mut phone, agent) = (Phone::new(&rig), rig.start(&Claude, "alice"));
    let file = agent.folder.join("a.txt");
    let edit =
        |old, new| call("Edit", json!({"file_path": file, "old_string": old, "new_string": new}));
    let options = ["SQLite", "Postgres"].map(|it| json!({"label": it, "description": it}));
    let question =
        json!({"question": "Which?", "header": "DB", "options": options, "multiSelect": false});
    agent.model.script([
        call("Read", json!({"file_path": file})),
        edit("brown", "red"),
        call("AskUserQuestion", json!({"questions": [question]})),
        call("EnterPlanMode", json!({})),
        computed(|request| {
            let body = request.body.to_string();
            let end = body.find("/.claude/plans/").expect("no plan file is named");
            let start = body[..end].rfind(' ').unwrap() + 1;
            let path = &body[start..end + body[end..].find(".md").unwrap() + ".md".len()];
            call("Write", json!({"file_path": path, "content": "# Paint\n\n1. Make it **blue**\n"}))
        }),
        call("ExitPlanMode", json!({})),
        call("ExitPlanMode", json!({})),
        edit("red", "blue"),
        say("Painted."),
    ]);
    agent.enter("Paint the fox");

    let card = phone.card("alice: Edit a.txt");
    let diff = text(&card["permission"]["parts"][0], "diff");
    assert!(
        diff.contains(&format!("-{FILE_TEXT}")) && diff.contains("+The quick red fox"),
        "{diff}"
    );
    phone.choose(&card, "Allow", "");

    let question = phone.card("");
    assert_eq!(fs::read_to_string(&file).unwrap(), "The quick red fox");
    phone.choose(&question, "Postgres", "");
    agent.model.until(r#""Which?"="Postgres""#);

    let plan = phone.card("alice: Approve the plan Paint");
    assert!(text(&plan["permission"]["parts"][0], "text").contains("1. Make it **blue**"));
    phone.choose(&plan, "No, keep planning", "say more");
    agent.model.until("Their reason: say more");
    let plan = phone.card("alice: Approve the plan Paint");
    phone.choose(&plan, "Yes, auto-accept edits", "");
    assert_eq!(phone.expect_report("finished"), "Painted.");
    assert_eq!(fs::read_to_string(&file).unwrap(), "The quick blue fox");
}

/// A command that Codex asks about, since it would run outside the sandbox.
fn escalated(command: &str) -> Step {
    let input = json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "May I?"});
    call("exec", format!("text((await tools.exec_command({input})).output)").into())
}

#[test]
fn a_command_and_a_patch_in_codex() {
    let rig = Rig::new();
    let mut phone = Phone::new(&rig);
    let agent = rig.start(&Codex, "alice");

    agent.model.script([escalated("touch typed"), say("Touched.")]);
    agent.enter("Touch it");
    assert!(phone.expect_report("blocked").contains("Run `touch typed`"));
    agent.terminal.answer("Would you like to run", "y");
    phone.expect_report("finished");

    // The sandbox lets nothing write in `.codex` unasked.
    let file = agent.folder.join(".codex/z.txt");
    let patch = format!("*** Begin Patch\n*** Add File: {}\n+hi\n*** End Patch", file.display());
    agent.model.script([
        escalated("touch denied"),
        escalated("touch allowed"),
        call("exec", format!("text(await tools.apply_patch({}))", json!(patch)).into()),
        escalated("touch stopped"),
    ]);
    phone.0.send(json!({"to": "alice", "text": "Go on"}));
    let card = phone.card("alice: Run touch denied");
    phone.choose(&card, "Deny", "not that");
    agent.model.until("Their reason: not that");
    let card = phone.card("alice: Run touch allowed");
    phone.choose(&card, "Allow", "");
    let card = phone.card("alice: Create .codex/z.txt");
    assert_eq!(card["permission"]["parts"][0]["diff"], "+hi");
    phone.choose(&card, "Allow", "");

    let card = phone.card("alice: Run touch stopped");
    rig.site.run(&["stop", "alice"]).ok();
    phone.next_message(|it| it["outcome"]["card"] == card["id"]);
    assert_eq!(fs::read_to_string(file).unwrap(), "hi\n");
    let touched =
        ["typed", "denied", "allowed", "stopped"].map(|it| agent.folder.join(it).exists());
    assert_eq!(touched, [true, false, true, false]);
}

#[test]
fn commands_an_edit_a_question_and_a_rate_limit_in_opencode() {
    let rig = Rig::new();
    let (mut phone, agent) = (Phone::new(&rig), rig.agent(&Opencode, "alice"));
    let (settings, rules) =
        (agent.folder.join("opencode.json"), json!({"bash": "ask", "edit": "ask"}));
    write(&settings, json!({"permission": rules}));
    agent.install(&[]);
    agent.start();

    let (file, outside) = (agent.folder.join("a.txt"), rig.site.folder.join("a.txt"));
    let options = ["SQLite", "Postgres"].map(|it| json!({"label": it, "description": it}));
    let question = json!({"question": "Which?", "header": "DB", "options": options});
    // Its prompt must not take the key that is meant for the one before it.
    let (last_command, hold) = held(shell("mkdir stopped"));
    agent.model.script([
        shell("touch denied"),
        shell("touch allowed"),
        shell("touch unasked"),
        call("edit", json!({"filePath": file, "oldString": "brown", "newString": "red"})),
        call("read", json!({"filePath": outside})),
        call("question", json!({"questions": [question]})),
        shell("mkdir typed"),
        last_command,
    ]);
    agent.enter("Do it all");
    let card = phone.card("alice: Run touch denied");
    rig.expect_state("alice", "blocked");
    phone.choose(&card, "Deny", "not that");
    agent.model.until("Their reason: not that");
    let card = phone.card("alice: Run touch allowed");
    assert_eq!(card["permission"]["effects"][2]["grants"], json!(["bash: touch *"]));
    phone.choose(&card, "Allow until opencode quits", "and no more");
    agent.model.next().has("> and no more");

    let card = phone.card("alice: Edit a.txt");
    let diff = text(&card["permission"]["parts"][0], "diff");
    assert!(diff.starts_with("@@") && diff.contains("+The quick red fox"), "{diff}");
    phone.choose(&card, "Allow", "");
    let card = phone.card(&format!("alice: Access {}/*", rig.site.folder.display()));
    assert!(text(&card, "text").contains(outside.to_str().unwrap()));
    phone.choose(&card, "Allow", "");
    let card = phone.card("");
    phone.choose(&card, "Postgres", "");
    agent.model.until(r#""Which?"="Postgres""#);

    let card = phone.card("alice: Run mkdir typed");
    agent.terminal.answer("Allow once", "Enter");
    phone.expect_outcome(&card, "terminal");
    hold.release();
    let card = phone.card("alice: Run mkdir stopped");
    rig.site.run(&["stop", "alice"]).ok();
    phone.next_message(|it| it["outcome"]["card"] == card["id"]);
    rig.expect_state("alice", "idle");
    let made = ["denied", "allowed", "unasked", "typed", "stopped"];
    assert_eq!(made.map(|it| agent.folder.join(it).exists()), [false, true, true, true, false]);
    assert_eq!(fs::read_to_string(file).unwrap(), "The quick red fox");
    assert!(!fs::read_to_string(settings).unwrap().contains("touch"));

    agent.model.script([fail(429)]);
    agent.enter("Go on");
    assert!(phone.expect_report("blocked").contains("Scripted failure"));
}
