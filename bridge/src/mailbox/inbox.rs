//! The mail that waits for an agent, from the index of unanswered threads.

use mship_protocol::{
    Seq, Since,
    requests::agent::{InboxPage, Select, Unanswered},
};

use super::{Mailbox, page};
use crate::{
    schema::Agent,
    schema::{CAUGHT_UP, MESSAGES, THREADS, ThreadRow, UNANSWERED},
    store::{Order, StoreError},
};

impl Mailbox<'_> {
    /// One page of the selected threads whose latest mail is past `after`.
    pub fn inbox(
        &self,
        select: &Select,
        after: Seq,
        agent: Agent,
    ) -> Result<InboxPage, StoreError> {
        let after = match select {
            Select::New => after.max(self.caught_up(agent)?),
            Select::Unanswered | Select::NewOrSince(_) => after,
        };
        let rows = self.unanswered(after)?.map(|thread| {
            let thread = thread?;
            let (position, shown_to_you) = (thread.last_mail, thread.shown_to(agent));
            if position <= shown_to_you && self.is_behind(select, position)? {
                return Ok((position, None));
            }
            let answered = thread.answered;
            let page = self.history().page_of(thread, position, answered, None)?;
            Ok((position, Some(Unanswered { page, shown_to_you })))
        });
        let (threads, next) = page::fill_forward(rows, None)?;
        Ok(InboxPage { threads, next, ..self.empty_inbox() })
    }

    pub fn empty_inbox(&self) -> InboxPage {
        let unanswered = self.head.counts.awaiting_reply;
        InboxPage { threads: Vec::new(), next: None, unanswered, cursor: self.history().cursor() }
    }

    /// Whether `agent` has been shown mail that is still unanswered.
    pub fn is_owed_by(&self, agent: Agent) -> Result<bool, StoreError> {
        itertools::process_results(self.unanswered(Seq(0))?, |mut threads| {
            threads.any(|thread| thread.shown_to(agent) > thread.answered)
        })
    }

    /// Moves `agent`'s position past the threads that it has now been shown.
    pub fn catch_up(&mut self, agent: Agent) -> Result<(), StoreError> {
        let threads = self.unanswered(self.caught_up(agent)?)?;
        let last = itertools::process_results(threads, |threads| {
            threads.take_while(|thread| thread.shown_to(agent) >= thread.last_mail).last()
        })?;
        if let Some(thread) = last {
            self.store.put(CAUGHT_UP.of(self.id), &(), &(agent, thread.last_mail));
        }
        Ok(())
    }

    fn caught_up(&self, agent: Agent) -> Result<Seq, StoreError> {
        let place = self.store.get(CAUGHT_UP.of(self.id), &())?;
        Ok(place.filter(|(reader, _)| *reader == agent).map_or(Seq(0), |(_, seq)| seq))
    }

    fn unanswered(
        &self,
        after: Seq,
    ) -> Result<impl Iterator<Item = Result<ThreadRow, StoreError>>, StoreError> {
        let ids = self.store.scan(UNANSWERED.of(self.id), after.next().., Order::Ascending)?;
        Ok(ids.map(|id| self.store.need(THREADS.of(self.id), &id?)))
    }

    /// Whether the caller has moved past `mail`. Only mail that it was shown is asked about, so a
    /// wrong cursor or clock can repeat a message but never hide one.
    fn is_behind(&self, select: &Select, mail: Seq) -> Result<bool, StoreError> {
        Ok(match select {
            Select::Unanswered | Select::NewOrSince(Since::Start) => false,
            Select::New => true,
            Select::NewOrSince(Since::Cursor(cursor)) => {
                cursor.epoch == self.head.epoch && (mail..=self.head.seq).contains(&cursor.seq)
            }
            Select::NewOrSince(Since::Time(time)) => {
                self.store.need(MESSAGES.of(self.id), &mail)?.created_at <= *time
            }
        })
    }
}
