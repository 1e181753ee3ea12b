//! Every message id ever used, which makes a resend harmless for ever.
//!
//! Ids scatter over the store, so each row keyed by one costs a page of its own to write. An
//! opening message therefore has no row here: its thread's, under the same id, stands in for it.

use mship_protocol::{Message, MessageId, Seq, ThreadId};
use serde::{Deserialize, Serialize};

use super::{Mailbox, THREADS, ThreadRow};
use crate::store::{StoreError, Table};

const IDS: Table<MessageId, Used> = Table::new("id");

/// What a message id was used for.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Used {
    pub thread: ThreadId,
    pub seq: Seq,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// The fingerprint of an operator's submission.
    Submitted(String),
    /// A message written on the host.
    Written,
    /// History from elsewhere.
    Imported,
    /// Deleted with its thread. Even a fingerprint would give away a short text.
    Erased,
}

impl Mailbox<'_> {
    /// Whether a message with this id has ever been stored.
    pub fn has(&self, id: &MessageId) -> Result<bool, StoreError> {
        Ok(self.used(id)?.is_some())
    }

    pub(super) fn used(&self, id: &MessageId) -> Result<Option<Used>, StoreError> {
        match self.store.get(THREADS.of(self.id), &id.clone().into())? {
            Some(it) => Ok(Some(Used { thread: it.id, seq: it.first, content: it.opening })),
            None => self.store.get(IDS.of(self.id), id),
        }
    }

    /// Where a message of `thread` came from.
    pub(super) fn content(
        &self,
        message: &Message,
        thread: &ThreadRow,
    ) -> Result<Content, StoreError> {
        if opens(message, thread) {
            return Ok(thread.opening.clone());
        }
        Ok(self.store.need(IDS.of(self.id), &message.id)?.content)
    }

    pub(super) fn use_id(&mut self, message: &Message, thread: &mut ThreadRow, content: Content) {
        if opens(message, thread) {
            thread.opening = content;
        } else {
            let used = Used { thread: thread.id.clone(), seq: message.seq, content };
            self.store.put(IDS.of(self.id), &message.id, &used);
        }
    }

    pub(super) fn erase_id(&mut self, id: &MessageId, thread: &ThreadId, seq: Seq) {
        let used = Used { thread: thread.clone(), seq, content: Content::Erased };
        self.store.put(IDS.of(self.id), id, &used);
    }
}

fn opens(message: &Message, thread: &ThreadRow) -> bool {
    message.id.as_str() == thread.id.as_str()
}
