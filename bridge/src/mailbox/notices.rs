//! Which of the agent's messages are worth a notification.

use std::time::Duration;

use jiff::Timestamp;
use mship_protocol::{Kind, Message, Reply, Seq};

use super::{History, page};
use crate::{
    schema::MESSAGES,
    store::{Order, StoreError},
};

/// A note this young notifies even if it was read: a screen left open elsewhere reads at once.
const FRESH: Duration = Duration::from_mins(1);

/// What there is to notify of after a sequence number.
pub enum Notice {
    Due(Box<Reply>),
    /// Nothing is due up to here. Ask again from here.
    Skip(Seq),
}

impl History<'_> {
    /// The last message written before `time`. It costs as much as has been written since.
    pub fn last_before(&self, time: Timestamp) -> Result<Seq, StoreError> {
        let mut messages = self.store.scan(MESSAGES.of(self.id), .., Order::Descending)?;
        let last = messages.find(|message| !message.as_ref().is_ok_and(|it| it.created_at >= time));
        Ok(last.transpose()?.map_or(Seq(0), |message| message.seq))
    }

    /// Returns none if the agent has written nothing past `after`.
    pub fn next_notice(&self, after: Seq, now: Timestamp) -> Result<Option<Notice>, StoreError> {
        if self.head.reply.unwrap_or(self.head.seq) <= after {
            return Ok(None);
        }
        let rows = self.store.scan(MESSAGES.of(self.id), after.next().., Order::Ascending)?;
        let rows = rows.map(|message| {
            let message = message?;
            Ok((message.seq, self.notice_of(message, now)?))
        });
        let (mut due, next) = page::fill_forward(rows, Some(1))?;
        let through = next.unwrap_or(self.head.seq);
        Ok(Some(due.pop().map_or(Notice::Skip(through), |reply| Notice::Due(Box::new(reply)))))
    }

    fn notice_of(&self, message: Message, now: Timestamp) -> Result<Option<Reply>, StoreError> {
        let Some(thread) = self.thread_of_reply(&message)? else { return Ok(None) };
        let is_due = match message.kind {
            Kind::Note => thread.seen < message.seq || now < message.created_at + FRESH,
            Kind::NeedsYou | Kind::Decision => thread.cards.iter().any(|it| it.id == message.id),
        };
        Ok(is_due.then_some(Reply { message, subject: thread.subject }))
    }
}
