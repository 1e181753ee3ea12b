//! Runs one workspace's [`machine`](super::machine): connects, moves packets and events, does its
//! actions at the bridge, and keeps its time.

use std::{future::ready, io, sync::Arc};

use bytes::BytesMut;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use mship_bridge::{Bridge, BridgeError, Now};
use mship_broker::Stream;
use mship_protocol::{
    WorkspaceId,
    requests::link::{Cause, LinkError},
};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::Notify,
    task::JoinError,
    time::sleep,
};
use tokio_util::{codec::FramedRead, sync::CancellationToken};

use super::{
    Shared,
    codec::Codec,
    event_queue::EventQueue,
    machine::{Action, Closing, Completion, Config, Link, ReplyPage, Saved, Session, link_error},
};
use crate::{dial::diagnose, link::replies_after, link_status::Report};

/// The machine limits what is unacknowledged, so only a broker that does not read gets this far.
const UNWRITTEN_BYTES: usize = 8 << 20;

/// Input goes before timeouts, but a flood of it must not keep them away for good.
const TURNS_PER_TIMEOUT: u64 = 1024;

pub struct Driver {
    shared: Arc<Shared>,
    workspace: WorkspaceId,
    events: Mutex<EventQueue>,
    has_events: Notify,
    pub status: Report,
    /// The workspace is served no longer.
    pub removed: CancellationToken,
}

type Completions = FuturesUnordered<BoxFuture<'static, Completion>>;

impl Driver {
    pub fn new(shared: Arc<Shared>, workspace: WorkspaceId) -> Driver {
        Driver {
            status: Report::new(workspace.clone()),
            events: Mutex::default(),
            has_events: Notify::new(),
            removed: CancellationToken::new(),
            shared,
            workspace,
        }
    }

    pub fn update_events(&self, update: impl FnOnce(&mut EventQueue)) {
        update(&mut self.events.lock());
        self.has_events.notify_one();
    }

    pub async fn run(&self) {
        let Shared { options, host, .. } = &*self.shared;
        let config = Config {
            workspace: self.workspace.clone(),
            host: host.clone(),
            login: options.dialer.login(),
            keyring: self.bridge().keyring().clone(),
            plain: options.plain,
            discovery: options.discovery,
        };
        let mut link = Link::new(config, Now::read(), fastrand::u64(..));
        loop {
            let opened = tokio::select! {
                opened = self.open() => opened,
                _ = self.closing() => return,
            };
            let outcome = match opened {
                Ok((socket, saved)) => {
                    self.events.lock().set_connected(true);
                    let mut session = link.connect(saved, Now::read());
                    let outcome = self.drive(&mut session, socket).await;
                    self.events.lock().set_connected(false);
                    link = session.into_link();
                    outcome
                }
                Err(error) => Err(error),
            };
            let Err(error) = outcome else { return };
            let (error, pause) = link.handle_failure(error, Now::read());
            self.status.down(error);
            tokio::select! {
                () = sleep(pause) => {}
                _ = self.closing() => return,
            }
        }
    }

    async fn open(&self) -> Result<(Box<dyn Stream>, Saved), LinkError> {
        let id = self.workspace.clone();
        let saved = self.bridge().run(move |core| {
            Ok(Saved { last_sent: core.last_sent(&id)?, redelivery_ids: core.redelivery_ids(&id)? })
        });
        let saved = saved.await.map_err(|it| link_error(Cause::Store, it.text(), Now::read()))?;
        let socket = self.shared.options.dialer.dial().await.map_err(|error| diagnose(&error))?;
        Ok((socket, saved))
    }

