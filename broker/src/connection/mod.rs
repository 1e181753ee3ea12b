//! One client's connection, from its CONNACK to its end.
//!
//! Each turn of the loop takes in the packets that have arrived (`publish`, `control`), moves what
//! waits in the session to the output, and then waits for the next thing that can happen.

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
    time::{Instant, sleep_until, timeout},
};
use tracing::{debug, warn};

use self::publish::{Finished, Inbound};
use crate::{
    Stream,
    limits::{PACKET_BYTES, STALL_TIME, WRITE_BYTES},
    session::{Gap, Session, Stage},
    tenure::Tenure,
    wire::{self, Head, Version, Violation},
};

/// How much is read or gathered for a write at once, when there is that much.
const CHUNK_BYTES: usize = 64 * 1024;

/// The size of a quiet connection's input buffer.
pub const IDLE_BYTES: usize = 1024;

/// How long a connection that is ending may take over its last packets.
const FAREWELL_TIME: Duration = Duration::from_secs(1);

/// What was agreed in the handshake.
pub struct Terms {
    pub version: Version,
    /// How long the client may send nothing.
    pub silence: Option<Duration>,
    pub inflight: u16,
    /// The largest packet that the client takes.
    pub packet_bytes: usize,
    pub wants_reasons: bool,
    pub _slot: OwnedSemaphorePermit,
}

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
enum End {
    #[error("the client left")]
    Left,
    #[error(transparent)]
    Violation(#[from] Violation),
    #[error("nothing came within the keep-alive time")]
    Silent,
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
    Host(String),
}

impl End {
    fn code(&self) -> Option<Code> {
        Some(match self {
            End::Left => return None,
            End::Violation(Violation::Malformed(_)) => Code::MalformedPacket,
            End::Violation(Violation::Unexpected) => Code::ProtocolError,
            End::Violation(Violation::Topic) => Code::TopicNameInvalid,
            End::Violation(Violation::Alias) => Code::TopicAliasInvalid,
            End::Violation(Violation::TooLarge) => Code::PacketTooLarge,
            End::Silent => Code::KeepAliveTimeout,
            End::TooSlow => Code::QuotaExceeded,
            End::TakenOver => Code::SessionTakenOver,
            End::Revoked => Code::NotAuthorized,
            End::Stopping => Code::ServerShuttingDown,
            End::Refused | End::Host(_) => Code::UnspecifiedError,
        })
    }
}

/// What keeps the next packet from being taken in.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Input,
    /// Earlier publishes have to finish, or the output to drain.
    Progress,
    /// This many bytes of the credential's window.
    Window(u32),
}

/// The bytes that wait for the socket.
struct Output {
    bytes: BytesMut,
    needs_flush: bool,
    /// The socket takes no more. What the client sent before it left is still read.
    broken: bool,
    /// When the socket last took bytes, or had none to take.
    moved: Instant,
    /// The window's share of the publishes whose answers are in `bytes`.
    answered: Option<OwnedSemaphorePermit>,
}

impl Output {
    fn is_pending(&self) -> bool {
        self.needs_flush || !self.bytes.is_empty() || self.answered.is_some()
    }

    /// Writes everything out. Cancel safe.
    async fn drain(&mut self, writer: &mut (impl AsyncWrite + Unpin)) {
        self.broken = self.broken || self.write(writer).await.is_err();
        (self.bytes, self.needs_flush, self.answered) = (BytesMut::new(), false, None);
    }

    async fn write(&mut self, writer: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        while !self.bytes.is_empty() {
            if writer.write_buf(&mut (&mut self.bytes).take(WRITE_BYTES)).await? == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            (self.needs_flush, self.moved) = (true, Instant::now());
        }
        writer.flush().await
    }
}

pub struct Connection {
    tenure: Tenure,
    session: Arc<Session>,
    terms: Terms,
    input: BytesMut,
    output: Output,
    /// The publish that is being read.
    inbound: Option<Inbound>,
    /// Publishes that have been handed on, in the order in which they are acknowledged.
    pending: FuturesOrdered<BoxFuture<'static, Finished>>,
    /// What `pending` counts in the window.
    pending_bytes: usize,
    /// The session has changed since the host was given a copy.
    unsaved: bool,
}

impl Connection {
    pub fn new(tenure: Tenure, terms: Terms, input: BytesMut, connack: Packet) -> Connection {
        let mut bytes = BytesMut::new();
        terms.version.write(connack, &mut bytes);
        let moved = Instant::now();
        Connection {
            session: tenure.session.clone(),
            tenure,
            terms,
            input,
            output: Output { bytes, needs_flush: false, broken: false, moved, answered: None },
            inbound: None,
            pending: FuturesOrdered::new(),
            pending_bytes: 0,
            unsaved: false,
        }
    }

    pub async fn run(mut self, mut stream: impl Stream) {
        let Err(end) = self.exchange_packets(&mut stream).await;
        self.session.state.lock().disconnect();
        let account = self.session.identity.account();
        match end {
            End::Violation(_) | End::TooSlow | End::Host(_) => {
                warn!("closing a connection of '{account}': {end}");
            }
            _ => debug!("closing a connection of '{account}': {end}"),
        }
        if matches!(end, End::TooSlow) {
            self.tenure.broker.0.counters.slow_subscribers.fetch_add(1, Relaxed);
        }
        // Past this time the client has to do without its last answers.
        let _ = timeout(FAREWELL_TIME, self.say_farewell(&mut stream, end)).await;
        drop(stream);
        while let Some(finished) = self.pending.next().await {
            let _ = self.finish(finished);
        }
        self.tenure.leave().await;
    }

