//! Agents that read and answer mail, and now and then crash. One that runs the plain loop is then
//! succeeded by another. One with hooks, to which senders address mail, is resumed.

use std::{
    collections::BTreeSet,
    fs,
    process::Command,
    sync::atomic::Ordering::SeqCst,
    thread,
    time::{Duration, Instant},
};

use mship_harness::{Background, Finished, PATIENCE, Site, text};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use serde_json::{Value, json};

use crate::{World, files};

/// How long an agent that stood down stays away.
const AWAY: Duration = Duration::from_millis(100);

pub struct Agent<'a> {
    site: &'a Site,
    number: usize,
    /// Its conversation, if it has hooks.
    session: Option<String>,
    process: Background,
    cursor: Option<String>,
    random: fastrand::Rng,
}

impl<'a> Agent<'a> {
    pub fn start(site: &'a Site, number: usize, has_hooks: bool, random: fastrand::Rng) -> Self {
        let session = has_hooks.then(|| format!("session-{number}"));
        let agent = Agent { site, number, session, process: site.agent(), cursor: None, random };
        agent.hook("_start", json!({"source": "startup"}));
        agent
    }

    /// The id by which senders address it, if it has hooks.
    pub fn id(&self) -> Option<String> {
        self.session.as_ref()?;
        let agents = self.site.json(&["agents"]);
        Some(text(agents.as_array()?.last()?, "id"))
    }

    pub fn run(mut self, world: &World) {
        let mut sending = Instant::now();
        loop {
            if !world.sent.load(SeqCst) {
                sending = Instant::now();
            } else if sending.elapsed() > PATIENCE || is_all_answered(self.site) {
                return;
            }
            let (threads, is_holder) = match self.session.is_some() && self.random.bool() {
                true => (self.take_prompt(world), false),
                false => self.wait(world),
            };
            let holds_from = Instant::now();

            // A crash comes before the answers, so the mail has to be shown again.
            let crashes = self.random.u8(..6) == 0;
            for thread in threads.iter().filter(|_| !crashes) {
                self.answer(world, thread);
            }
            if is_holder {
                let hold = (self.process.pid(), holds_from..Instant::now());
                world.history.lock().unwrap().holds.push(hold);
            }
            if crashes {
                self.process.kill();
                self.process = self.site.agent();
                self.hook("_start", json!({"source": "resume"}));
            }
        }
    }

    fn command(&self, args: &[&str]) -> Command {
        let Some(session) = &self.session else { return self.site.command_of(&self.process, args) };
        let mut command = self.site.command(args);
        command.env("CLAUDE_PID", self.process.pid().to_string());
        command.env("CLAUDE_CODE_SESSION_ID", session);
        command
    }

    /// Runs a hook if it has any, and returns what that adds to the model's context.
    fn hook(&self, name: &str, mut input: Value) -> Option<String> {
        input["session_id"] = self.session.clone()?.into();
        let done = Background::with_input(&mut self.command(&[name]), input.to_string().as_bytes())
            .finish();
        let output: Value = serde_json::from_str(&done.stdout).ok()?;
        Some(text(&output["hookSpecificOutput"], "additionalContext"))
    }

    /// Returns the threads whose mail the hook of a prompt has handed over.
    fn take_prompt(&self, world: &World) -> Vec<String> {
        let handed = self.hook("_prompt", json!({"prompt": "go on"})).unwrap_or_default();
        let texts = handed.lines().filter_map(|line| line.strip_prefix("> "));
        world.history.lock().unwrap().show(self.number, texts.map(str::to_owned));
        let paths =
            handed.lines().filter_map(|it| it.strip_prefix("[Attached file: ")?.strip_suffix(']'));
        paths.for_each(|path| world.history.lock().unwrap().compare_copy(path));
        let headings =
            handed.lines().filter_map(|line| line.strip_prefix("Thread ")?.split_once(','));
        BTreeSet::from_iter(headings.map(|(thread, _)| thread.to_owned())).into_iter().collect()
    }

    /// Returns the threads that one wait has printed, and whether it has left its agent the lease.
    fn wait(&mut self, world: &World) -> (Vec<String>, bool) {
        let mut command = self.command(&["inbox", "wait", "--timeout", "0.5"]);
        command.args(self.session.as_ref().map(|_| "--mine"));
        command.args(self.cursor.iter().flat_map(|cursor| ["--since", cursor]));
        let mut waiter = Background::start(&mut command);
        let (slot, pid) =
            (&world.waiters[self.number], Pid::from_raw(waiter.pid().cast_signed()).unwrap());
        *slot.lock().unwrap() = Some((pid, false));
        // It is not reaped while the nemesis can see it, so its PID cannot become another's.
        waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        let (_, was_disturbed) = slot.lock().unwrap().take().unwrap();

        let Finished { code, stdout, .. } = waiter.finish();
        let printed = serde_json::from_str::<Value>(&stdout).ok();
        let Some(woken) = printed.filter(|it| it["skipped_duplicate_listener"] != true) else {
            thread::sleep(AWAY);
            return (Vec::new(), false);
        };
        self.cursor = Some(text(&woken, "cursor"));
        let threads = woken["threads"].as_array().unwrap();
        let messages = threads.iter().flat_map(|thread| thread["messages"].as_array().unwrap());
        for file in messages.clone().filter_map(|it| it["files"].as_array()).flatten() {
            assert!(file["error"].is_null(), "{file}");
            file["path"]
                .as_str()
                .into_iter()
                .for_each(|it| world.history.lock().unwrap().compare_copy(it));
        }
        world.history.lock().unwrap().show(self.number, messages.map(|it| text(it, "text")));
        let is_holder = self.session.is_none() && code == Some(0) && !was_disturbed;
        (threads.iter().map(|thread| text(thread, "id")).collect(), is_holder)
    }

    fn answer(&mut self, world: &World, thread: &str) {
        let reply = self.random.bool().then(|| format!("reply {}", self.random.u64(..)));
        let mut command = match &reply {
            Some(reply) => self.command(&["reply", thread, reply]),
            None => self.command(&["ack", thread]),
        };
        if let Some(reply) = reply.as_ref().filter(|_| self.random.u8(..8) == 0) {
            let name = files::random_name(&mut self.random);
            fs::write(self.site.folder.join(&name), files::bytes_of(&name)).unwrap();
            command.args(["--file", &name]);
            world.history.lock().unwrap().attached.insert(reply.clone(), name);
        }
        let Finished { code, stderr, .. } = Background::start(&mut command).finish();
        world.history.lock().unwrap().replies.extend(reply.filter(|_| code == Some(0)));
        if code != Some(0) || stderr.contains("still waiting") {
            // Mail that was shown and is still unanswered wakes only a wait with no cursor.
            self.cursor = None;
        }
    }
}

fn is_all_answered(site: &Site) -> bool {
    let threads = site.json(&["threads"]);
    threads.as_array().unwrap().iter().all(|thread| thread["awaiting_reply"] == false)
}
