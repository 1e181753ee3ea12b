//! Publishes to an inbox: opened, committed, and only then cleared from the broker.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    time::Duration,
};

use mship_bridge::{BridgeError, Holder, Opened, Reader, RedeliveryId, Sender};
use mship_protocol::{
    Channel, Generation, Malformed, MessageId, Receipt, ReceiptStatus, Submission,
    limits::{CHUNK_BYTES, PACKET_BYTES},
    seal::{Chunk, Form, KeyId, Reassembler, message_topic},
    to_json,
};
use rumqttc::{Packet, PubAck, Publish, QoS};
use serde::Deserialize;

use super::{
    Action, Token,
    backlog::{Backlog, Held, Location},
    clears::Clears,
    output::Output,
    redelivery::RedeliveryIds,
};

/// This many messages under unknown keys are left at the broker, since the host that has their key
/// may yet come for them. More could fill the link's queue there, and are cleared.
const FOREIGN_TOPICS: usize = 16;

/// The most that is kept of messages whose chunks have not all come.
const PARTIAL_BYTES: usize = 16 << 20;

/// What the link itself reads of a sealed message.
#[derive(Default, Deserialize)]
struct Header {
    generation: Option<Generation>,
}

/// What to do with a publish.
enum Disposition {
    Submit(Sender, Box<Result<Submission, Malformed>>, Location),
    Clear(Location),
    Leave,
}

pub struct Inbox {
    /// The topic with no message id, which holds one retained message for all senders.
    common: String,
    redelivery_ids: RedeliveryIds,
    chunks: Reassembler<(KeyId, String)>,
    /// None once the link is up, or too much has come.
    backlog: Option<Backlog>,
    /// The packet ids that are not yet acknowledged, which MQTT wants done in order. Each has the
    /// token of the commit that it waits for, if any.
    unacknowledged: VecDeque<(u16, Option<Token>)>,
    committing: BTreeMap<Token, Location>,
    /// How many of those came on the common topic.
    committing_common: usize,
    clears: Clears,
    foreign: BTreeSet<String>,
    /// How many messages have been submitted or cleared.
    handled: u64,
}

impl Inbox {
    pub fn new(common: String, redelivery_ids: VecDeque<RedeliveryId>) -> Inbox {
        Inbox {
            clears: Clears::new(common.clone()),
            common,
            redelivery_ids: RedeliveryIds(redelivery_ids),
            chunks: Reassembler::new(PARTIAL_BYTES),
            backlog: Some(Backlog::default()),
            unacknowledged: VecDeque::new(),
            committing: BTreeMap::new(),
            committing_common: 0,
            foreign: BTreeSet::new(),
            handled: 0,
        }
    }

    pub fn filters(&self) -> [String; 2] {
        [self.common.clone(), format!("{}/+", self.common)]
    }

    /// Also makes the broker send what is retained.
    pub fn subscribe(&self, out: &mut Output) {
        out.subscribe(self.filters().map(|filter| (filter, QoS::AtLeastOnce)));
    }

    /// Acknowledges any publish in its turn, which is after the commit `token` if that is given.
    pub fn acknowledge(&mut self, publish: &Publish, token: Option<Token>) {
        if publish.qos != QoS::AtMostOnce {
            self.unacknowledged.push_back((publish.pkid, token));
        }
    }

    pub fn handle_publish(&mut self, publish: &Publish, out: &mut Output) {
        match self.open(publish, out) {
            Disposition::Submit(sender, submission, location) => {
                self.accept(publish, sender, *submission, location, out);
            }
            Disposition::Clear(location) => {
                self.acknowledge(publish, None);
                self.clear(&location);
            }
            Disposition::Leave => self.acknowledge(publish, None),
        }
    }

    /// Nothing shows who sent it, so only readers of the plain `receipt` are told.
    pub fn handle_oversized(&mut self, publish: &Publish, bytes: usize, out: &mut Output) {
        let malformed = Malformed::too_large(self.id_in(&publish.topic), bytes);
        reject(malformed.id.clone(), &malformed.into(), None, out);
        self.acknowledge(publish, None);
        self.clear(&Location { topic: publish.topic.clone(), chunks: 1 });
    }

