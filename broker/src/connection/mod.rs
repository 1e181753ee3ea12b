//! One client's connection, from its CONNACK to its end.
//!
//! Each turn of the loop handles the packets that have arrived (`publish`, `control`), moves the
//! session's queued messages to the output buffer, and then waits for the next event.

mod control;
mod publish;

use std::{io, pin::pin, sync::Arc, sync::atomic::Ordering::Relaxed, time::Duration};

use bytes::{Buf, BytesMut};
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesOrdered};
use rumqttd::protocol::{
    Disconnect, DisconnectProperties, DisconnectReasonCode as Code, Packet, PubRel, PubRelReason,
};
use tokio::{
    io::{AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::OwnedSemaphorePermit,
    task::consume_budget,
    time::{Instant, sleep_until, timeout},
};
use tracing::{debug, warn};

use self::publish::{Finished, Inbound};
use crate::{
    Access, Stream,
    codec::{self, Header, ProtocolError, Version},
    limits::{PACKET_BYTES, STALL_TIME, WRITE_BYTES},
    owner::SessionOwner,
    session::{Gap, Session, Stage},
};

/// The size of reads and writes on a busy connection.
const CHUNK_BYTES: usize = 64 * 1024;

/// The size of a quiet connection's input buffer.
pub const IDLE_BYTES: usize = 1024;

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

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
enum CloseReason {
    #[error("the client left")]
    ClientClosed,
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
    #[error("nothing came within the keep-alive time")]
    KeepAliveTimeout,
    #[error("it reads too slowly")]
    TooSlow,
    #[error("another connection has its client id")]
    TakenOver,
    #[error("its credential was revoked")]
    Revoked,
    #[error("the broker is stopping")]
    Stopping,
    #[error("a publish was refused")]
    Refused,
    #[error("cannot read what it missed: {0}")]
    FetchMissed(String),
}

impl CloseReason {
    fn code(&self) -> Option<Code> {
        Some(match self {
            CloseReason::ClientClosed => return None,
            CloseReason::Protocol(ProtocolError::Malformed(_)) => Code::MalformedPacket,
            CloseReason::Protocol(ProtocolError::Unexpected) => Code::ProtocolError,
            CloseReason::Protocol(ProtocolError::Topic) => Code::TopicNameInvalid,
            CloseReason::Protocol(ProtocolError::Alias) => Code::TopicAliasInvalid,
            CloseReason::Protocol(ProtocolError::TooLarge) => Code::PacketTooLarge,
            CloseReason::KeepAliveTimeout => Code::KeepAliveTimeout,
            CloseReason::TooSlow => Code::QuotaExceeded,
            CloseReason::TakenOver => Code::SessionTakenOver,
            CloseReason::Revoked => Code::NotAuthorized,
            CloseReason::Stopping => Code::ServerShuttingDown,
            CloseReason::Refused | CloseReason::FetchMissed(_) => Code::UnspecifiedError,
        })
    }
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

/// The bytes that wait for the socket.
struct Output {
    bytes: BytesMut,
    needs_flush: bool,
    /// A write failed. What the client sent before that is still read.
    broken: bool,
    /// When a write last made progress, or there was nothing to write.
    last_write: Instant,
    /// The window's permits for the publishes whose acknowledgements are in `bytes`.
    permits: Option<OwnedSemaphorePermit>,
}

impl Output {
    fn is_pending(&self) -> bool {
        self.needs_flush || !self.bytes.is_empty() || self.permits.is_some()
    }

    /// Writes everything out. Cancel safe.
    async fn drain(&mut self, writer: &mut (impl AsyncWrite + Unpin)) {
        self.broken = self.broken || self.write(writer).await.is_err();
        self.bytes = BytesMut::new();
        self.needs_flush = false;
        self.permits = None;
    }

    async fn write(&mut self, writer: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        while !self.bytes.is_empty() {
            if writer.write_buf(&mut (&mut self.bytes).take(WRITE_BYTES)).await? == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.needs_flush = true;
            self.last_write = Instant::now();
        }
        writer.flush().await
    }
}

pub struct Connection {
    owner: SessionOwner,
    session: Arc<Session>,
    negotiated: Negotiated,
    input: BytesMut,
    output: Output,
    /// The publish that is being read.
    inbound: Option<Inbound>,
    /// Dispatched publishes, in the order in which they must be acknowledged.
    pending: FuturesOrdered<BoxFuture<'static, Finished>>,
    /// The part of the window that `pending` uses.
    pending_bytes: usize,
    /// The session has changed since it was last saved.
    unsaved: bool,
}

impl Connection {
    pub fn new(
        owner: SessionOwner,
        negotiated: Negotiated,
        input: BytesMut,
        connack: Packet,
    ) -> Connection {
        let mut bytes = BytesMut::new();
        negotiated.version.write(connack, &mut bytes);
        let last_write = Instant::now();
        Connection {
            session: owner.session.clone(),
            owner,
            negotiated,
            input,
            output: Output { bytes, needs_flush: false, broken: false, last_write, permits: None },
            inbound: None,
            pending: FuturesOrdered::new(),
            pending_bytes: 0,
            unsaved: false,
        }
    }

    pub async fn run(mut self, mut stream: impl Stream) {
        let Err(reason) = self.serve(&mut stream).await;
        self.session.state.lock().disconnect();
        let account = self.session.identity.account();
        match reason {
            CloseReason::Protocol(_) | CloseReason::TooSlow | CloseReason::FetchMissed(_) => {
                warn!("closing a connection of '{account}': {reason}");
            }
            _ => debug!("closing a connection of '{account}': {reason}"),
        }
        if matches!(reason, CloseReason::TooSlow) {
            self.owner.broker.0.counters.slow_subscribers.fetch_add(1, Relaxed);
        }
        // After the timeout, the client goes without its last acknowledgements.
        let _ = timeout(DISCONNECT_TIME, self.disconnect(&mut stream, reason)).await;
        drop(stream);
        while let Some(finished) = self.pending.next().await {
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
        let mut busy = false;
        loop {
            if self.owner.client.evicted.is_cancelled() {
                return Err(self.eviction_reason());
            }
            if !self.output.is_pending() {
                self.output.last_write = Instant::now();
            }
            let wait_for = self.read_packets().await?;
            self.fill_output().await?;
            if wait_for == WaitFor::Input {
                self.resize_input(busy);
            } else {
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
                    self.finish(finished)?;
                    while let Some(Some(finished)) = self.pending.next().now_or_never() {
                        self.finish(finished)?;
                    }
                }
                () = self.output.drain(&mut writer), if self.output.is_pending() => {}
                read = reader.read_buf(&mut self.input), if wait_for == WaitFor::Input => match read {
                    Ok(0) | Err(_) => return Err(CloseReason::ClientClosed),
                    Ok(bytes) => {
                        last_read = Instant::now();
                        busy = bytes >= IDLE_BYTES / 2;
                    }
                },
                Ok(permit) = window.clone().acquire_many_owned(wanted), if wanted > 0 => {
                    let inbound = self.inbound.as_mut().expect("only a publish needs the window");
                    inbound.permit = Some(permit);
                }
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

    /// Grows a busy connection's input buffer, and shrinks an idle one's.
    fn resize_input(&mut self, busy: bool) {
        if !busy && self.input.is_empty() && self.input.capacity() > IDLE_BYTES {
            self.input = BytesMut::new();
        }
        if self.input.capacity() - self.input.len() < IDLE_BYTES / 2 {
            self.input.reserve(if busy { CHUNK_BYTES } else { IDLE_BYTES });
        }
    }

    /// Handles buffered packets until one has to wait. Returns what it waits for.
    async fn read_packets(&mut self) -> Result<WaitFor, CloseReason> {
        let wait_for = loop {
            if self.output.bytes.len() > 2 * PACKET_BYTES {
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
        // Before the output is written, so that a SUBACK means that the subscription is on disk.
        if std::mem::take(&mut self.unsaved) {
            self.owner.save(None).await;
        }
        Ok(wait_for)
    }

    /// Moves a chunk of the session's queued and missed messages to the output.
    async fn fill_output(&mut self) -> Result<(), CloseReason> {
        while let Some(gap) = self.send_queued()? {
            let missed = self.session.identity.missed(&gap.topic, gap.after, gap.through).await;
            self.session.state.lock().fill(gap, missed.map_err(CloseReason::FetchMissed)?);
        }
        Ok(())
    }

    /// Sends from the session's queue. If that runs out, returns any missed messages to fetch.
    fn send_queued(&mut self) -> Result<Option<Gap>, CloseReason> {
        let (session, version) = (self.session.clone(), self.negotiated.version);
        let mut state = session.state.lock();
        if state.overflowed {
            return Err(CloseReason::TooSlow);
        }
        while !self.output.broken && self.output.bytes.len() < CHUNK_BYTES {
            let sent = state.send_next(self.negotiated.inflight, |delivery| match delivery.stage {
                Stage::Release => self.send(release(delivery.options.id)),
                _ => self.send(version.publish(&delivery.message, &delivery.options)),
            });
            if !sent {
                return Ok(state.gap());
            }
        }
        Ok(None)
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
            refused = self.finish(finished).is_err();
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
