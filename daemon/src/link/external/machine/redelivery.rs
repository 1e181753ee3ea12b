//! Recognises a message with no id when the broker delivers it again.
//!
//! That happens when it was retained as well as delivered live, or was not yet acknowledged when
//! the connection ended. So each such message is given an id, which is written down before the
//! message is, and kept until the broker is known to have no copy left.

use std::collections::VecDeque;

use mship_bridge::RedeliveryId;
use mship_protocol::{MessageId, Submission};
use rumqttc::Publish;

/// More than brokers leave unacknowledged by default.
const ENTRIES: usize = 128;

/// Newest first.
#[derive(Clone, Default)]
pub struct RedeliveryIds(pub VecDeque<RedeliveryId>);

impl RedeliveryIds {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The id that this delivery had before, or a new one. The same words, published twice, are
    /// two messages: neither comes as retained, nor as a repeat of the other's packet.
    pub fn assign(&mut self, publish: &Publish, submission: &Submission) -> MessageId {
        let content = submission.fingerprint();
        let is_copy = |entry: &&RedeliveryId| {
            entry.content == content
                && (publish.retain || publish.dup && entry.packet == publish.pkid)
        };
        if let Some(entry) = self.0.iter().find(is_copy) {
            return entry.id.clone();
        }
        let id = MessageId::random();
        self.0.truncate(ENTRIES - 1);
        self.0.push_front(RedeliveryId { content, packet: publish.pkid, id: id.clone() });
        id
    }
}

#[cfg(test)]
mod tests {
    use rumqttc::QoS;

    use super::*;

    fn assign(
        ids: &mut RedeliveryIds,
        text: &str,
        pkid: u16,
        dup: bool,
        retain: bool,
    ) -> MessageId {
        let publish = Publish { pkid, dup, retain, ..Publish::new("", QoS::AtLeastOnce, text) };
        ids.assign(&publish, &Submission::parse(text.as_bytes(), None).unwrap())
    }

    #[test]
    fn copies_keep_their_id_and_repeated_words_do_not() {
        let ids = &mut RedeliveryIds::default();
        let first = assign(ids, "yes", 1, false, false);
        let second = assign(ids, "yes", 2, false, false);
        assert_ne!(first, second);
        assert_eq!(assign(ids, "yes", 1, true, false), first, "not acknowledged");
        assert_eq!(assign(ids, "yes", 7, false, true), second, "retained");
        for (text, pkid, dup, retain) in [("yes", 3, true, false), ("no", 1, true, true)] {
            assert!(![&first, &second].contains(&&assign(ids, text, pkid, dup, retain)));
        }
    }
}