    fn id_in<'a>(&self, topic: &'a str) -> Option<&'a str> {
        topic.strip_prefix(&self.common)?.strip_prefix('/')
    }

    fn open(&mut self, publish: &Publish, out: &mut Output) -> Disposition {
        let (config, topic) = (&out.link.config, publish.topic.as_str());
        let workspace = &config.workspace;
        let here = Location { topic: topic.to_owned(), chunks: 1 };
        match config.keyring.open(topic, &publish.payload) {
            Opened::Genuine { reader, holder: Holder::Device(device), form, nonce, plain }
                if device.reaches(workspace) =>
            {
                let sender = Sender::Device(device);
                if form == Form::Whole {
                    return self.open_message(sender, &reader, &plain, here, out);
                }
                let Some(chunk) = Chunk::parse(&plain) else { return Disposition::Clear(here) };
                let topic = message_topic(topic).to_owned();
                if chunk.total() > PACKET_BYTES {
                    if chunk.index() > 0 {
                        return Disposition::Clear(here);
                    }
                    let malformed = Malformed::too_large(self.id_in(&topic), chunk.total());
                    return Disposition::Submit(sender, Err(malformed).into(), here);
                }
                let location = Location { topic: topic.clone(), chunks: chunk.count() };
                match self.chunks.insert((reader.key.id(), topic), chunk, nonce, out.now.uptime) {
                    Some(whole) => {
                        self.open_message(sender, &reader, &whole.payload, location, out)
                    }
                    None => Disposition::Leave,
                }
            }
            Opened::Unsealed => {
                let submission = Submission::parse(&publish.payload, self.id_in(topic));
                if config.plain {
                    return Disposition::Submit(Sender::Broker, submission.into(), here);
                }
                reject(
                    submission.map_or_else(|it| it.id, |it| it.id),
                    &BridgeError::Unsealed,
                    None,
                    out,
                );
                Disposition::Clear(here)
            }
            Opened::Foreign => {
                if self.foreign.len() < FOREIGN_TOPICS && self.foreign.insert(here.topic.clone()) {
                    tracing::warn!(%workspace, "ignored a message sealed with an unknown key");
                }
                if self.foreign.contains(topic) {
                    Disposition::Leave
                } else {
                    Disposition::Clear(here)
                }
            }
            opened => {
                tracing::warn!(%workspace, "dropped a forged, moved or revoked sealed message");
                if let Opened::Genuine { reader, holder: Holder::Revoked, .. } = opened {
                    out.answer_revoked(&reader, None);
                }
                Disposition::Clear(here)
            }
        }
    }

    /// Reads the whole plaintext of a device's message.
    fn open_message(
        &self,
        sender: Sender,
        reader: &Reader,
        plain: &[u8],
        location: Location,
        out: &mut Output,
    ) -> Disposition {
        let submission = Submission::parse(plain, self.id_in(&location.topic)).and_then(require_id);
        let Header { generation } = serde_json::from_slice(plain).unwrap_or_default();
        if out.link.config.keyring.is_stale(reader.key.id(), generation) {
            let id = submission.map_or_else(|it| it.id, |it| it.id);
            reject(id, &BridgeError::StaleGeneration, Some(reader), out);
            return Disposition::Clear(location);
        }
        Disposition::Submit(sender, submission.into(), location)
    }

    fn accept(
        &mut self,
        publish: &Publish,
        sender: Sender,
        mut submission: Result<Submission, Malformed>,
        location: Location,
        out: &mut Output,
    ) {
        // A broker sends only so many unacknowledged publishes. So one that waits for others is
        // acknowledged at once, provided that a retained copy stays until its commit.
        let has_own_topic = location.topic != self.common;
        let is_retained = has_own_topic && (publish.retain || sender.device().is_some());
        if let Some(backlog) = self.backlog.as_mut().filter(|_| is_retained)
            && let Ok(submission @ Submission { id: Some(id), .. }) = &submission
        {
            let bytes = publish.payload.len().max((location.chunks - 1) * CHUNK_BYTES);
            let bytes = bytes + location.topic.len();
            let held = Held { location, sender, submission: submission.clone() };
            backlog.hold(id.clone(), held, bytes);
            if backlog.is_full() {
                self.submit_backlog(out);
            }
            return self.acknowledge(publish, None);
        }
        if let Ok(unnamed @ Submission { id: None, .. }) = &mut submission {
            unnamed.id = Some(self.redelivery_ids.assign(publish, unnamed));
            out.actions.push_back(Action::SaveRedeliveryIds(self.redelivery_ids.0.clone()));
        }
        let may_wait = has_own_topic && submission.as_ref().is_ok_and(|it| it.prev.is_some());
        let token = self.submit(sender, submission, location, out);
        self.acknowledge(publish, (!may_wait).then_some(token));
    }

    /// Stores what waited at the broker.
    pub fn submit_backlog(&mut self, out: &mut Output) {
        let held = self.backlog.take().unwrap_or_default().into_ordered();
        for Held { location, sender, submission } in held {
            self.submit(sender, Ok(submission), location, out);
        }
    }

    fn submit(
        &mut self,
        sender: Sender,
        submission: Result<Submission, Malformed>,
        location: Location,
        out: &mut Output,
    ) -> Token {
        let token = out.next_token();
        self.handled += 1;
        self.committing_common += usize::from(location.topic == self.common);
        self.committing.insert(token, location);
        out.actions.push_back(Action::Submit { token, sender, submission: Box::new(submission) });
        token
    }

    /// An error must end the connection, so that the broker delivers the message again.
    pub fn handle_commit(
        &mut self,
        token: Token,
        outcome: Result<Receipt, BridgeError>,
    ) -> Result<(), BridgeError> {
        if !matches!(outcome, Err(BridgeError::Revoked)) {
            outcome?;
        }
        if let Some(location) = self.committing.remove(&token) {
            self.committing_common -= usize::from(location.topic == self.common);
            self.clear(&location);
        }
        Ok(())
    }

    pub fn clear(&mut self, location: &Location) {
        self.handled += 1;
        self.clears.push(location);
    }

    /// Sends the acknowledgements and clears that are due. The common topic is cleared only if all
    /// that waited `has_come`, since until then it may hold a message that was not delivered.
    pub fn advance(&mut self, has_come: bool, out: &mut Output) {
        while let Some((pkid, token)) = self.unacknowledged.front()
            && token.is_none_or(|token| !self.committing.contains_key(&token))
        {
            out.control.push_back(Packet::PubAck(PubAck::new(*pkid)));
            self.unacknowledged.pop_front();
        }
        self.clears.advance(has_come && self.committing_common == 0, out);
    }

    /// How many publishes are not yet acknowledged. The broker may be holding others back for them.
    pub fn unacknowledged(&self) -> usize {
        self.unacknowledged.len()
    }

    pub fn is_settled(&self) -> bool {
        self.committing.is_empty() && !self.clears.has_waiting()
    }

    /// A checkpoint for [`Inbox::confirm`], if all is settled and there is something to confirm.
    pub fn checkpoint(&self, out: &Output) -> Option<u64> {
        let is_due = !self.redelivery_ids.is_empty() || self.clears.should_resubscribe();
        (is_due && self.is_settled() && !self.clears.is_clearing_common(out))
            .then_some(self.handled)
    }

    /// The broker has handled all that was sent before `checkpoint` was taken.
    pub fn confirm(&mut self, checkpoint: u64, out: &mut Output) {
        if checkpoint != self.handled {
            return;
        }
        if !mem::take(&mut self.redelivery_ids).is_empty() {
            out.actions.push_back(Action::SaveRedeliveryIds(VecDeque::new()));
        }
        if self.clears.should_resubscribe() {
            self.clears.on_resubscribe();
            self.subscribe(out);
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.chunks.deadline()
    }

    /// Clears the chunks of messages that never became whole, as when one was withdrawn.
    pub fn handle_timeout(&mut self, now: Duration) {
        while let Some(((_, topic), chunks)) = self.chunks.pop_expired(now) {
            self.clear(&Location { topic, chunks });
        }
    }
}

/// Sends a receipt for a message that the bridge never sees, to `reader` or else in plain.
fn reject(id: Option<MessageId>, error: &BridgeError, reader: Option<&Reader>, out: &mut Output) {
    tracing::warn!(workspace = %out.link.config.workspace, "rejected a message: {error}");
    let retry = matches!(error, BridgeError::StaleGeneration);
    let receipt = Receipt { id, status: ReceiptStatus::Rejected { error: error.to_wire(), retry } };
    let topic = out.topic_for(Channel::Receipt, reader);
    out.answer(&topic, reader, to_json(&receipt));
}

/// Only its id keeps a sealed message from being stored again each time it is replayed.
fn require_id(submission: Submission) -> Result<Submission, Malformed> {
    match submission.id {
        Some(_) => Ok(submission),
        None => Err(Malformed::new(None, "id: a sealed message needs one")),
    }
}
