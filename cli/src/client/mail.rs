//! Puts pages together into whole threads and whole inboxes, and reports what was shown.

use std::{cmp::Reverse, collections::HashMap};

use anyhow::Result;
use itertools::Itertools;
use mship_protocol::{
    Cursor, Delivery, Message, Seq, Shown, Thread,
    requests::{
        agent::{Inbox, InboxPage, Mark, MarkShown, ShownBy, Unanswered},
        operator::{MessagePage, Messages},
    },
};
use serde::{Serialize, ser::SerializeStruct};

use super::{Client, HandedFile, lines_of};

/// How many marks one request has, which keeps it far below a packet's size.
const MARKS_AT_ONCE: usize = 2000;

pub struct Mail {
    /// Newest first.
    pub threads: Vec<MailThread>,
    pub cursor: Cursor,
    /// Whether `threads` has all that was asked for.
    pub is_whole: bool,
}

/// A thread with the caller's unanswered mail, in order.
pub struct MailThread {
    pub thread: Thread,
    pub messages: Vec<MailMessage>,
}

#[derive(Serialize)]
pub struct MailMessage {
    #[serde(flatten)]
    pub message: Message,
    /// The message's files, once they have been handed over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<HandedFile>,
    /// The message that this one answers or follows, if it makes no sense alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
    /// How far the caller has been shown the mail that this is part of.
    #[serde(skip)]
    pub shown: Shown,
    /// The operator stopped the agent that was working on it.
    #[serde(skip)]
    pub is_stopped: bool,
}

impl MailMessage {
    /// Whether no hook has handed it over yet.
    pub fn is_new(&self) -> bool {
        self.message.seq > self.shown.handed
    }

    /// Its part of a thread's `pending`.
    pub fn pending(&self) -> String {
        lines_of(&self.message.text, &self.files)
    }
}

/// How much of a message is written out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Written {
    Whole,
    Cut,
    Nothing,
}

/// The shape of an entry of `mship inbox`.
impl Serialize for MailThread {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entry = serializer.serialize_struct("MailThread", 5)?;
        entry.serialize_field("id", &self.thread.id)?;
        entry.serialize_field("subject", &self.thread.subject)?;
        entry.serialize_field(
            "pending",
            &self.messages.iter().map(MailMessage::pending).join("\n\n"),
        )?;
        entry.serialize_field("updated_at", &self.thread.updated_at)?;
        entry.serialize_field("messages", &self.messages)?;
        entry.end()
    }
}

impl Mail {
    /// Each message with its thread, oldest first.
    pub fn messages(&self) -> impl Iterator<Item = (&Thread, &MailMessage)> {
        let all = self
            .threads
            .iter()
            .flat_map(|it| it.messages.iter().map(|message| (&it.thread, message)));
        all.sorted_by_key(|(_, it)| it.message.seq)
    }

    /// What is newly shown once each message is `written` out.
    pub fn marks(&self, written: impl Fn(Seq) -> Written) -> Vec<Mark> {
        let by_address = self
            .threads
            .iter()
            .flat_map(|it| it.messages.iter().into_group_map_by(|it| &it.message.to).into_values());
        by_address.filter_map(|messages| mark(&messages, &written)).collect()
    }
}

/// The mark for the `messages` of one delivery. It ends before the first that was never shown.
fn mark(messages: &[&MailMessage], written: impl Fn(Seq) -> Written) -> Option<Mark> {
    let MailMessage { message: first, shown, .. } = messages.first()?;
    let (mut through, mut whole_through, mut is_whole) = (shown.read, shown.read, true);
    for seq in messages.iter().map(|it| it.message.seq).filter(|seq| *seq > shown.read) {
        match written(seq) {
            Written::Nothing if seq > shown.handed.max(shown.printed) => break,
            Written::Nothing => is_whole = false,
            how => {
                is_whole &= how == Written::Whole;
                through = seq;
                whole_through = if is_whole { seq } else { whole_through };
            }
        }
    }
    // Mail that was read may still wake a wait, until one has printed it.
    let is_news =
        through > shown.read || (through > shown.printed && written(through) != Written::Nothing);
    is_news.then(|| Mark {
        thread: first.thread_id.clone(),
        address: first.to.clone(),
        through,
        whole_through,
    })
}

