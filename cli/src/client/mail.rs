//! Puts pages together into whole threads and whole inboxes, and reports what was shown.

use std::{cmp::Reverse, collections::HashMap};

use anyhow::Result;
use itertools::Itertools;
use mship_protocol::{
    Cursor, Message, Seq, Thread, ThreadId,
    requests::{
        agent::{Inbox, InboxPage, Shown},
        operator::{MessagePage, Messages},
    },
};
use serde::{Serialize, ser::SerializeStruct};

use super::Client;

/// How many threads one `shown` request names, which keeps it far below a packet's size.
pub(super) const SHOWN_AT_ONCE: usize = 2000;

pub struct Mail {
    /// Newest first.
    pub threads: Vec<MailThread>,
    pub cursor: Cursor,
    /// How many threads have unanswered mail, here or not.
    pub unanswered: u64,
    /// Whether `threads` has all that was asked for.
    pub is_whole: bool,
}

/// A thread with all of its unanswered messages, in order.
pub struct MailThread {
    pub thread: Thread,
    pub messages: Vec<Message>,
    /// Messages past this are new to the calling agent.
    pub shown_to_you: Seq,
}

/// The shape of an entry of `mship inbox`.
impl Serialize for MailThread {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entry = serializer.serialize_struct("MailThread", 5)?;
        entry.serialize_field("id", &self.thread.id)?;
        entry.serialize_field("subject", &self.thread.subject)?;
        entry.serialize_field("pending", &self.messages.iter().map(|it| &it.text).join("\n\n"))?;
        entry.serialize_field("updated_at", &self.thread.updated_at)?;
        entry.serialize_field("messages", &self.messages)?;
        entry.end()
    }
}

impl Mail {
    /// What is newly shown once all of this has been written out.
    pub fn marks(&self) -> Vec<(ThreadId, Seq)> {
        let mark = |it: &MailThread| {
            let newest = it.messages.last().filter(|newest| newest.seq > it.shown_to_you)?;
            Some((it.thread.id.clone(), newest.seq))
        };
        self.threads.iter().filter_map(mark).collect()
    }
}

impl Client {
    /// All the mail that `call` selects.
    pub fn mail(&mut self, call: &Inbox) -> Result<Mail> {
        self.first_mail(call, usize::MAX)
    }

    /// The oldest of it, read no further than the page that makes `enough` threads.
    pub fn first_mail(&mut self, call: &Inbox, enough: usize) -> Result<Mail> {
        let first = self.call(call)?;
        self.mail_from(call, first, enough)
    }

    /// The same, given its first page.
    pub(super) fn mail_from(
        &mut self,
        call: &Inbox,
        mut page: InboxPage,
        enough: usize,
    ) -> Result<Mail> {
        // A thread that gets more mail meanwhile comes again on a later page.
        let mut threads = HashMap::new();
        loop {
            for entry in page.threads {
                let answered = entry.page.thread.answered;
                let (thread, mut messages) = self.whole(entry.page, answered)?;
                messages.retain(Message::is_mail);
                let shown_to_you = entry.shown_to_you;
                threads.insert(thread.id.clone(), MailThread { thread, messages, shown_to_you });
            }
            let Some(after) = page.next.filter(|_| threads.len() < enough) else { break };
            page = self.call(&Inbox { after, ..call.clone() })?;
        }
        let threads = threads.into_values().sorted_by_key(|it| Reverse(it.thread.last)).collect();
        let (unanswered, is_whole) = (page.unanswered, page.next.is_none());
        Ok(Mail { threads, cursor: page.cursor, unanswered, is_whole })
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
        marks: Vec<(ThreadId, Seq)>,
        write: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.close_store();
        write()?;
        marks
            .chunks(SHOWN_AT_ONCE)
            .try_for_each(|some| self.call(&Shown { threads: some.to_vec() }))
    }
}
