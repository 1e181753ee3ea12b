//! A client's PUBLISH: authorize it, reserve memory, read its body, dispatch it, acknowledge it.

use std::{
    future::ready,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use bytes::{Buf, Bytes};
use futures_util::{FutureExt, future::BoxFuture};
use rumqttd::protocol::{
    Packet, PubAck, PubAckProperties, PubAckReason, PubRec, PubRecProperties, PubRecReason,
    PublishProperties,
};
use tokio::{sync::OwnedSemaphorePermit, task::unconstrained};

use super::{CloseReason, Connection, WaitFor};
use crate::{
    Access, Message, Outcome, Publish, TooLarge,
    auth::Unreleased,
    codec::{ProtocolError, PublishHeader, PublishOptions, Version},
    limits::{PACKET_BYTES, PUBLISH_OVERHEAD, RESPONSE_BYTES, WINDOW_BYTES},
};

/// The longest reason string in an acknowledgement.
const REASON_BYTES: usize = 1024;

/// A publish whose header has arrived.
pub struct Inbound {
    header: PublishHeader,
    pub access: Access,
    /// If the publish is being skipped instead of buffered, how many bytes are left.
    skip: Option<usize>,
    /// Its part of the account's window.
    pub permit: Option<OwnedSemaphorePermit>,
}

/// A publish that has an outcome and is not yet acknowledged.
pub struct Finished {
    /// Its place among the connection's publishes.
    number: u64,
    header: PublishHeader,
    permit: OwnedSemaphorePermit,
    outcome: Outcome,
}

type Body = Result<(Bytes, Option<PublishProperties>), TooLarge>;

impl Connection {
    pub(super) fn authorize_publish(
        &self,
        header: PublishHeader,
    ) -> Result<Inbound, ProtocolError> {
        let access = self.session.identity.access(&header.topic);
        let too_large = header.len > PACKET_BYTES;
        if too_large && access == Access::Route {
            return Err(ProtocolError::TooLarge);
        }
        let skip = (too_large || access == Access::Forbidden).then_some(header.len);
        Ok(Inbound { header, access, skip, permit: None })
    }

    /// Dispatches the publish, or stores it in `self.inbound` and returns what it waits for.
    pub(super) fn read_publish(
        &mut self,
        mut inbound: Inbound,
    ) -> Result<Option<WaitFor>, CloseReason> {
        if let Some(wait_for) = self.reserve(&mut inbound).or_else(|| self.await_body(&mut inbound))
        {
            self.inbound = Some(inbound);
            return Ok(Some(wait_for));
        }
        let Inbound { header, access, skip, permit } = inbound;
        let permit = permit.expect("the publish was given room");
        let body = match skip {
            Some(_) => Err(TooLarge(header.len)),
            None => Ok(self.read_body(header.len)?),
        };
        let (is_duplicate, token) = match header.qos {
            2 => self.note_unreleased(&header, access, &body),
            _ => (false, None),
        };
        // One with a token may have been saved just before a crash, and never taken.
        let outcome = match is_duplicate && token.is_none() {
            true => ready(Outcome::Accepted).boxed(),
            false => self.dispatch_publish(&header, access, body, token),
        };
        self.pending_bytes += permit.num_permits();
        // Tokio's budget could make a first poll yield, and so let a later publish overtake.
        let outcome = unconstrained(outcome);
        let number = self.next_dispatched;
        self.next_dispatched += 1;
        let finished = outcome.map(move |outcome| Finished { number, header, permit, outcome });
        self.pending.push(finished.boxed());
        Ok(None)
    }

    fn reserve(&self, inbound: &mut Inbound) -> Option<WaitFor> {
        if inbound.permit.is_some() {
            return None;
        }
        let bytes = PUBLISH_OVERHEAD
            + if inbound.skip.is_some() { 0 } else { inbound.header.len }
            + if inbound.access == Access::Request { RESPONSE_BYTES } else { 0 };
        let permits = self.output.permits.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        if self.pending_bytes + permits + bytes > WINDOW_BYTES {
            return Some(WaitFor::Progress);
        }
        let window = self.owner.client.account.window.clone();
        inbound.permit = window.try_acquire_many_owned(bytes as u32).ok();
        inbound.permit.is_none().then_some(WaitFor::Window(bytes as u32))
    }

    fn await_body(&mut self, inbound: &mut Inbound) -> Option<WaitFor> {
        let missing = match &mut inbound.skip {
            None => inbound.header.len.saturating_sub(self.input.len()),
            Some(skip) => {
                let arrived = self.input.len().min(*skip);
                self.input.advance(arrived);
                *skip -= arrived;
                *skip
            }
        };
        (missing > 0).then_some(WaitFor::Input)
    }

    fn read_body(
        &mut self,
        len: usize,
    ) -> Result<(Bytes, Option<PublishProperties>), ProtocolError> {
        match self.negotiated.version.read(self.input.split_to(len))? {
            Packet::Publish(_, Some(it)) if it.topic_alias.is_some() => Err(ProtocolError::Alias),
            Packet::Publish(_, Some(it)) if !it.subscription_identifiers.is_empty() => {
                Err(ProtocolError::Unexpected)
            }
            Packet::Publish(publish, properties) => Ok((publish.payload, properties)),
            _ => Err(ProtocolError::Unexpected),
        }
    }

    /// Records a QoS 2 publish, and returns whether it is a duplicate, and its token. The id alone
    /// cannot tell: a client that was killed before its PUBREL reuses that id for its next message.
    fn note_unreleased(
        &mut self,
        header: &PublishHeader,
        access: Access,
        body: &Body,
    ) -> (bool, Option<u64>) {
        let payload = body.as_ref().ok().map(|(payload, _)| payload);
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((&header.topic, payload));
        let mut state = self.session.state.lock();
        let is_same = |it: &&Unreleased| it.hash == hash && (it.is_certain || header.dup);
        if let Some(known) = state.awaiting_pubrel.get(&header.id).filter(is_same) {
            return (true, known.token);
        }
        let token = (state.persistent && access == Access::Take).then(|| fastrand::u64(..));
        let replaced =
            state.awaiting_pubrel.insert(header.id, Unreleased { hash, token, is_certain: true });
        // The session is saved before the publish is taken.
        self.unsaved |= token.or(replaced.and_then(|it| it.token)).is_some();
        (false, token)
    }

    /// The session is saved before the PUBCOMP is written, so a later publish never gets this token.
    pub(super) fn release_packet_id(&mut self, id: u16) {
        let released = self.session.state.lock().awaiting_pubrel.remove(&id);
        self.unsaved |= released.is_some_and(|it| it.token.is_some());
    }

    fn dispatch_publish(
        &self,
        header: &PublishHeader,
        access: Access,
        body: Body,
        token: Option<u64>,
    ) -> BoxFuture<'static, Outcome> {
        let PublishHeader { ref topic, qos, retain, .. } = *header;
        match (access, body) {
            (Access::Take | Access::Request, body) => {
                let payload = body.map(|(payload, _)| payload);
                let identity = Arc::clone(&self.session.identity);
                identity.take(Publish { topic: topic.clone(), retain, payload, token })
            }
            (Access::Route, Ok((payload, mut properties))) => {
                // Copied, so that a queued message does not keep the whole input buffer alive.
                let message = Message::new(topic.as_str(), Bytes::copy_from_slice(&payload));
                if let Some(data) = properties.as_mut().and_then(|it| it.correlation_data.as_mut())
                {
                    *data = Bytes::copy_from_slice(data);
                }
                let message = Message { qos, retain, from: Some(self.session.id), ..message };
                let message = message.with_properties(properties);
                ready(self.owner.broker.0.dispatcher.deliver(message)).boxed()
            }
            _ => ready(Outcome::Forbidden).boxed(),
        }
    }

    /// Sends a request's response at once, so that a slow request delays no other. MQTT wants the
    /// acknowledgements in order, so only those that are now due are sent.
    pub(super) fn on_outcome(&mut self, mut finished: Finished) -> Result<(), CloseReason> {
        if let Outcome::Response(response) = &finished.outcome {
            self.send_message(response, &PublishOptions::default());
            finished.outcome = Outcome::Accepted;
            let spare = finished.permit.num_permits() - PUBLISH_OVERHEAD;
            if let Some(permit) = finished.permit.split(spare) {
                self.release_after_output(permit);
            }
        }
        self.finished.insert(finished.number, finished);
        while let Some(due) = self.finished.remove(&self.next_acknowledged) {
            self.next_acknowledged += 1;
            self.finish(due)?;
        }
        Ok(())
    }

    /// Frees this part of the window once the output has been written.
    fn release_after_output(&mut self, permit: OwnedSemaphorePermit) {
        self.pending_bytes -= permit.num_permits();
        match &mut self.output.permits {
            Some(permits) => permits.merge(permit),
            none => *none = Some(permit),
        }
    }

    /// Acknowledges or refuses a publish. Returns an error if refusing means closing the
    /// connection.
    pub(super) fn finish(&mut self, finished: Finished) -> Result<(), CloseReason> {
        let Finished { header, permit, outcome, .. } = finished;
        self.release_after_output(permit);
        self.owner.broker.count_publish(self.session.identity.account(), &header.topic, &outcome);

        let version = self.negotiated.version;
        let error = match outcome {
            Outcome::Accepted | Outcome::Response(_) => None,
            Outcome::Rejected(_) if version == Version::V3 => None,
            Outcome::Rejected(reason) => Some((ErrorCode::Payload, reason)),
            Outcome::Failed(reason) => Some((ErrorCode::Other, reason)),
            Outcome::Forbidden => Some((ErrorCode::NotAuthorized, "not allowed".to_owned())),
        };
        let Some((error, mut reason)) = error else {
            self.acknowledge(&header, None, None);
            return Ok(());
        };
        if version == Version::V3 {
            // The client will repeat the publish. That must be dispatched, and keep its token.
            let awaiting_pubrel = &mut self.session.state.lock().awaiting_pubrel;
            if header.qos == 2
                && awaiting_pubrel.get(&header.id).is_some_and(|it| it.token.is_none())
            {
                awaiting_pubrel.remove(&header.id);
            }
            return Err(CloseReason::Refused);
        }
        if header.qos == 2 {
            self.release_packet_id(header.id);
        }
        reason.truncate(reason.floor_char_boundary(REASON_BYTES));
        if !(self.negotiated.wants_reasons && self.acknowledge(&header, Some(error), Some(reason)))
        {
            self.acknowledge(&header, Some(error), None);
        }
        Ok(())
    }

    /// Sends the PUBACK or PUBREC. Returns false if it is too large for the client.
    fn acknowledge(
        &mut self,
        header: &PublishHeader,
        error: Option<ErrorCode>,
        reason_string: Option<String>,
    ) -> bool {
        let (ack, rec) = match error {
            None => (PubAckReason::Success, PubRecReason::Success),
            Some(ErrorCode::Payload) => {
                (PubAckReason::PayloadFormatInvalid, PubRecReason::PayloadFormatInvalid)
            }
            Some(ErrorCode::NotAuthorized) => {
                (PubAckReason::NotAuthorized, PubRecReason::NotAuthorized)
            }
            Some(ErrorCode::Other) => {
                (PubAckReason::UnspecifiedError, PubRecReason::UnspecifiedError)
            }
        };
        let (pkid, user_properties) = (header.id, Vec::new());
        match header.qos {
            0 => true,
            1 => self.send(Packet::PubAck(
                PubAck { pkid, reason: ack },
                error.map(|_| PubAckProperties { reason_string, user_properties }),
            )),
            _ => self.send(Packet::PubRec(
                PubRec { pkid, reason: rec },
                error.map(|_| PubRecProperties { reason_string, user_properties }),
            )),
        }
    }
}

/// Why a publish is refused, as an MQTT 5 reason code.
#[derive(Clone, Copy)]
enum ErrorCode {
    Payload,
    NotAuthorized,
    Other,
}
