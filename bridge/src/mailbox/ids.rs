//! Every message id ever used, which makes a resend harmless for ever.
//!
//! Ids scatter over the store, so each row keyed by one costs a page of its own to write. An
//! opening message therefore has no row here: its thread's, under the same id, stands in for it.

use mship_protocol::{Message, MessageId, Seq, ThreadId};

use super::{History, Mailbox};
use crate::{
    schema::{IDS, Origin, THREADS, ThreadRow, UsedId},
    store::StoreError,
};

impl History<'_> {
    /// Whether a message with this id has ever been stored.
    pub fn has(&self, id: &MessageId) -> Result<bool, StoreError> {
        Ok(self.used(id)?.is_some())
    }

    pub(crate) fn used(&self, id: &MessageId) -> Result<Option<UsedId>, StoreError> {
        match self.store.get(THREADS.of(self.id), &id.clone().into())? {
            Some(it) => Ok(Some(UsedId { thread: it.id, seq: it.first, origin: it.opening })),
            None => self.store.get(IDS.of(self.id), id),
        }
    }

    /// Where a message of `thread` came from.
    pub(super) fn origin(
        &self,
        message: &Message,
        thread: &ThreadRow,
    ) -> Result<Origin, StoreError> {
        if opens(message, thread) {
            return Ok(thread.opening.clone());
        }
        Ok(self.store.need(IDS.of(self.id), &message.id)?.origin)
    }
}

impl Mailbox<'_> {
    pub(super) fn use_id(&mut self, message: &Message, thread: &mut ThreadRow, origin: Origin) {
        if opens(message, thread) {
            thread.opening = origin;
        } else {
            let used = UsedId { thread: thread.id.clone(), seq: message.seq, origin };
            self.store.put(IDS.of(self.id), &message.id, &used);
        }
    }

    pub(super) fn erase_id(&mut self, id: &MessageId, thread: &ThreadId, seq: Seq) {
        let used = UsedId { thread: thread.clone(), seq, origin: Origin::Erased };
        self.store.put(IDS.of(self.id), id, &used);
    }
}

fn opens(message: &Message, thread: &ThreadRow) -> bool {
    message.id.as_str() == thread.id.as_str()
}
