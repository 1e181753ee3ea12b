//! The stored state of one thread.

use jiff::Timestamp;
use mship_protocol::{
    AgentId, Card, Counts, Delivery, Kind, Message, MessageId, Role, Seq, Thread, ThreadId,
    headline,
    requests::agent::{Mark, ShownBy},
};

use super::Reader;
use crate::schema::{Origin, Owner, ThreadRow};

/// A place that a thread has in one of the indexes.
#[derive(PartialEq)]
pub enum IndexKey {
    ByTime((Timestamp, Seq)),
    LeaseMail(Seq),
    OwnMail((AgentId, Seq)),
    Unshown((AgentId, Seq)),
}

/// What came of showing mail.
#[derive(Default)]
pub struct Marked {
    /// The reader had not been shown all of it.
    pub is_new: bool,
    /// The reader has got the thread through the lease.
    pub took_thread: bool,
}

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
            listed_at: None,
            backdated: false,
            seq: none,
            first: none,
            opening: Origin::Written,
            last: none,
            last_mail: none,
            last_reply: none,
            shown: none,
            owner: None,
            deliveries: Vec::new(),
            askers: Vec::new(),
            answered: none,
            seen: none,
            cards: Vec::new(),
            archived: false,
            archive_when_done: false,
        }
    }

    /// Adds the thread's next message.
    pub fn push(&mut self, message: &Message) {
        if self.first == Seq(0) {
            self.first = message.seq;
        }
        self.last = message.seq;
        self.preview = headline(&message.text, &message.files);
        self.updated_at = message.created_at;
        self.archived = false;
        if message.is_mail() {
            self.add_mail(message);
        }
        if message.role == Role::Agent && message.outcome.is_none() {
            self.last_reply = message.seq;
        }
        if message.kind != Kind::Note {
            self.cards.push(Card { id: message.id.clone(), seq: message.seq, kind: message.kind });
            let asker = message.agent.clone().filter(|asker| Some(asker) != self.agent());
            self.askers.extend(asker.map(|asker| (message.seq, asker)));
        }
        if let Some(answer) = &message.answer {
            self.close_card(&answer.card);
        }
        if let Some(outcome) = &message.outcome {
            self.close_card(&outcome.card);
        }
    }

    pub fn close_card(&mut self, id: &MessageId) {
        self.cards.retain(|card| card.id != *id);
        self.askers.retain(|(seq, _)| self.cards.iter().any(|card| card.seq == *seq));
    }

    fn add_mail(&mut self, message: &Message) {
        match self.deliveries.iter_mut().find(|delivery| delivery.address == message.to) {
            Some(delivery) => delivery.last = message.seq,
            None => self.deliveries.push(Delivery {
                address: message.to.clone(),
                recipient: message.to.clone().or_else(|| self.agent().cloned()),
                answered: self.last_mail,
                last: message.seq,
                ..Delivery::default()
            }),
        }
        self.last_mail = message.seq;
    }

    pub fn agent(&self) -> Option<&AgentId> {
        self.owner.as_ref().map(|owner| &owner.agent)
    }

    pub fn awaiting_reply(&self) -> bool {
        !self.deliveries.is_empty()
    }

    /// Whether `agent` has unanswered mail here that the operator has not stopped.
    pub fn has_mail_for(&self, agent: &AgentId) -> bool {
        self.deliveries
            .iter()
            .any(|it| it.recipient.as_ref() == Some(agent) && it.stopped < it.last)
    }

    /// The reader `is_busy` if it may still be at work on mail here that it has answered.
    pub fn show(&mut self, reader: Reader, mark: &Mark, by: ShownBy, is_busy: bool) -> Marked {
        let is_marked = |it: &&mut Delivery| {
            it.address == mark.address && reader.receives(it) && mark.through > it.answered
        };
        let Some(delivery) = self.deliveries.iter_mut().find(is_marked) else {
            return Marked::default();
        };
        let (through, mut shown) =
            (mark.through.min(delivery.last), delivery.shown_to(reader.agent));
        let is_new = through > shown.handed.max(shown.printed);
        let done = delivery.answered.max(delivery.stopped);
        let whole_through = mark.whole_through.min(through);
        shown.printed = shown.printed.max(through);
        match by {
            // An agent that is at work on earlier mail may never look at this output.
            ShownBy::Command if shown.read > done => {}
            // All that it has been handed was cut, and now it has read that whole.
            ShownBy::Command if shown.handed > done => {
                shown.read = shown.handed.min(whole_through).max(done)
            }
            ShownBy::Command if is_busy => {}
            // A harness that cuts a command's output can leave whole messages out.
            ShownBy::Command => {
                shown.read = shown.read.max(whole_through);
                shown.handed = shown.read;
            }
            ShownBy::Hook | ShownBy::Reminder | ShownBy::Answer => {
                shown.read = shown.read.max(whole_through);
                shown.handed = shown.handed.max(through);
            }
        }
        if by == ShownBy::Answer {
            shown.printed = done;
        }
        delivery.shown = shown;
        self.shown = self.shown.max(through);

        let taker = reader.agent.filter(|_| delivery.recipient.is_none());
        if let Some(agent) = taker {
            delivery.recipient = Some(agent.clone());
            self.owner
                .get_or_insert(Owner { agent: agent.clone(), lease_term: Some(reader.lease_term) });
        }
        Marked { is_new, took_thread: taker.is_some() }
    }

    /// Whoever replies in a thread knows what it is about, and so its opening message.
    pub fn show_opening(&mut self, reader: Reader) -> Marked {
        let is_unshown = |it: &Delivery| {
            let shown = it.shown_to(reader.agent);
            it.address.is_none() && shown.handed.max(shown.printed) == Seq(0)
        };
        if self.opening == Origin::Written || !self.deliveries.iter().any(is_unshown) {
            return Marked::default();
        }
        let mark = Mark {
            thread: self.id.clone(),
            address: None,
            through: self.first,
            whole_through: self.first,
        };
        self.show(reader, &mark, ShownBy::Hook, false)
    }

    /// Answers what `reader` has read, and nothing else.
    pub fn answer(&mut self, reader: Reader) {
        for delivery in self.deliveries.iter_mut().filter(|it| reader.receives(it)) {
            delivery.answered = delivery.shown_to(reader.agent).read;
        }
        self.drop_answered();
    }

    pub fn drop_answered(&mut self) {
        self.deliveries.retain(|delivery| delivery.answered < delivery.last);
        self.answered =
            self.deliveries.iter().map(|it| it.answered).min().unwrap_or(self.last_mail);
    }

    pub fn archive_if_done(&mut self) {
        if self.archive_when_done
            && self.cards.is_empty()
            && self.seen >= self.last_reply
            && !self.awaiting_reply()
        {
            self.archived = true;
            self.archive_when_done = false;
        }
    }

    /// A recipient with several deliveries has one place in each index, under the newest mail.
    pub fn index_keys(&self) -> Vec<IndexKey> {
        let mut keys = vec![IndexKey::ByTime(self.position())];
        for Delivery { recipient, last, .. } in &self.deliveries {
            let same = || self.deliveries.iter().filter(|it| it.recipient == *recipient);
            match recipient {
                _ if same().any(|it| it.last > *last) => {}
                None => keys.push(IndexKey::LeaseMail(*last)),
                Some(agent) => {
                    keys.push(IndexKey::OwnMail((agent.clone(), *last)));
                    if same().any(|it| it.shown_to(Some(agent)).handed < it.last) {
                        keys.push(IndexKey::Unshown((agent.clone(), *last)));
                    }
                }
            }
        }
        keys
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
            listed_at: row.listed_at,
            backdated: row.backdated,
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
            agent: row.owner.map(|owner| owner.agent),
        }
    }
}
