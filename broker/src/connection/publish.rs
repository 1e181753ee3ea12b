//! A client's publish: judged by its head, given room, read, handed on, and at last acknowledged.

use std::{future::ready, hash::BuildHasher, sync::Arc};

use bytes::{Buf, Bytes};
use futures_util::{FutureExt, future::BoxFuture};
use rumqttd::protocol::{
    Packet, PubAck, PubAckProperties, PubAckReason, PubRec, PubRecProperties, PubRecReason,
    PublishProperties,
};
use tokio::{sync::OwnedSemaphorePermit, task::unconstrained};

use super::{Connection, End, Need};
use crate::{
    Access, Message, Outcome, Publish, TooLarge,
    limits::{PACKET_BYTES, PUBLISH_OVERHEAD, RESPONSE_BYTES, WINDOW_BYTES},
    wire::{Envelope, PublishHead, Version, Violation},
};

/// The most of a reason that goes into an acknowledgement.
const REASON_BYTES: usize = 1024;

/// A publish whose head has arrived.
pub struct Inbound {
    head: PublishHead,
    access: Access,
    /// For a publish that is read past instead of buffered, how much of it is still to come.
    skip: Option<usize>,
    /// Its share of the credential's window.
    pub share: Option<OwnedSemaphorePermit>,
}

/// A publish that has been dealt with.
pub struct Finished {
    head: PublishHead,
    share: OwnedSemaphorePermit,
    outcome: Outcome,
}

type Body = Result<(Bytes, Option<PublishProperties>), TooLarge>;

impl Connection {
    pub(super) fn judge(&self, head: PublishHead) -> Result<Inbound, Violation> {
        let access = self.session.identity.access(&head.topic);
        let too_large = head.len > PACKET_BYTES;
        if too_large && access == Access::Route {
            return Err(Violation::TooLarge);
        }
        let skip = (too_large || access == Access::Forbidden).then_some(head.len);
        Ok(Inbound { head, access, skip, share: None })
    }

    /// Hands the publish on, or puts it back and says what it needs first.
    pub(super) fn read_publish(&mut self, mut inbound: Inbound) -> Result<Option<Need>, End> {
        if let Some(need) = self.reserve(&mut inbound).or_else(|| self.await_body(&mut inbound)) {
            self.inbound = Some(inbound);
            return Ok(Some(need));
        }
        let Inbound { head, access, skip, share } = inbound;
        let share = share.expect("the publish was given room");
        let body = match skip {
            Some(_) => Err(TooLarge(head.len)),
            None => Ok(self.read_body(head.len)?),
        };
        let outcome = match head.qos == 2 && self.is_repeat(&head, &body) {
            true => ready(Outcome::Accepted).boxed(),
            false => self.hand_on(&head, access, body),
        };
        self.pending_bytes += share.num_permits();
        // Tokio's budget could make a first poll yield, and so let a later publish overtake.
        let outcome = unconstrained(outcome);
        let finished = outcome.map(move |outcome| Finished { head, share, outcome });
        self.pending.push_back(finished.boxed());
        Ok(None)
    }

    fn reserve(&self, inbound: &mut Inbound) -> Option<Need> {
        if inbound.share.is_some() {
            return None;
        }
        let bytes = PUBLISH_OVERHEAD
            + if inbound.skip.is_some() { 0 } else { inbound.head.len }
            + if inbound.access == Access::Request { RESPONSE_BYTES } else { 0 };
        let answered = self.output.answered.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        if self.pending_bytes + answered + bytes > WINDOW_BYTES {
            return Some(Need::Progress);
        }
        let window = self.tenure.seat.account.window.clone();
        inbound.share = window.try_acquire_many_owned(bytes as u32).ok();
        inbound.share.is_none().then_some(Need::Window(bytes as u32))
    }

    fn await_body(&mut self, inbound: &mut Inbound) -> Option<Need> {
        let missing = match &mut inbound.skip {
            None => inbound.head.len.saturating_sub(self.input.len()),
            Some(skip) => {
                let arrived = self.input.len().min(*skip);
                self.input.advance(arrived);
                *skip -= arrived;
                *skip
            }
        };
        (missing > 0).then_some(Need::Input)
    }

    fn read_body(&mut self, len: usize) -> Result<(Bytes, Option<PublishProperties>), Violation> {
        match self.terms.version.read(self.input.split_to(len))? {
            Packet::Publish(_, Some(it)) if it.topic_alias.is_some() => Err(Violation::Alias),
            Packet::Publish(_, Some(it)) if !it.subscription_identifiers.is_empty() => {
                Err(Violation::Unexpected)
            }
            Packet::Publish(publish, properties) => Ok((publish.payload, properties)),
            _ => Err(Violation::Unexpected),
        }
    }

