//! The stored state of one thread.

use jiff::Timestamp;
use mship_protocol::{Card, Counts, Kind, Message, Role, Seq, Thread, ThreadId, preview};

use crate::schema::{Agent, Origin, ThreadRow};

/// How many agents a thread remembers having been shown to. A forgotten one is shown it again.
const READERS: usize = 4;

impl ThreadRow {
    /// A thread that is about to get its opening message.
    pub fn new(id: ThreadId, subject: String, now: Timestamp) -> ThreadRow {
        let none = Seq::default();
        ThreadRow {
            id,
            subject,
            preview: String::new(),
            created_at: now,
            updated_at: now,
            seq: none,
            first: none,
            opening: Origin::Written,
            last: none,
            last_mail: none,
            last_reply: none,
            shown: none,
            readers: Vec::new(),
            answered: none,
            seen: none,
            cards: Vec::new(),
            archived: false,
        }
    }

    /// Adds the thread's next message.
    pub fn push(&mut self, message: &Message) {
        if self.first == Seq(0) {
            self.first = message.seq;
        }
        self.last = message.seq;
        self.preview = preview(&message.text);
        self.updated_at = message.created_at;
        self.archived = false;
        if message.is_mail() {
            self.last_mail = message.seq;
        }
        if message.role == Role::Agent {
            self.last_reply = message.seq;
        }
        if message.kind != Kind::Note {
            self.cards.push(Card { id: message.id.clone(), seq: message.seq, kind: message.kind });
        }
        if let Some(answer) = &message.answer {
            self.cards.retain(|card| card.id != answer.card);
        }
    }

    pub fn awaiting_reply(&self) -> bool {
        self.last_mail > self.answered
    }

    /// Mail past this is new to `agent`.
    pub fn shown_to(&self, agent: Agent) -> Seq {
        let own = self.readers.iter().find(|(reader, _)| *reader == agent);
        own.map_or(self.answered, |(_, through)| *through)
    }

    pub fn show(&mut self, agent: Agent, through: Seq) {
        let through = through.min(self.last_mail);
        if through > self.shown_to(agent) {
            self.readers.retain(|(reader, _)| *reader != agent);
            self.readers.drain(..self.readers.len().saturating_sub(READERS - 1));
            self.readers.push((agent, through));
            self.shown = self.shown.max(through);
        }
    }

    /// Answers what `agent` was shown, and nothing else.
    pub fn answer(&mut self, agent: Agent) {
        self.answered = self.shown_to(agent);
        self.readers.retain(|(_, through)| *through > self.answered);
    }

    pub fn see(&mut self, through: Seq) {
        self.seen = self.seen.max(through.min(self.last_reply));
    }

    /// What this thread adds to its workspace's counts.
    pub fn counts(&self) -> Counts {
        let has = |kind| self.cards.iter().any(|card| card.kind == kind);
        Counts {
            awaiting_reply: self.awaiting_reply().into(),
            needs_you: has(Kind::NeedsYou).into(),
            needs_decision: has(Kind::Decision).into(),
            unseen: (self.last_reply > self.seen).into(),
            threads: 1,
        }
    }
}

impl From<ThreadRow> for Thread {
    fn from(row: ThreadRow) -> Thread {
        let counts = row.counts();
        Thread {
            id: row.id,
            subject: row.subject,
            created_at: row.created_at,
            updated_at: row.updated_at,
            awaiting_reply: counts.awaiting_reply > 0,
            needs_you: counts.needs_you > 0,
            needs_decision: counts.needs_decision > 0,
            unseen: counts.unseen > 0,
            archived: row.archived,
            seq: row.seq,
            last: row.last,
            preview: row.preview,
            shown: row.shown,
            answered: row.answered,
            cards: row.cards,
        }
    }
}
