//! The commands and requests for agents, cards, files and changes: at a usual size, and ten times that.

use std::{fs, path::Path, time::Duration};

use mship_harness::{Background, Peer, Site, text, topic};
use serde_json::{Value, json};

use crate::{
    agent::Agent,
    history::{self, History},
    servers::Mship,
    timing::{compare, print_header, time, time_process},
};

const AGENTS: usize = 5;
const THREADS: usize = 100;
const TRACKED_FILES: usize = 500;
const CHANGED_FILES: usize = 10;
const FILE_BYTES: usize = 1 << 20;

struct Case<'a> {
    site: &'a Site,
    phone: Peer,
    agents: Vec<Agent<'a>>,
    /// Of the first agent.
    agent_id: String,
}

impl Case<'_> {
    fn new(mship: &Mship, scale: usize) -> Case<'_> {
        let site = &mship.site;
        fill_repository(site, scale);
        fs::write(site.root().join("file"), vec![7; FILE_BYTES * scale]).unwrap();
        let agents = (0..AGENTS * scale).map(|_| Agent::at_work(site)).collect();
        let agent_id = text(&site.json(&["agents"])[0], "id");
        let mut phone = mship.operator();
        phone.subscribe(&topic("change"));
        Case { site, phone, agents, agent_id }
    }

    fn command(&self, args: &[&str]) -> Duration {
        time_process(&mut self.site.command(args), "")
    }

    fn request(&mut self, op: &str, args: Value) -> (Duration, Value) {
        let mut response = Value::Null;
        let took = time(|| response = self.phone.request(op, args));
        assert!(response["error"].is_null(), "{response}");
        (took, response["result"].take())
    }

    /// From the start of a process that asks until its exit, with a phone that answers at once.
    fn answered(&mut self, ask: fn(&Case) -> Background) -> Duration {
        self.phone.request("hello", json!({}));
        self.phone.forget_passed();
        time(|| {
            let mut asking = ask(self);
            let is_card = |it: &Value| it["approval"] == true && it["kind"] == "decision";
            let change = self.phone.expect("change", |it| is_card(&it["message"]));
            let answer = json!({"answer": {"card": change["message"]["id"], "options": [0]}});
            assert_eq!(self.phone.submit(answer.to_string())["status"], "stored");
            asking.finish().ok();
        })
    }
}

/// Commits files of 2 kB, and then changes some.
fn fill_repository(site: &Site, scale: usize) {
    let mut random = fastrand::Rng::with_seed(6);
    let mut write = |count| {
        for number in 0..count * scale {
            let lines = (0..40).map(|_| history::text(&mut random, 49) + "\n");
            fs::write(site.folder.join(format!("{number}.txt")), lines.collect::<String>())
                .unwrap();
        }
    };
    write(TRACKED_FILES);
    let script = "git init && git add . && git -c user.name=b -c user.email=b commit -qm first";
    Background::start(site.program("sh").args(["-c", script])).finish().ok();
    write(CHANGED_FILES);
}

pub fn run(binary: &Path) {
    let scales = [1, 10];
    let hosts = scales
        .map(|scale| Mship::with(binary, History { threads: THREADS * scale, messages_each: 2 }));
    let cases = &mut [0, 1].map(|index| Case::new(&hosts[index], scales[index]));

    print_header(&["Job", "Usual, ms", "Ten times, ms"]);
    for args in [
        &["agents"][..],
        &["presence"],
        &["notify", "The build is green"],
        &["ask", "--new", "Which?", "--option", "This", "--option", "That"],
        &["hooks", "install", "--global", "--agent", "claude"],
        &["setup", "--dry-run", "--via", "lan"],
    ] {
        let name = args.iter().take_while(|it| it.starts_with(char::is_lowercase));
        let name = name.copied().collect::<Vec<_>>().join(" ");
        compare(&format!("`{name}`"), cases, |it| it.command(args));
    }
    compare("`confirm`, answered at once", cases, |it| {
        it.answered(|it| it.site.start(&["confirm", "Deploy?"]))
    });
    compare("An approval, answered at once", cases, |it| {
        it.answered(|it| {
            let call = json!({"tool_name": "Bash", "tool_input": {"command": "npm test"}});
            it.agents[0].start_hook("_approve", call)
        })
    });
    compare("A turn's first and last hooks, with its report", cases, |it| {
        it.agents[0].begin_turn() + it.agents[0].end_turn()
    });
    compare("The request `stop`", cases, |it| {
        it.agents[0].begin_turn();
        it.agents[0].time_hook("_tool", json!({"tool_name": "Bash", "tool_input": {}}));
        it.request("stop", json!({"agent": it.agent_id})).0
    });
    compare("`send --to`", cases, |it| it.command(&["send", "--to", &it.agent_id, "Go on"]));
    compare("`assign`", cases, |it| {
        it.command(&["assign", &it.site.send("Take it"), &it.agent_id])
    });
    compare("`send --file`", cases, |it| it.command(&["send", "--file", "../file"]));
    compare("The request `changes`", cases, |it| {
        it.request("changes", json!({"agent": it.agent_id})).0
    });
    compare("The request `diff`", cases, |it| {
        let (_, changes) = it.request("changes", json!({"agent": it.agent_id}));
        it.request("diff", json!({"agent": it.agent_id, "file": changes["files"][0]["id"]})).0
    });
}