    /// Returns why the connection ended, unless it was told to.
    async fn drive(&self, session: &mut Session, socket: impl Stream) -> Result<(), LinkError> {
        let (reader, mut writer) = tokio::io::split(socket);
        let mut packets = FramedRead::new(reader, Codec::default());
        let (mut unwritten, mut is_flushed) = (BytesMut::new(), true);
        let mut completions = Completions::new();
        let (mut is_closing, mut turns) = (false, 0_u64);
        loop {
            turns += 1;
            if turns.is_multiple_of(TURNS_PER_TIMEOUT) {
                session.handle_timeout(Now::read());
            }
            loop {
                while session.wants_event()
                    && let Some(event) = self.events.lock().pop()
                {
                    session.handle_event(event, Now::read());
                }
                let Some(packet) = session.poll_transmit(Now::read()) else { break };
                if let Err(error) = packet.write(&mut unwritten, usize::MAX) {
                    return Err(diagnose(&io::Error::other(error)));
                }
                is_flushed = false;
            }
            if unwritten.len() > UNWRITTEN_BYTES {
                return Err(diagnose(&io::Error::other("it sends far more than it reads")));
            }
            while let Some(action) = session.poll_action() {
                self.perform(action, &mut completions).await;
            }
            if let Some(outcome) = session.poll_end() {
                return outcome;
            }

            let timeout = session.poll_timeout().saturating_sub(Now::read().uptime);
            tokio::select! {
                biased;
                closing = self.closing(), if !is_closing => {
                    is_closing = true;
                    session.close(closing, Now::read());
                }
                written = write_some(&mut writer, &mut unwritten), if !is_flushed => match written {
                    Ok(is_done) => is_flushed = is_done,
                    // What the broker sent last, such as a TLS alert, tells more than a broken pipe.
                    Err(_) => (unwritten, is_flushed) = (BytesMut::new(), true),
                },
                Some(done) = completions.next() => session.handle_completion(done, Now::read()),
                packet = packets.next() => match packet {
                    Some(Ok(packet)) => session.handle_packet(packet, Now::read()),
                    Some(Err(error)) => session.handle_disconnect(diagnose(&error)),
                    None => session.handle_disconnect(
                        link_error(Cause::Unreachable, "it closed the connection", Now::read()),
                    ),
                },
                () = self.has_events.notified() => {}
                // Last, so that what has come is read before anything counts as overdue.
                () = sleep(timeout) => session.handle_timeout(Now::read()),
            }
        }
    }

    /// Waits only for room in the bridge's queue, which keeps the actions in order.
    async fn perform(&self, action: Action, completions: &mut Completions) {
        let (bridge, id) = (self.bridge(), self.workspace.clone());
        match action {
            Action::Submit { token, sender, submission } => {
                let receipt = bridge.submit(id, sender, *submission).await;
                completions.push(receipt.map(move |it| Completion::Commit(token, it)).boxed());
            }
            Action::Request { token, sender, payload } => {
                let dispatcher = self.shared.dispatcher.clone();
                let mut response = async move {
                    let response = dispatcher.request(Some(id), sender, payload).await;
                    Completion::Response(token, response.to_payload().into())
                }
                .boxed();
                // The first poll queues it, so that what was published after it cannot overtake it.
                completions.push(match (&mut response).now_or_never() {
                    Some(done) => ready(done).boxed(),
                    None => spawn(response),
                });
            }
            Action::ReadReplies { after } => {
                let bridge = bridge.clone();
                let page = async move {
                    // Read first, so that a reply written in between is in the page.
                    let latest = bridge.read(id.clone(), |it| Ok(it.latest_reply()?)).await?;
                    let replies = replies_after(&bridge, &id, after).await?;
                    Ok::<_, BridgeError>(Box::new(ReplyPage { replies, latest }))
                };
                completions.push(spawn(page.map(Completion::Replies)));
            }
            Action::SaveLastSent(seq) => bridge.spawn(move |it| it.save_last_sent(&id, seq)).await,
            Action::SaveRedeliveryIds(ids) => {
                bridge.spawn(move |core| core.save_redelivery_ids(&id, &ids)).await;
            }
            Action::SavePreferences(key, preferences) => {
                // If this fails, the device's next request repeats it.
                bridge.spawn(move |core| drop(core.save_preferences(key, preferences))).await;
            }
            Action::Up => self.status.up(),
            Action::Warn(error) => self.status.remark(error),
        }
    }

    /// Waits until the workspace is removed or `serve` stops. Cancel safe.
    async fn closing(&self) -> Closing {
        tokio::select! {
            biased;
            () = self.removed.cancelled() => Closing::Removed,
            () = self.shared.stop.cancelled() => Closing::Stopped,
        }
    }

    fn bridge(&self) -> &Bridge {
        &self.shared.dispatcher.bridge
    }
}

/// Runs `work` as a task, so that it goes on while the driver waits for room in the bridge's queue.
fn spawn(
    work: impl Future<Output = Completion> + Send + 'static,
) -> BoxFuture<'static, Completion> {
    let result = |joined: Result<_, JoinError>| joined.unwrap_or(Completion::Aborted);
    tokio::spawn(work).map(result).boxed()
}

/// Writes a part of `buffer`, or flushes once it is empty. Returns whether it flushed. Cancel safe.
async fn write_some(
    writer: &mut (impl AsyncWrite + Unpin),
    buffer: &mut BytesMut,
) -> io::Result<bool> {
    if buffer.is_empty() {
        return writer.flush().await.map(|()| true);
    }
    match writer.write_buf(buffer).await? {
        0 => Err(io::ErrorKind::WriteZero.into()),
        _ => Ok(false),
    }
}