    async fn exchange_packets(
        &mut self,
        stream: &mut impl Stream,
    ) -> Result<std::convert::Infallible, End> {
        let (mut reader, mut writer) = tokio::io::split(stream);
        let mut evicted = pin!(self.tenure.seat.evicted.clone().cancelled_owned());
        let window = self.tenure.seat.account.window.clone();
        let mut timer = pin!(sleep_until(Instant::now()));
        let (mut heard, mut busy) = (Instant::now(), false);
        loop {
            if self.tenure.seat.evicted.is_cancelled() {
                return Err(self.why_evicted());
            }
            if !self.output.is_pending() {
                self.output.moved = Instant::now();
            }
            let need = self.take_in().await?;
            self.fill_output().await?;
            if need == Need::Input {
                self.make_room(busy);
            } else {
                // A client that is not being read cannot be blamed for silence.
                heard = Instant::now();
            }

            let silent = self.terms.silence.map(|silence| heard + silence);
            let stalled = self.output.is_pending().then(|| self.output.moved + STALL_TIME);
            let deadline = silent.into_iter().chain(stalled).min();
            if let Some(deadline) = deadline {
                timer.as_mut().reset(deadline);
            }
            let wanted = if let Need::Window(bytes) = need { bytes } else { 0 };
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
                read = reader.read_buf(&mut self.input), if need == Need::Input => match read {
                    Ok(0) | Err(_) => return Err(End::Left),
                    Ok(bytes) => (heard, busy) = (Instant::now(), bytes >= IDLE_BYTES / 2),
                },
                Ok(share) = window.clone().acquire_many_owned(wanted), if wanted > 0 => {
                    self.inbound.as_mut().expect("only a publish needs the window").share = Some(share);
                }
                () = self.session.changed.notified() => {}
                () = &mut timer, if deadline.is_some() => {
                    if deadline == silent {
                        return Err(End::Silent);
                    } else if self.output.moved + STALL_TIME <= Instant::now() {
                        return Err(End::TooSlow);
                    }
                }
            }
        }
    }

    fn why_evicted(&self) -> End {
        if self.tenure.broker.0.stopping.is_cancelled() {
            End::Stopping
        } else if self.tenure.seat.account.closed.is_cancelled() {
            End::Revoked
        } else {
            End::TakenOver
        }
    }

    /// Gives a busy connection large reads, and takes a quiet one's large buffer away.
    fn make_room(&mut self, busy: bool) {
        if !busy && self.input.is_empty() && self.input.capacity() > IDLE_BYTES {
            self.input = BytesMut::new();
        }
        if self.input.capacity() - self.input.len() < IDLE_BYTES / 2 {
            self.input.reserve(if busy { CHUNK_BYTES } else { IDLE_BYTES });
        }
    }

    /// Acts on every packet that can be acted on now.
    async fn take_in(&mut self) -> Result<Need, End> {
        let need = loop {
            if self.output.bytes.len() > 2 * PACKET_BYTES {
                break Need::Progress;
            }
            if let Some(inbound) = self.inbound.take() {
                match self.read_publish(inbound)? {
                    Some(need) => break need,
                    None => continue,
                }
            }
            match wire::peek(&self.input)? {
                Some(Head::Publish(head)) => self.inbound = Some(self.judge(head)?),
                Some(Head::Control { len }) if len <= self.input.len() => {
                    let packet = self.terms.version.read(self.input.split_to(len))?;
                    self.control(packet).await?;
                }
                _ => break Need::Input,
            }
        };
        // Before the output is written, so that a SUBACK means that the subscription is on disk.
        if std::mem::take(&mut self.unsaved) {
            self.tenure.save(None).await;
        }
        Ok(need)
    }

    /// Moves a chunk of what the session is owed to the output.
    async fn fill_output(&mut self) -> Result<(), End> {
        while let Some(gap) = self.send_queued()? {
            let missed = self.session.identity.missed(&gap.topic, gap.after, gap.through).await;
            self.session.state.lock().fill(gap, missed.map_err(End::Host)?);
        }
        Ok(())
    }

    /// Sends from the session's queue. If that runs out, gives what the host has to add to it.
    fn send_queued(&mut self) -> Result<Option<Gap>, End> {
        let (session, version) = (self.session.clone(), self.terms.version);
        let mut state = session.state.lock();
        if state.overflowed {
            return Err(End::TooSlow);
        }
        while !self.output.broken && self.output.bytes.len() < CHUNK_BYTES {
            let sent = state.send_next(self.terms.inflight, |delivery| match delivery.stage {
                Stage::Release => self.send(release(delivery.envelope.id)),
                _ => self.send(version.publish(&delivery.message, &delivery.envelope)),
            });
            if !sent {
                return Ok(state.gap());
            }
        }
        Ok(None)
    }

    /// Adds a packet to the output, unless it is larger than the client takes.
    fn send(&mut self, packet: Packet) -> bool {
        let start = self.output.bytes.len();
        self.terms.version.write(packet, &mut self.output.bytes);
        let fits = self.output.bytes.len() - start <= self.terms.packet_bytes;
        if !fits {
            self.output.bytes.truncate(start);
        }
        fits
    }

    async fn say_farewell(&mut self, stream: &mut impl Stream, end: End) {
        // After a refusal, a later acknowledgement would seem to cover the refused publish.
        let mut refused = matches!(end, End::Refused);
        while !refused && let Some(finished) = self.pending.next().await {
            refused = self.finish(finished).is_err();
        }
        if let Some(reason_code) = end.code().and_then(|code| self.terms.version.v5(code)) {
            // The codec writes a DISCONNECT wrongly unless it has a property.
            let properties = DisconnectProperties {
                reason_string: Some(end.to_string()),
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