    /// Notes a QoS 2 publish, and says whether it has come before. The id alone cannot tell: a
    /// client that was killed before its PUBREL uses that id again, for its next message.
    fn is_repeat(&self, head: &PublishHead, body: &Body) -> bool {
        let payload = body.as_ref().ok().map(|(payload, _)| payload);
        let unreleased = &mut self.session.state.lock().unreleased;
        let hash = unreleased.hasher().hash_one((&head.topic, payload));
        unreleased.insert(head.id, hash) == Some(hash)
    }

    fn hand_on(
        &self,
        head: &PublishHead,
        access: Access,
        body: Body,
    ) -> BoxFuture<'static, Outcome> {
        let PublishHead { ref topic, qos, retain, .. } = *head;
        match (access, body) {
            (Access::Take | Access::Request, body) => {
                let payload = body.map(|(payload, _)| payload);
                let identity = Arc::clone(&self.session.identity);
                identity.take(Publish { topic: topic.clone(), retain, payload })
            }
            (Access::Route, Ok((payload, mut properties))) => {
                // Copies, so that a message which is kept does not keep the whole input buffer.
                let message = Message::new(topic.as_str(), Bytes::copy_from_slice(&payload));
                if let Some(data) = properties.as_mut().and_then(|it| it.correlation_data.as_mut())
                {
                    *data = Bytes::copy_from_slice(data);
                }
                let message = Message { qos, retain, from: Some(self.session.id), ..message };
                let message = message.with_properties(properties);
                ready(self.tenure.broker.0.dispatcher.deliver(message)).boxed()
            }
            _ => ready(Outcome::Forbidden).boxed(),
        }
    }

    /// Answers a publish. Fails if closing the connection is the only way to.
    pub(super) fn finish(&mut self, finished: Finished) -> Result<(), End> {
        let Finished { head, share, outcome } = finished;
        self.pending_bytes -= share.num_permits();
        match &mut self.output.answered {
            Some(answered) => answered.merge(share),
            none => *none = Some(share),
        }
        self.tenure.broker.note_outcome(self.session.identity.account(), &head.topic, &outcome);

        let version = self.terms.version;
        let refusal = match outcome {
            Outcome::Accepted => None,
            Outcome::Response(response) => {
                self.send(version.publish(&response, &Envelope::default()));
                None
            }
            Outcome::Rejected(_) if version == Version::V3 => None,
            Outcome::Rejected(reason) => Some((Refusal::Payload, reason)),
            Outcome::Failed(reason) => Some((Refusal::Other, reason)),
            Outcome::Forbidden => Some((Refusal::Right, "not allowed".to_owned())),
        };
        let Some((refusal, mut reason)) = refusal else {
            self.acknowledge(&head, None, None);
            return Ok(());
        };
        if head.qos == 2 {
            self.session.state.lock().unreleased.remove(&head.id);
        }
        if version == Version::V3 {
            return Err(End::Refused);
        }
        reason.truncate(reason.floor_char_boundary(REASON_BYTES));
        if !(self.terms.wants_reasons && self.acknowledge(&head, Some(refusal), Some(reason))) {
            self.acknowledge(&head, Some(refusal), None);
        }
        Ok(())
    }

    /// Sends the PUBACK or PUBREC, if it fits the client's packet size.
    fn acknowledge(
        &mut self,
        head: &PublishHead,
        refusal: Option<Refusal>,
        reason_string: Option<String>,
    ) -> bool {
        let (ack, rec) = match refusal {
            None => (PubAckReason::Success, PubRecReason::Success),
            Some(Refusal::Payload) => {
                (PubAckReason::PayloadFormatInvalid, PubRecReason::PayloadFormatInvalid)
            }
            Some(Refusal::Right) => (PubAckReason::NotAuthorized, PubRecReason::NotAuthorized),
            Some(Refusal::Other) => {
                (PubAckReason::UnspecifiedError, PubRecReason::UnspecifiedError)
            }
        };
        let (pkid, user_properties) = (head.id, Vec::new());
        match head.qos {
            0 => true,
            1 => self.send(Packet::PubAck(
                PubAck { pkid, reason: ack },
                refusal.map(|_| PubAckProperties { reason_string, user_properties }),
            )),
            _ => self.send(Packet::PubRec(
                PubRec { pkid, reason: rec },
                refusal.map(|_| PubRecProperties { reason_string, user_properties }),
            )),
        }
    }
}

/// What was wrong with a publish, as far as MQTT 5 can say.
#[derive(Clone, Copy)]
enum Refusal {
    Payload,
    Right,
    Other,
}
