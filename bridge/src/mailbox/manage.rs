//! The operator reads, archives and deletes threads.

use itertools::Itertools;
use mship_protocol::{
    Epoch, Message, Role, Seq, ThreadId,
    requests::operator::{Archive, Seen},
};

use super::Mailbox;
use crate::{
    BridgeError, WorkspaceEvent, files,
    schema::{BY_TIME, HEAD, MESSAGES, SCRUB_DUE, THREADS},
    store::{Order, StoreError},
};

/// Few enough that other work is not held up for long.
const PURGED_AT_ONCE: usize = 1000;

impl Mailbox<'_> {
    pub fn see(&mut self, call: &Seen) -> Result<(), BridgeError> {
        self.update(&self.history().thread(&call.thread)?, |thread| thread.see(call.through));
        Ok(())
    }

    /// Archiving only tidies the operator's list: unanswered mail still reaches the agent.
    pub fn archive(&mut self, call: &Archive) -> Result<(), BridgeError> {
        self.update(&self.history().thread(&call.thread)?, |thread| {
            thread.archived = call.archived;
            thread.archive_when_done = false;
        });
        Ok(())
    }

    /// Marks a thread as read up to its first unread message that is no report or approval.
    pub(crate) fn see_reports(&mut self, id: &ThreadId) -> Result<(), StoreError> {
        self.see_while(id, |message| message.report.is_some() || message.approval)
    }

    /// Marks a thread as read up to its first unread message that `is_seen` does not pick.
    pub(super) fn see_while(
        &mut self,
        id: &ThreadId,
        is_seen: impl Fn(&Message) -> bool,
    ) -> Result<(), StoreError> {
        let Some(thread) = self.store.get(THREADS.of(self.id), id)? else { return Ok(()) };
        let unread = self.history().walk_back(thread.last_reply, thread.seen);
        let stays_unread = |it: &Message| it.role == Role::Agent && !is_seen(it);
        let first_reply = unread.filter_ok(stays_unread).last().transpose()?;
        self.update(&thread, |thread| {
            thread.see(first_reply.map_or(Seq::MAX, |reply| reply.follows))
        });
        Ok(())
    }

    pub(crate) fn set_archive_when_done(
        &mut self,
        id: Option<&ThreadId>,
        is_wanted: bool,
    ) -> Result<(), StoreError> {
        if let Some(thread) =
            id.map(|id| self.store.get(THREADS.of(self.id), id)).transpose()?.flatten()
        {
            self.update(&thread, |thread| thread.archive_when_done = is_wanted);
        }
        Ok(())
    }

    /// Removes a thread, if it is there. Its ids stay used, so no resend can bring it back.
    pub fn delete(&mut self, id: &ThreadId) -> Result<(), BridgeError> {
        let Some(thread) = self.store.get(THREADS.of(self.id), id)? else { return Ok(()) };
        let messages = self.history().walk_back(thread.last, Seq(0));
        let messages: Vec<_> = messages.map_ok(|it| (it.id, it.seq, it.files)).try_collect()?;
        self.unindex(messages.iter().map(|(_, seq, _)| *seq))?;
        for (message, seq, files) in messages {
            files::rows::remove_all(self.store, self.id, &message, &files)?;
            self.erase_id(&message, id, seq);
            self.store.remove(MESSAGES.of(self.id), &seq);
            if self.head.reply.take_if(|reply| *reply == seq).is_some() {
                self.emit(WorkspaceEvent::Reply(None));
            }
        }
        // An imported thread's id need not be one of its messages'.
        self.erase_id(&id.clone().into(), id, thread.first);
        self.record(id.clone(), Some(&thread), None, None);
        self.store.put(SCRUB_DUE, &(), &());
        Ok(())
    }

    pub(crate) fn set_wanted(&mut self, is_wanted: bool) {
        if std::mem::replace(&mut self.head.is_wanted, is_wanted) != is_wanted {
            self.store.put(HEAD.of(self.id), &(), &self.head);
        }
    }

    /// Has every client start again, since it may know of changes that the store has lost. The
    /// sequence number leaps past all of those, which makes a client that is connected sync too.
    /// Returns the epoch that has ended.
    pub(crate) fn begin_epoch(&mut self) -> Epoch {
        self.end_run();
        let ended = std::mem::replace(&mut self.head.epoch, Epoch::random());
        self.head.seq = self.head.seq.max(Seq(self.now.as_millisecond().unsigned_abs()));
        self.store.put(HEAD.of(self.id), &(), &self.head);
        ended
    }

    /// Deletes some of the threads, and returns how many are left.
    pub(crate) fn purge(&mut self) -> Result<u64, BridgeError> {
        let ids = self.store.scan(BY_TIME.of(self.id), .., Order::Ascending)?;
        for id in ids.take(PURGED_AT_ONCE).collect::<Result<Vec<_>, _>>()? {
            self.delete(&id)?;
        }
        // Also with no threads, the file may have text that agents' rows once held.
        self.store.put(SCRUB_DUE, &(), &());
        Ok(self.head.counts.threads)
    }
}
