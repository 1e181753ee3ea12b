//! Installs the hooks, then plays each harness: runs the commands found in the written settings,
//! with the input that the harness gives them.

mod answers;
mod approvals;
mod identity;
mod idle;
mod install;
mod mcp;
mod permissions;
mod player;
mod reports;
mod routing;
mod steps;
mod stop;
mod turn_ends;
mod turns;

use mship_harness::{Credential, Peer, Serve, Site, text};
use serde_json::{Value, json};

/// A running mailbox with an operator's phone connected.
struct Scene {
    phone: Peer,
    credential: Credential,
    serve: Serve,
}

impl Scene {
    fn of(site: &Site) -> Scene {
        Scene::with(site, site.device("phone", "operator"))
    }

    fn with(site: &Site, credential: Credential) -> Scene {
        let serve = site.serve();
        let mut phone = serve.connect(&credential);
        phone.subscribe(&mship_harness::topic("change"));
        Scene { phone, credential, serve }
    }

    /// Opens a thread with the agent `to`, and returns its id.
    fn write_to(&mut self, to: &str, words: &str) -> String {
        text(&self.phone.send(json!({"to": to, "text": words})), "thread_id")
    }

    fn write_in(&mut self, thread: &str, words: &str) {
        assert_eq!(
            self.phone.send(json!({"thread_id": thread, "text": words}))["status"],
            "stored"
        );
    }

    /// Skips to the next message that `wanted` takes.
    fn next_message(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        self.phone.expect("change", |change| wanted(&change["message"]))["message"].take()
    }

    /// A thread as the operator sees it. This marks nothing as shown.
    fn thread(&mut self, id: &str) -> Value {
        self.phone.request("messages", json!({"thread": id}))["result"].take()
    }

    fn texts(&mut self, id: &str) -> Vec<String> {
        self.thread(id)["messages"].as_array().unwrap().iter().map(|it| text(it, "text")).collect()
    }

    fn is_answered(&mut self, id: &str) -> bool {
        !self.thread(id)["thread"]["awaiting_reply"].as_bool().unwrap()
    }

    /// Kills `serve`, does `meanwhile`, and starts it again.
    fn restart(mut self, site: &Site, meanwhile: impl FnOnce()) -> Scene {
        self.serve.process.kill();
        meanwhile();
        Scene::with(site, self.credential)
    }
}
