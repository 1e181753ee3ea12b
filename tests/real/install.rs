//! What `mship hooks install` lets an agent do, with no further step by the user.

use std::fs;

use mship_harness::text;
use serde_json::json;

use crate::{
    rig::{
        Agent, Claude, Codex, Gemini, Harness, Opencode, Rig, Step, call, computed, say, shell,
        write,
    },
    scenarios::{reply_by_mcp, reply_by_shell},
};

const SKILL: &str = "receiving-messages";
const ANNOUNCEMENT: &str = "unanswered mail in mship";

/// Checks that the model loads the skill and runs each command in its tables with no prompt.
fn runs_what_the_skill_teaches(rig: &Rig, agent: &Agent, folder: &str, load: Step) {
    let thread = text(&rig.site.json(&["notify", "Hello"]), "thread_id");
    let skill = agent.folder.join(folder).join("skills").join(SKILL).join("SKILL.md");
    let skill = fs::read_to_string(skill).unwrap().replace("--timeout 50", "--timeout 0");
    let taught = skill.lines().filter_map(|row| row.strip_suffix("` |")?.split_once("| `"));
    let mut commands: Vec<_> = taught.map(|(_, it)| it.replace("THREAD", &thread)).collect();
    assert!(commands.len() > 10, "{commands:?}");
    fs::write(agent.folder.join("shot.png"), "A picture").unwrap();
    let long = "**Done**\n\n- a > b | `c` & $(d) {\"e\": 1}\n".repeat(195);
    commands.push(format!("mship reply {thread} '{long}The end'"));

    agent.model.script([load]);
    agent.model.script(commands.iter().map(shell));
    agent.model.script([say("All have run.")]);
    agent.enter("Try mship");
    agent.model.until("Speaking first");
    for _ in &commands {
        agent.model.next().lacks("mship: ").lacks("Usage:");
    }
    agent.terminal.expect("All have run.");
    rig.expect_message(&thread, "It's deployed");
    rig.expect_message(&thread, "The end");
}

/// Checks that writing a file and acting as the operator each raise the harness's `prompt`.
fn asks_for_the_rest(agent: &Agent, prompt: &str) {
    let commands = ["mship inbox > a.txt", "mship --workspace work send Hi", "mship presence away"];
    asks_before(agent, &commands, prompt);
}

fn asks_before(agent: &Agent, commands: &[&str], prompt: &str) {
    for (number, command) in commands.iter().enumerate() {
        agent.model.script([shell(*command)]);
        agent.enter(&format!("Try number {number}"));
        agent.terminal.answer(prompt, "Escape");
    }
}

/// Checks that a blocked command gives its `advice`, and that the MCP tool then answers unasked.
fn answers_from_a_sandbox(rig: &Rig, agent: &Agent, advice: &str) {
    agent.model.script([
        computed(|request| reply_by_shell(&request.word_after("Thread "), "Blocked")),
        computed(|request| {
            let thread = request.all.rsplit("Thread ").next().unwrap().split(',').next().unwrap();
            reply_by_mcp(thread, "Deployed")
        }),
    ]);
    let thread = rig.site.send("Deploy it");
    agent.model.until("Deploy it");
    agent.model.next().has("may not connect").has(advice);
    rig.expect_message(&thread, "Deployed");
}

/// Starts an agent while mail waits, and returns how often the hooks tell its model so.
fn announcements(agent: &Agent) -> usize {
    agent.start();
    agent.enter("Good morning");
    agent.model.until("Good morning").all.matches(ANNOUNCEMENT).count()
}

#[test]
fn claude_runs_what_the_skill_teaches_and_asks_for_the_rest() {
    let rig = Rig::new();
    let agent = rig.start(&Claude, "alice");
    runs_what_the_skill_teaches(&rig, &agent, ".claude", call("Skill", json!({"skill": SKILL})));
    asks_for_the_rest(&agent, "Do you want to proceed?");
}

#[test]
fn gemini_runs_what_the_skill_teaches_and_asks_for_the_rest() {
    let rig = Rig::new();
    let agent = rig.start(&Gemini, "alice");
    let load = call("activate_skill", json!({"name": SKILL}));
    runs_what_the_skill_teaches(&rig, &agent, ".gemini", load);
    asks_for_the_rest(&agent, "Allow once");
}

#[test]
fn opencode_runs_what_the_skill_teaches_and_asks_before_the_operators_commands() {
    let rig = Rig::new();
    let agent = rig.start(&Opencode, "alice");
    // Its `skill` tool would download ripgrep.
    let load = shell(format!("cat .opencode/skills/{SKILL}/SKILL.md"));
    runs_what_the_skill_teaches(&rig, &agent, ".opencode", load);
    let by_path = format!("'{}' stop alice", rig.site.binary().display());
    let commands = [
        "mship --workspace work send Hi",
        "mship inbox && mship presence away",
        &by_path,
        "env A=1 mship assign x",
        "sh -c 'mship presence away'",
    ];
    asks_before(&agent, &commands, "Permission required");
}

#[test]
fn claude_answers_from_its_sandbox_after_either_kind_of_install() {
    for flags in [&[][..], &["--global"]] {
        let rig = Rig::new();
        let sandbox = json!({"sandbox": {"enabled": true, "failIfUnavailable": true}});
        write(&rig.site.root().join(".claude/settings.json"), sandbox);
        let agent = rig.agent(&Claude, "alice");
        agent.install(flags);
        agent.start();
        answers_from_a_sandbox(&rig, &agent, "If Claude Code has no tool");
    }
}

#[test]
fn codex_answers_from_its_sandbox_in_a_worktree_after_either_kind_of_install() {
    for flags in [&[][..], &["--global"]] {
        let rig = Rig::new();
        let agent = rig.agent(&Codex, "alice");
        agent.install(flags);
        assert_eq!(announcements(&agent), 0);
        agent.terminal.expect("Nothing more is scripted.");
        assert!(!agent.terminal.screen().contains("warning"));
        answers_from_a_sandbox(&rig, &agent, "If Codex has no tool");
    }
}

#[test]
fn with_both_kinds_of_install_the_model_is_told_once() {
    for harness in [&Claude as &dyn Harness, &Codex] {
        let rig = Rig::new();
        // In a linked worktree, both programs also read the main checkout's hooks.
        rig.site.run(&["hooks", "install", "--agent", harness.name()]).ok();
        let agent = rig.agent(harness, "alice");
        agent.install(&[]);
        agent.install(&["--global"]);
        rig.site.send("Deploy it");
        assert_eq!(announcements(&agent), 1, "{}", harness.name());
    }
}

#[test]
fn a_global_install_reaches_a_new_worktree_and_no_other_folder() {
    let rig = Rig::new();
    let outsider = rig.agent_in(&Gemini, "outsider", rig.site.mkdir("elsewhere"));
    outsider.install(&["--global"]);
    rig.site.send("Deploy it");
    assert_eq!(announcements(&outsider), 0);
    outsider.terminal.expect("Nothing more is scripted.");
    assert!(outsider.model.requests().iter().all(|it| !it.all.contains("Deploy it")));

    assert_eq!(announcements(&rig.agent(&Gemini, "alice")), 1);
}
