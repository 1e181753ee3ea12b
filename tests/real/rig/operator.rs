//! What the operator does and sees. Looking marks no mail as shown.

use mship_harness::{Peer, text};
use serde_json::Value;

use super::{Rig, eventually};

impl Rig {
    /// A new device with an operator's credential. With one, permission prompts become cards.
    pub fn phone(&self) -> Peer {
        self.serve.connect(&self.site.device("phone", "operator"))
    }
}

impl<S> Rig<S> {
    /// Opens a thread with an agent, and returns its id.
    #[track_caller]
    pub fn send_to(&self, agent: &str, message: &str) -> String {
        text(&self.site.json(&["send", "--to", agent, message]), "thread_id")
    }

    #[track_caller]
    pub fn send_in(&self, thread: &str, message: &str) {
        self.site.run(&["send", "--thread", thread, message]).ok();
    }

    /// A thread's lines of `mship export`.
    #[track_caller]
    pub fn messages(&self, thread: &str) -> Vec<Value> {
        let export = self.site.run(&["export"]).ok().stdout;
        let all = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.filter(|message| message["thread_id"] == thread).collect()
    }

    /// A thread's messages as `LABEL: TEXT`. The label is a report's kind, `agent`, or how far the
    /// operator's message has come: `stored`, `shown` or `answered`.
    #[track_caller]
    pub fn transcript(&self, thread: &str) -> Vec<String> {
        let line = |message: &Value| {
            let by_role = if message["role"] == "human" { "progress" } else { "role" };
            let label = if message["report"].is_string() { "report" } else { by_role };
            format!("{}: {}", text(message, label), text(message, "text"))
        };
        self.messages(thread).iter().map(line).collect()
    }

    /// Waits until a thread has a message with `words`.
    #[track_caller]
    pub fn expect_message(&self, thread: &str, words: &str) {
        let has_words = || self.transcript(thread).iter().any(|line| line.contains(words));
        assert!(eventually(has_words), "no {words:?} in {:#?}", self.transcript(thread));
    }

    /// Waits until a thread's [transcript](Rig::transcript) has exactly as many lines as
    /// `beginnings`, and each begins with its own.
    #[track_caller]
    pub fn expect_thread(&self, thread: &str, beginnings: &[&str]) {
        let fits = || {
            let lines = self.transcript(thread);
            lines.len() == beginnings.len()
                && lines.iter().zip(beginnings).all(|(line, it)| line.starts_with(it))
        };
        assert!(eventually(fits), "expected {beginnings:#?}, not {:#?}", self.transcript(thread));
    }

    #[track_caller]
    pub fn agents(&self) -> Vec<Value> {
        serde_json::from_value(self.site.json(&["agents"])).unwrap()
    }

    /// Waits until `mship agents` has an entry of this name that `is_wanted`, and returns it.
    #[track_caller]
    pub fn expect_agent(&self, name: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut found = None;
        let is_found = eventually(|| {
            found = self.agents().into_iter().find(|it| it["name"] == name && is_wanted(it));
            found.is_some()
        });
        assert!(is_found, "{name} is not as expected in {:#}", Value::from(self.agents()));
        found.unwrap()
    }

    #[track_caller]
    pub fn expect_state(&self, name: &str, state: &str) -> Value {
        self.expect_agent(name, |agent| agent["state"] == state)
    }

    /// Waits until an agent has a thread of its own, and returns its id.
    #[track_caller]
    pub fn own_thread(&self, name: &str) -> String {
        text(&self.expect_agent(name, |agent| agent["thread_id"].is_string()), "thread_id")
    }
}
