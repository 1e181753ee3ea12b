//! What waits to be published, and for whom it is sealed.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use mship_bridge::Now;
use mship_protocol::{
    Channel, ChannelSpec, External, WorkspaceId,
    requests::link::Cause,
    seal::{self, Direction, Key},
};

use super::{
    Shared,
    gauge::{Fit, Gauge, shorten},
    trouble::trouble,
    wire::Wire,
};
use crate::link_status::Report;

/// Responses past these bounds are dropped, and their requests are repeated.
const QUEUED_BYTES: usize = 16 << 20;
const QUEUED_LETTERS: usize = 1 << 18;

/// One publish, not yet sealed.
pub struct Letter {
    topic: String,
    payload: Bytes,
    key: Option<Arc<Key>>,
    retain: bool,
}

impl Letter {
    /// With no key it goes out plain.
    pub fn new(topic: String, payload: impl Into<Bytes>, key: Option<Arc<Key>>) -> Letter {
        Letter { topic, payload: payload.into(), key, retain: false }
    }

    /// Plain and retained. An empty payload clears the topic.
    pub fn retained(topic: String, payload: impl Into<Bytes>) -> Letter {
        Letter { retain: true, ..Letter::new(topic, payload, None) }
    }

    fn size(&self) -> usize {
        self.topic.len() + self.payload.len() + seal::OVERHEAD
    }

    fn send(self, wire: &mut Wire) {
        let payload = match self.key.filter(|_| !self.payload.is_empty()) {
            Some(key) => key.seal(Direction::ToDevice, &self.topic, &self.payload),
            None => self.payload.into(),
        };
        wire.publish(&self.topic, self.retain, payload);
    }
}

pub struct Outbound {
    shared: Arc<Shared>,
    workspace: WorkspaceId,
    queue: VecDeque<Letter>,
    /// Of the responses that were added since the queue was last empty.
    response_bytes: usize,
}

impl Outbound {
    pub fn new(shared: Arc<Shared>, workspace: WorkspaceId) -> Outbound {
        Outbound { shared, workspace, queue: VecDeque::new(), response_bytes: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn push(&mut self, letter: Letter) {
        self.queue.push_back(letter);
    }

    /// Adds what outsiders can cause any amount of, if there is room.
    pub fn respond(&mut self, letter: Letter) {
        if self.response_bytes < QUEUED_BYTES && self.queue.len() < QUEUED_LETTERS {
            self.response_bytes += letter.size();
            self.push(letter);
        }
    }

    /// Adds a payload for `channel`. A sealed channel's goes once to each device, on that device's
    /// own topic, and under `--plain` once more to everyone.
    pub fn tell(&mut self, channel: Channel, payload: impl Into<Bytes>) {
        let (topic, payload) = (channel.of(&self.workspace), payload.into());
        let ChannelSpec { retained: retain, external, .. } = channel.spec();
        let keyring = self.shared.bridge.keyring();
        let (keys, is_plain) = match external {
            External::Never => return,
            External::Plain => (Vec::new(), true),
            External::Sealed => (keyring.readers(&self.workspace), self.shared.options.plain),
            External::SealedOnly => (keyring.watchers(&self.workspace, Now::read()), false),
        };
        let plain = is_plain.then(|| (topic.clone(), None));
        let sealed = keys.into_iter().map(|key| (format!("{topic}/{}", key.id()), Some(key)));
        let letter = |(topic, key)| Letter { topic, payload: payload.clone(), key, retain };
        self.queue.extend(sealed.chain(plain).map(letter));
    }

    /// Clears the replies that are retained for those who may no longer read them.
    pub fn clear_old_replies(&mut self) {
        let topic = Channel::Reply.of(&self.workspace);
        let revoked = self.shared.bridge.keyring().revoked();
        let sealed = revoked.into_iter().map(|key| format!("{topic}/{}", key.id()));
        let plain = (!self.shared.options.plain).then(|| topic.clone());
        self.queue.extend(sealed.chain(plain).map(|topic| Letter::retained(topic, "")));
    }

    /// Sends as much as there is room for. Gives the size that must be measured before more can go.
    pub fn flush(&mut self, wire: &mut Wire, gauge: &Gauge, report: &Report) -> Option<usize> {
        while wire.has_room() {
            let Some(letter) = self.queue.pop_front() else {
                self.response_bytes = 0;
                break;
            };
            let size = letter.size();
            match gauge.fit(size) {
                Fit::Yes => letter.send(wire),
                Fit::Unknown => {
                    self.queue.push_front(letter);
                    return Some(size);
                }
                Fit::No => {
                    let shorter = shorten(&letter.payload);
                    let fate = if shorter.is_some() { "sent cut short" } else { "left out" };
                    let detail = format!("{size} bytes on {} are {fate}", letter.topic);
                    report.remark(trouble(Cause::TooLarge, detail));
                    if let Some(shorter) = shorter {
                        self.queue.push_front(Letter { payload: shorter.into(), ..letter });
                    }
                }
            }
        }
        None
    }
}
