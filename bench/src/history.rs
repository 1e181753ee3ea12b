//! Makes up a mailbox's past, and loads it with `mship import`.

use std::{
    io::{BufWriter, Write},
    process::Stdio,
};

use mship_harness::Site;
use serde_json::json;

#[derive(Clone, Copy)]
pub struct History {
    pub threads: usize,
    /// Operator and agent take turns, so an odd number leaves each thread unanswered.
    pub messages_each: usize,
}

/// Made-up words of about `bytes` in all.
pub fn text(random: &mut fastrand::Rng, bytes: usize) -> String {
    (0..bytes).map(|at| if at % 7 == 6 { ' ' } else { random.lowercase() }).collect()
}

impl History {
    /// Gives the threads' ids. They are random, as real ones are, so they scatter over the store.
    pub fn load_into(self, site: &Site) -> Vec<String> {
        let mut import = site.command(&["import", "-"]);
        let mut import = import.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let mut lines = BufWriter::new(import.stdin.take().unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        let mut threads = Vec::new();
        for _ in 0..self.threads {
            let (thread, subject) = (format!("{:016x}", random.u64(..)), text(&mut random, 30));
            for turn in 0..self.messages_each {
                let is_waiting = turn % 2 == 0 && turn + 1 == self.messages_each;
                let record = json!({
                    "id": if turn == 0 { thread.clone() } else { format!("{:016x}", random.u64(..)) },
                    "seq": 0,
                    "follows": 0,
                    "thread_id": thread,
                    "subject": subject,
                    "role": if turn % 2 == 0 { "human" } else { "agent" },
                    "kind": "note",
                    "text": text(&mut random, 100),
                    "created_at": "2027-01-01T00:00:00Z",
                    "progress": if is_waiting { "stored" } else { "answered" },
                });
                writeln!(lines, "{record}").unwrap();
            }
            threads.push(thread);
        }
        drop(lines);
        assert!(import.wait().unwrap().success());
        threads
    }
}
