//! What the actors saw, and the check of it against what the store holds.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt, fs,
    ops::Range,
    time::Instant,
};

use mship_harness::text;
use serde_json::Value;

use crate::files;

#[derive(Default)]
pub struct History {
    /// Each acknowledged text, with the sequence number in its first receipt.
    pub acknowledged: HashMap<String, u64>,
    /// The agents to which a wait or a hook showed each text.
    shown: HashMap<String, HashSet<usize>>,
    /// The agent to which each addressed thread was opened.
    pub addressed: HashMap<String, usize>,
    /// The texts of the replies whose command succeeded.
    pub replies: HashSet<String>,
    /// The name of the file that was sent with each text.
    pub attached: HashMap<String, String>,
    /// The path of each copy that an agent was handed, and whether it had the right bytes.
    copies: Vec<(String, bool)>,
    /// Times during which an agent's process had every reason to think the lease its own.
    pub holds: Vec<(u32, Range<Instant>)>,
}

impl History {
    pub fn show(&mut self, agent: usize, texts: impl Iterator<Item = String>) {
        texts.for_each(|text| _ = self.shown.entry(text).or_default().insert(agent));
    }

    pub fn compare_copy(&mut self, path: &str) {
        let expected = files::bytes_of(path.rsplit('/').next().unwrap());
        self.copies.push((path.to_owned(), fs::read(path).is_ok_and(|bytes| bytes == expected)));
    }

    /// Everything that breaks a promise, given the mailbox's export.
    pub fn faults(&self, export: &str) -> Vec<String> {
        let lines = export.lines().map(|it| serde_json::from_str::<Value>(it).unwrap());
        let (parts, records): (Vec<_>, Vec<_>) = lines.partition(|line| line["data"].is_string());
        let mail = || records.iter().filter(|record| record["role"] == "human");
        let mut faults = self.storage_faults(&records);
        faults.extend(order_faults(mail()));
        faults.extend(mail().filter_map(|message| self.answer_fault(message)));
        faults.extend(mail().filter_map(|message| self.routing_fault(message)));
        faults.extend(self.lease_faults());
        faults.extend(self.file_faults(&records, &files::exported(&parts)));
        if self.addressed.is_empty() || self.holds.is_empty() || self.copies.is_empty() {
            faults.push("the run did no work".into());
        }
        faults
    }

    fn storage_faults(&self, records: &[Value]) -> Vec<String> {
        let (mut faults, mut stored) = (Vec::new(), HashMap::new());
        for record in records.iter().filter(|record| record["report"].is_null()) {
            if stored.insert(text(record, "text"), seq(record)).is_some() {
                faults.push(format!("{} is stored twice", record["text"]));
            }
        }
        let lost = self.acknowledged.iter().filter(|(text, seq)| stored.get(*text) != Some(seq));
        faults.extend(
            lost.map(|(text, seq)| format!("{text:?} is not at {seq}, as its receipt said")),
        );
        let lost = self.replies.iter().filter(|reply| !stored.contains_key(*reply));
        faults.extend(lost.map(|reply| format!("the reply {reply:?} is lost")));
        faults
    }

    fn file_faults(&self, records: &[Value], stored: &HashMap<String, Vec<u8>>) -> Vec<String> {
        let wrong_copies = self.copies.iter().filter(|(_, is_right)| !is_right);
        let mut faults: Vec<_> =
            wrong_copies.map(|(path, _)| format!("{path} was wrong")).collect();
        for record in records {
            if let Some(name) = self.attached.get(&text(record, "text"))
                && (record["files"][0]["name"] != **name
                    || stored.get(name) != Some(&files::bytes_of(name)))
            {
                faults.push(format!("{} does not have the file {name}", seq(record)));
            }
        }
        faults
    }

    /// No wait prints a message that is answered, so one that was printed was printed first.
    fn answer_fault(&self, message: &Value) -> Option<String> {
        let seq = seq(message);
        match (message["progress"] == "answered", self.shown.contains_key(&text(message, "text"))) {
            (true, true) => None,
            (true, false) => Some(format!("{seq} was answered without being shown")),
            (false, _) => Some(format!("{seq} was never answered")),
        }
    }

    fn routing_fault(&self, message: &Value) -> Option<String> {
        let meant = self.addressed.get(&text(message, "thread_id"))?;
        let other = self.shown.get(&text(message, "text"))?.iter().find(|agent| *agent != meant)?;
        Some(format!("{} was meant for agent {meant} and shown to {other}", seq(message)))
    }

    fn lease_faults(&self) -> Vec<String> {
        let mut holds: Vec<_> = self.holds.iter().collect();
        holds.sort_by_key(|(_, span)| span.start);
        let clashes = holds.windows(2).filter(|pair| pair[1].1.start < pair[0].1.end);
        clashes.map(|pair| format!("{} and {} both held the lease", pair[0].0, pair[1].0)).collect()
    }
}

/// A sender's texts are `SENDER NUMBER`, numbered as written.
fn order_faults<'a>(mail: impl Iterator<Item = &'a Value>) -> Vec<String> {
    let mut latest = BTreeMap::new();
    let fault = |message| {
        let words = text(message, "text");
        let (sender, number) = words.split_once(' ').unwrap();
        let number: u64 = number.parse().unwrap();
        let before = latest.insert(sender.to_owned(), number)?;
        (number < before).then(|| format!("{words:?} is stored after number {before}"))
    };
    mail.filter_map(fault).collect()
}

pub fn seq(object: &Value) -> u64 {
    object["seq"].as_u64().unwrap()
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let holders: HashSet<_> = self.holds.iter().map(|(pid, _)| pid).collect();
        let (messages, replies) = (self.acknowledged.len(), self.replies.len());
        write!(f, "{messages} messages, {replies} replies, ")?;
        write!(f, "{} files, {} copies compared, ", self.attached.len(), self.copies.len())?;
        write!(
            f,
            "{} addressed threads, {} agents held the lease",
            self.addressed.len(),
            holders.len()
        )
    }
}
