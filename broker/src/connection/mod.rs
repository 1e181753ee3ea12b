//! One client's connection, from its CONNACK to its end.
//!
//! Each turn of the loop handles the packets that have arrived (`publish`, `control`), moves the
//! session's queued messages to the output buffer, and then waits for the next event.

pub mod buffers;
mod close;
mod control;
mod publish;

use std::{
    collections::BTreeMap, mem, pin::pin, sync::Arc, sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use bytes::BytesMut;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use rumqttd::protocol::{Disconnect, DisconnectProperties, Packet, PubRel, PubRelReason};
use tokio::{
    io::AsyncWriteExt,
    sync::OwnedSemaphorePermit,
    task::consume_budget,
    time::{Instant, sleep_until, timeout},
};
use tracing::{debug, warn};

use self::{
    buffers::Output,
    close::CloseReason,
    publish::{Finished, Inbound},
};
use crate::{
    Access, Message, Stream,
    budget::Reservation,
    codec::{self, Header, PublishOptions, Version},
    limits::{ANSWER_BYTES, OUTPUT_FREE_BYTES, PACKET_BYTES, STALL_TIME},
    owner::SessionOwner,
    session::{Gap, Session, Stage},
};

/// No more messages are taken from the queue while this much of them is being written.
const CHUNK_BYTES: usize = 64 * 1024;

/// How long a closing connection may take to write its last packets.
const DISCONNECT_TIME: Duration = Duration::from_secs(1);

/// What was agreed in the handshake.
pub struct Negotiated {
    pub version: Version,
    /// How long the client may send nothing.
    pub idle_timeout: Option<Duration>,
    pub inflight: u16,
    /// The largest packet that the client accepts.
    pub packet_bytes: usize,
    pub wants_reasons: bool,
    pub _connection_permit: OwnedSemaphorePermit,
}

/// How long a client has once its keep-alive time is found to have passed. The broker may have been
/// frozen together with the client, which then needs a moment to speak.
const KEEP_ALIVE_GRACE: Duration = Duration::from_millis(500);

/// What must happen before the next packet can be handled.
#[derive(Clone, Copy, PartialEq)]
enum WaitFor {
    Input,
    /// Earlier publishes have to finish, or the output to drain.
    Progress,
    /// This many bytes of the account's window have to be free.
    Window(u32),
}

/// What sending from the session's queue has stopped at.
enum NextDelivery {
    /// The queue is empty, or waits for the socket or for acknowledgements.
    Later,
    /// The next message needs this many bytes of the account's budget.
    NeedsBudget(usize),
    /// These messages have to be fetched.
    Missed(Gap),
}

pub struct Connection {
    owner: SessionOwner,
    session: Arc<Session>,
    negotiated: Negotiated,
    input: BytesMut,
    output: Output,
    /// Covers the messages in `output`.
    output_reservation: Reservation,
    /// The publish that is being read.
    inbound: Option<Inbound>,
    /// Dispatched publishes that have no outcome yet. They are first polled in the order pushed.
    pending: FuturesUnordered<BoxFuture<'static, Finished>>,
    /// Publishes whose acknowledgement waits for that of an earlier one, by their numbers.
    finished: BTreeMap<u64, Finished>,
    /// The number of the next publish to be dispatched.
    next_dispatched: u64,
    /// The number of the next publish to be acknowledged.
    next_acknowledged: u64,
    /// The part of the window that `pending` and `finished` use.
    pending_bytes: usize,
    /// The session has changed since it was last saved.
    unsaved: bool,
}

impl Connection {
    pub fn new(
        owner: SessionOwner,
        negotiated: Negotiated,
        mut input: BytesMut,
        connack: Packet,
    ) -> Connection {
        let mut bytes = BytesMut::new();
        negotiated.version.write(connack, &mut bytes);
        buffers::compact(&mut input);
        let output_budget = owner.client.account.output_budget.clone();
        Connection {
            session: owner.session.clone(),
            owner,
            negotiated,
            input,
            output: Output::new(bytes),
            output_reservation: Reservation::new(output_budget, OUTPUT_FREE_BYTES),
            inbound: None,
            pending: FuturesUnordered::new(),
            finished: BTreeMap::new(),
            next_dispatched: 0,
            next_acknowledged: 0,
            pending_bytes: 0,
            unsaved: false,
        }
    }

    pub async fn run(mut self, mut stream: impl Stream) {
        let Err(reason) = self.serve(&mut stream).await;
        self.session.state.lock().disconnect();
        let account = self.session.identity.account();
        match reason {
            CloseReason::Protocol(_)
            | CloseReason::TooSlow
            | CloseReason::NoMemory
            | CloseReason::FetchMissed(_) => {
                warn!("closing a connection of '{account}': {reason}");
            }
            _ => debug!("closing a connection of '{account}': {reason}"),
        }
        if matches!(reason, CloseReason::TooSlow) {
            self.owner.broker.0.counters.slow_subscribers.fetch_add(1, Relaxed);
        }
        self.save_changes().await;
        // After the timeout, the client goes without its last acknowledgements.
        let _ = timeout(DISCONNECT_TIME, self.disconnect(&mut stream, reason)).await;
        drop(stream);
        while let Some(finished) = self.pending.next().await {
            let _ = self.on_outcome(finished);
        }
        // These came after a refusal.
        for finished in mem::take(&mut self.finished).into_values() {
            let _ = self.finish(finished);
        }
        self.owner.leave().await;
    }

    async fn serve(
        &mut self,
        stream: &mut impl Stream,
    ) -> Result<std::convert::Infallible, CloseReason> {
        let (mut reader, mut writer) = tokio::io::split(stream);
        let mut evicted = pin!(self.owner.client.evicted.clone().cancelled_owned());
        let window = self.owner.client.account.window.clone();
        let mut timer = pin!(sleep_until(Instant::now()));
        let mut last_read = Instant::now();
        let mut grace_end = None;
        loop {
            if self.owner.client.evicted.is_cancelled() {
                return Err(self.eviction_reason());
            }
            if !self.output.is_pending() {
                self.output.last_write = Instant::now();
            }
            let wait_for = self.read_packets().await?;
            let needed_budget = self.fill_output().await?;
            if wait_for != WaitFor::Input {
                // The keep-alive timer does not run while the connection is not being read.
                last_read = Instant::now();
            }

            let keep_alive = self
                .negotiated
                .idle_timeout
                .map(|idle_timeout| last_read + idle_timeout)
                .max(grace_end);
            let stalled = self.output.is_pending().then(|| self.output.last_write + STALL_TIME);
            let deadline = keep_alive.into_iter().chain(stalled).min();
            if let Some(deadline) = deadline {
                timer.as_mut().reset(deadline);
            }
            let wanted = if let WaitFor::Window(bytes) = wait_for { bytes } else { 0 };
            tokio::select! {
                biased;
                () = &mut evicted => {}
                Some(finished) = self.pending.next() => {
                    self.on_outcome(finished)?;
                    while let Some(Some(finished)) = self.pending.next().now_or_never() {
                        self.on_outcome(finished)?;
                    }
                }
                () = self.output.drain(&mut writer), if self.output.is_pending() => {}
                read = buffers::read(&mut reader, &mut self.input), if wait_for == WaitFor::Input => match read {
                    Ok(0) | Err(_) => return Err(CloseReason::ClientClosed),
                    Ok(_) => last_read = Instant::now(),
                },
                Ok(permit) = window.clone().acquire_many_owned(wanted), if wanted > 0 => {
                    let inbound = self.inbound.as_mut().expect("only a publish needs the window");
                    inbound.permit = Some(permit);
                }
                () = self.output_reservation.grow(needed_budget.unwrap_or(0)), if needed_budget.is_some() => {}
                () = self.session.changed.notified() => {}
                () = &mut timer, if deadline.is_some() => {
                    if deadline == keep_alive {
                        if grace_end == keep_alive {
                            return Err(CloseReason::KeepAliveTimeout);
                        }
                        grace_end = Some(Instant::now() + KEEP_ALIVE_GRACE);
                    } else if self.output.last_write + STALL_TIME <= Instant::now() {
                        return Err(CloseReason::TooSlow);
                    }
                }
            }
        }
    }

    fn eviction_reason(&self) -> CloseReason {
        if self.owner.broker.0.stopping.is_cancelled() {
            CloseReason::Stopping
        } else if self.owner.client.account.closed.is_cancelled() {
            CloseReason::Revoked
        } else {
            CloseReason::TakenOver
        }
    }

    /// Handles buffered packets until one has to wait. Returns what it waits for.
    async fn read_packets(&mut self) -> Result<WaitFor, CloseReason> {
        let buffered = self.input.len();
        let wait_for = loop {
            if self.output.bytes.len() > 2 * PACKET_BYTES || self.output.answer_bytes > ANSWER_BYTES
            {
                break WaitFor::Progress;
            }
            if let Some(inbound) = self.inbound.take() {
                if inbound.access == Access::Route {
                    // Routing is synchronous, so a long burst must let other tasks run.
                    consume_budget().await;
                }
                match self.read_publish(inbound)? {
                    Some(wait_for) => break wait_for,
                    None => continue,
                }
            }
            match codec::peek(&self.input)? {
                Some(Header::Publish(header)) => {
                    self.inbound = Some(self.authorize_publish(header)?)
                }
                Some(Header::Control { len }) if len <= self.input.len() => {
                    let packet = self.negotiated.version.read(self.input.split_to(len))?;
                    self.handle_control(packet).await?;
                }
                _ => break WaitFor::Input,
            }
        };
        if self.input.len() < buffered {
            buffers::compact(&mut self.input);
        }
        // The account's window covers a publish.
        let uncovered = if self.inbound.is_some() { 0 } else { self.input.len() };
        if !self.owner.reserve_state(uncovered) {
            return Err(CloseReason::NoMemory);
        }
        self.save_changes().await;
        Ok(wait_for)
    }

    /// Call this before publishes are taken and output is written. A SUBACK then means that the
    /// subscription is on disk, and no message is stored before its token.
    async fn save_changes(&mut self) {
        if mem::take(&mut self.unsaved) {
            self.owner.save(None).await;
        }
    }

    /// Moves a chunk of the session's queued and missed messages to the output. If the next one
    /// waits for the account's budget, returns how much it needs.
    async fn fill_output(&mut self) -> Result<Option<usize>, CloseReason> {
        loop {
            let next = self.send_queued()?;
            self.output_reservation.shrink(self.output.delivery_bytes);
            let gap = match next {
                NextDelivery::Missed(gap) => gap,
                NextDelivery::NeedsBudget(bytes) => return Ok(Some(bytes)),
                NextDelivery::Later => return Ok(None),
            };
            let missed = self.session.identity.missed(&gap.topic, gap.after, gap.through).await;
            self.session.state.lock().fill(gap, missed.map_err(CloseReason::FetchMissed)?);
        }
    }

    /// Sends from the session's queue.
    fn send_queued(&mut self) -> Result<NextDelivery, CloseReason> {
        let session = self.session.clone();
        let mut state = session.state.lock();
        if state.overflowed {
            return Err(CloseReason::TooSlow);
        }
        while !self.output.broken && self.output.delivery_bytes < CHUNK_BYTES {
            let Some(size) = state.next_size(self.negotiated.inflight) else {
                return Ok(state.gap().map_or(NextDelivery::Later, NextDelivery::Missed));
            };
            if !self.output_reservation.try_grow(self.output.delivery_bytes + size) {
                // Waiting with part of the budget in hand could deadlock, so that is written first.
                let is_first = self.output.delivery_bytes == 0;
                return Ok(if is_first {
                    NextDelivery::NeedsBudget(size)
                } else {
                    NextDelivery::Later
                });
            }
            let before = self.output.bytes.len();
            state.send_next(|delivery| match delivery.stage {
                Stage::Release => self.send(release(delivery.options.id)),
                _ => self.send_message(&delivery.message, &delivery.options),
            });
            self.output.delivery_bytes += self.output.bytes.len() - before;
        }
        Ok(NextDelivery::Later)
    }

    /// Like [`Connection::send`]. MQTT cannot tell the client of a skipped message, so this logs it.
    fn send_message(&mut self, message: &Message, options: &PublishOptions) -> bool {
        let sent = self.send(self.negotiated.version.publish(message, options));
        if !sent {
            warn!(
                "skipped a message of {} bytes on {}: a client of '{}' takes packets of {} at most",
                message.payload.len(),
                message.topic,
                self.session.identity.account(),
                self.negotiated.packet_bytes,
            );
        }
        sent
    }

    /// Adds a packet to the output. Returns false, adding nothing, if it is too large for the
    /// client.
    fn send(&mut self, packet: Packet) -> bool {
        let start = self.output.bytes.len();
        self.negotiated.version.write(packet, &mut self.output.bytes);
        let fits = self.output.bytes.len() - start <= self.negotiated.packet_bytes;
        if !fits {
            self.output.bytes.truncate(start);
        }
        fits
    }

    async fn disconnect(&mut self, stream: &mut impl Stream, reason: CloseReason) {
        // After a refusal, a later acknowledgement would seem to cover the refused publish.
        let mut refused = matches!(reason, CloseReason::Refused);
        while !refused && let Some(finished) = self.pending.next().await {
            refused = self.on_outcome(finished).is_err();
        }
        if let Some(reason_code) = reason.code().and_then(|code| self.negotiated.version.v5(code)) {
            // The codec writes a DISCONNECT wrongly unless it has a property.
            let properties = DisconnectProperties {
                reason_string: Some(reason.to_string()),
                session_expiry_interval: None,
                user_properties: Vec::new(),
                server_reference: None,
            };
            self.send(Packet::Disconnect(Disconnect { reason_code }, Some(properties)));
        }
        self.output.drain(stream).await;
        // The client may be gone already.
        let _ = stream.shutdown().await;
    }
}

fn release(pkid: u16) -> Packet {
    Packet::PubRel(PubRel { pkid, reason: PubRelReason::Success }, None)
}