/// The marks for `messages` that are written out whole, with all unanswered mail before them.
pub fn marks_of<'a>(messages: impl DoubleEndedIterator<Item = &'a Message>) -> Vec<Mark> {
    let newest = messages.rev().filter(|it| it.is_mail()).unique_by(|it| &it.to);
    newest
        .map(|it| Mark {
            thread: it.thread_id.clone(),
            address: it.to.clone(),
            through: it.seq,
            whole_through: it.seq,
        })
        .collect()
}

impl Client {
    /// All the mail that `call` selects.
    pub fn mail(&mut self, call: &Inbox) -> Result<Mail> {
        let first = self.call(call)?;
        self.mail_from(call, first, usize::MAX)
    }

    /// The oldest of it, from its first page up to the page that makes `enough` threads.
    pub fn mail_from(&mut self, call: &Inbox, mut page: InboxPage, enough: usize) -> Result<Mail> {
        // A thread that gets more mail meanwhile comes again on a later page.
        let mut threads = HashMap::new();
        loop {
            for entry in page.threads {
                threads.insert(entry.page.thread.id.clone(), self.mail_thread(entry)?);
            }
            let Some(after) = page.next.filter(|_| threads.len() < enough) else { break };
            page = self.call(&Inbox { after, ..call.clone() })?;
        }
        let threads = threads.into_values().sorted_by_key(|it| Reverse(it.thread.last)).collect();
        Ok(Mail { threads, cursor: page.cursor, is_whole: page.next.is_none() })
    }

    fn mail_thread(
        &mut self,
        Unanswered { page, deliveries, quotes }: Unanswered,
    ) -> Result<MailThread> {
        let answered = deliveries.iter().map(|it| it.answered).min().unwrap_or_default();
        let (thread, messages) = self.whole(page, answered)?;
        let mut quotes: HashMap<_, _> = quotes.into_iter().collect();
        let as_mail = |message: Message| {
            let Delivery { shown, stopped, .. } =
                deliveries.iter().find(|it| it.contains(&message))?;
            let (quote, is_stopped) = (quotes.remove(&message.seq), message.seq <= *stopped);
            Some(MailMessage {
                message,
                files: Vec::new(),
                quote,
                shown: shown.clone(),
                is_stopped,
            })
        };
        Ok(MailThread { thread, messages: messages.into_iter().filter_map(as_mail).collect() })
    }

    /// A thread and all of its messages.
    pub fn thread(&mut self, prefix: String) -> Result<(Thread, Vec<Message>)> {
        let all = Messages { thread: prefix, through: None, after: Seq(0), limit: None };
        let newest = self.call(&all)?;
        self.whole(newest, all.after)
    }

    /// Adds to a thread's newest page the older messages that are past `after`.
    fn whole(&mut self, newest: MessagePage, after: Seq) -> Result<(Thread, Vec<Message>)> {
        let (mut pages, mut through) = (vec![newest.messages], newest.next);
        while through.is_some() {
            let thread = newest.thread.id.to_string();
            let page = self.call(&Messages { thread, through, after, limit: None })?;
            through = page.next;
            pages.push(page.messages);
        }
        Ok((newest.thread, pages.into_iter().rev().flatten().collect()))
    }

    /// Writes mail out with `write`, and only if that succeeds, marks it shown.
    pub fn show(
        &mut self,
        marks: Vec<Mark>,
        by: ShownBy,
        write: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.close_store();
        write()?;
        // A hook reports back even with no marks, since that ends its hand-over.
        let empty = (marks.is_empty() && matches!(by, ShownBy::Hook | ShownBy::Reminder))
            .then_some(&marks[..]);
        marks
            .chunks(MARKS_AT_ONCE)
            .chain(empty)
            .try_for_each(|some| self.call(&MarkShown { marks: some.to_vec(), by }))
    }
}
