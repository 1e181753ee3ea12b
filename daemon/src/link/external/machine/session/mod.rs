//! One connection, from CONNECT to its end: the machine's inputs and outputs.
//!
//! [`lifecycle`] has the steps by which it comes up and closes.

mod lifecycle;

use std::{collections::BTreeSet, time::Duration};

use mship_bridge::{BridgeError, Now};
use mship_protocol::{
    Channel, Listener, State, Topic,
    limits::SMALL_CHUNK_BYTES,
    requests::link::{Cause, LinkError},
    seal::KeyId,
};
use rumqttc::{
    Connect, ConnectReturnCode, LastWill, Packet, Protocol, Publish, QoS, SubscribeReasonCode,
};

use self::lifecycle::Phase;
use super::{
    Action, Completion, Event, Incoming, Link, Saved, backlog::Location, inbox::Inbox,
    output::Output, replies::Replies, requests::Requests, size_limit::SAFE_BYTES,
};

/// The time between pings. A broker that has sent nothing for two of these is given up.
const KEEP_ALIVE: Duration = Duration::from_secs(20);

/// How long the broker may take to acknowledge any publish at all.
const PUBACK_TIMEOUT: Duration = Duration::from_mins(1);

/// During a burst, a probe follows this many publishes, to find out if the broker drops the excess.
const PROBE_EVERY: usize = 8;

/// A broker that keeps to the protocol cannot have more publishes in flight.
const PACKET_IDS: usize = u16::MAX as usize;

pub struct Session {
    phase: Phase,
    out: Output,
    inbox: Inbox,
    requests: Requests,
    replies: Replies,
    /// The latest values for the retained topics.
    state: Option<State>,
    listener: Option<Listener>,
    /// `listener` named another run of this host, which may be on a copy of its store.
    has_copy: bool,
    /// The inbox's checkpoint that the probe in flight confirms.
    checkpoint: Option<u64>,
    unprobed_publishes: usize,
    /// The revoked devices that need no notice: they have had one, or get one when they next ask.
    notified: BTreeSet<KeyId>,
    last_received: Duration,
    next_ping: Duration,
    end: Option<Result<(), LinkError>>,
}

impl Session {
    pub(super) fn new(link: Link, saved: Saved, now: Now) -> Session {
        let Link { config, claim, .. } = &link;
        let (id, offline) = (&config.workspace, claim.offline(now.wall));
        let connect = Connect {
            protocol: Protocol::V4,
            keep_alive: KEEP_ALIVE.as_secs() as u16,
            client_id: format!("mship-{}-{id}", config.host),
            clean_session: false,
            last_will: Some(LastWill::new(
                Channel::Listener.of(id),
                offline,
                QoS::AtLeastOnce,
                true,
            )),
            login: config.login.clone(),
        };
        let mut session = Session {
            phase: Phase::Connecting,
            inbox: Inbox::new(Channel::Inbox(None).of(id), saved.redelivery_ids),
            requests: Requests::new(now),
            replies: Replies::new(saved.last_sent),
            state: None,
            listener: None,
            has_copy: false,
            checkpoint: None,
            unprobed_publishes: 0,
            notified: config.keyring.revoked().iter().map(|reader| reader.key.id()).collect(),
            last_received: now.uptime,
            next_ping: now.uptime + KEEP_ALIVE,
            end: None,
            out: Output::new(link, now),
        };
        session.out.control.push_back(Packet::Connect(connect));
        session
    }

    pub fn into_link(self) -> Link {
        self.out.link
    }

    pub fn handle_packet(&mut self, incoming: Incoming, now: Now) {
        use ConnectReturnCode::{BadUserNamePassword, NotAuthorized, Success};
        self.out.now = now;
        self.last_received = now.uptime;
        match (incoming, &self.phase) {
            (Incoming::Packet(Packet::ConnAck(ack)), Phase::Connecting) => match ack.code {
                Success => self.look_for_rival(),
                BadUserNamePassword | NotAuthorized => {
                    self.fail(Cause::Credentials, "check --broker-user and its password");
                }
                code => {
                    self.fail(Cause::Unreachable, format!("it refused the connection: {code:?}"))
                }
            },
            (_, Phase::Connecting) => self.fail(Cause::Unreachable, "it broke the protocol"),
            (Incoming::Packet(Packet::PubAck(ack)), _) => self.handle_puback(ack.pkid),
            // What is not acknowledged now is delivered to the next connection.
            (_, Phase::Closing(_)) => {}
            (Incoming::Packet(Packet::SubAck(ack)), _) => {
                if ack.return_codes.contains(&SubscribeReasonCode::Failure) {
                    self.fail_as_denied("it refused a subscription");
                }
            }
            (Incoming::Packet(Packet::Publish(publish)), _) => self.handle_publish(&publish),
            (Incoming::Oversized(publish, bytes), _) => self.handle_oversized(&publish, bytes),
            (Incoming::Packet(_), _) => {}
        }
        if self.inbox.unacknowledged() > PACKET_IDS {
            self.fail(Cause::Unreachable, "it broke the protocol");
        }
    }

    fn handle_puback(&mut self, packet_id: u16) {
        let Output { queue, echoes, link, now, .. } = &mut self.out;
        for publish in queue.handle_puback(packet_id, now.uptime) {
            if let Some(echo) = publish.echo {
                echoes.handle_puback(echo, now.uptime);
            }
            if publish.bytes > SAFE_BYTES {
                link.size_limit.on_success();
            }
        }
    }

    fn channel<'a>(&self, topic: &'a str) -> Option<Channel<'a>> {
        let Topic { workspace, channel } = Topic::parse(topic)?;
        (workspace? == self.out.link.config.workspace).then_some(channel)
    }

    fn handle_publish(&mut self, publish: &Publish) {
        // A retained copy may be from an earlier connection, and proves nothing.
        if !publish.retain && self.out.echoes.handle_publish(&publish.topic, &publish.payload) {
            self.handle_echo(&publish.topic);
        }
        match self.channel(&publish.topic) {
            // An empty one is a clear, mostly the link's own.
            Some(Channel::Inbox(_)) if !publish.payload.is_empty() => {
                self.out.echoes.on_other_traffic();
                return self.inbox.handle_publish(publish, &mut self.out);
            }
            Some(Channel::Request(client)) => {
                if publish.payload.len() >= SMALL_CHUNK_BYTES {
                    self.out.echoes.on_other_traffic();
                }
                if self.requests.handle_publish(client, publish, &mut self.out) {
                    self.replies.refresh();
                }
            }
            Some(Channel::Listener) => self.handle_listener(publish),
            Some(Channel::Link) => self.handle_probe(publish),
            _ => {}
        }
        self.inbox.acknowledge(publish, None);
    }

    fn handle_oversized(&mut self, publish: &Publish, bytes: usize) {
        self.out.echoes.on_other_traffic();
        match self.channel(&publish.topic) {
            Some(Channel::Inbox(_)) => {
                return self.inbox.handle_oversized(publish, bytes, &mut self.out);
            }
            // Retained, it would be sent again at each connection. The link overwrites these two.
            Some(Channel::State | Channel::Listener) => {}
            _ if publish.retain => {
                self.inbox.clear(&Location { topic: publish.topic.clone(), chunks: 1 });
            }
            _ => {}
        }
        self.inbox.acknowledge(publish, None);
    }

    /// Events stay with the caller until there is room to send them.
    pub fn wants_event(&self) -> bool {
        self.phase.has_claimed() && self.out.has_room()
    }

    pub fn handle_event(&mut self, event: Event, now: Now) {
        self.out.now = now;
        match event {
            Event::Publish(channel, payload) => self.out.broadcast(channel, &payload),
            Event::State(state) => {
                self.state = Some(state);
                self.publish_state();
            }
            Event::Listener(listener) => {
                self.listener = Some(listener);
                self.publish_listener();
            }
            Event::Replies => self.replies.refresh(),
            Event::Revocation => {
                self.replies.refresh();
                for reader in self.out.link.config.keyring.revoked() {
                    if self.notified.insert(reader.key.id()) {
                        self.out.answer_revoked(&reader, None);
                    }
                }
            }
        }
    }

    pub fn handle_completion(&mut self, completion: Completion, now: Now) {
        self.out.now = now;
        let outcome = match completion {
            Completion::Commit(token, outcome) => self.inbox.handle_commit(token, outcome),
            Completion::Response(..) | Completion::Replies(_) if self.phase.is_closing() => Ok(()),
            Completion::Response(token, response) => {
                self.requests.handle_response(token, &response, &mut self.out);
                Ok(())
            }
            Completion::Replies(page) => {
                page.map(|it| self.replies.handle_page(*it, &mut self.out))
            }
            Completion::Aborted => Err(BridgeError::Stopped),
        };
        match outcome {
            // The workspace was removed, and `close` follows. Its mail stays at the broker.
            Ok(()) | Err(BridgeError::NoWorkspace(_)) => {}
            Err(error) => self.fail(Cause::Store, error.text()),
        }
    }

    /// The socket has closed or failed.
    pub fn handle_disconnect(&mut self, mut error: LinkError) {
        if let Some(bytes) = self.out.queue.oversized_in_flight() {
            self.out.link.size_limit.on_failure(bytes, self.out.now.uptime);
            error.detail += &format!(", while it was sent {bytes} bytes");
        } else if self.phase.is_coming_up() {
            error.detail +=
                ", just after the login, as some brokers do when access rules deny a topic";
        }
        self.finish(error);
    }

    pub fn handle_timeout(&mut self, now: Now) {
        self.out.now = now;
        let is_due = |deadline: Duration| deadline <= now.uptime;
        if is_due(self.last_received + 2 * KEEP_ALIVE) {
            return self.fail(Cause::Unreachable, "it has stopped answering");
        }
        if self.out.queue.stalled_since().is_some_and(|since| is_due(since + PUBACK_TIMEOUT)) {
            return self.fail(Cause::Unreachable, "it has stopped acknowledging");
        }
        if is_due(self.next_ping) {
            self.next_ping = now.uptime + KEEP_ALIVE;
            if !matches!(self.phase, Phase::Connecting) {
                self.out.control.push_back(Packet::PingReq);
            }
        }
        self.inbox.handle_timeout(now.uptime);
        self.requests.handle_timeout(now.uptime);
        self.resend_overdue();
        self.handle_phase_timeout();
    }

    fn resend_overdue(&mut self) {
        let now = self.out.now.uptime;
        let overdue = self.out.echoes.handle_timeout(now, self.inbox.unacknowledged() > 0);
        if !overdue.denied.is_empty() {
            let topics = overdue.denied.join(" and ");
            return self.fail_as_denied(&format!("what it published on {topics} never came back"));
        }
        if let Some(bytes) = overdue.too_large {
            self.out.link.size_limit.refuse(bytes, now);
            self.replies.restart(&mut self.out);
        }
        for publish in overdue.resend {
            if self.out.echoes.is_awaiting(|topic| topic == publish.topic) {
                self.out.send(publish);
            }
        }
        if overdue.has_drop && self.out.link.pacer.on_loss(now) {
            self.publish_discovery();
        }
    }

    pub fn poll_transmit(&mut self, now: Now) -> Option<Packet> {
        self.out.now = now;
        if self.end.is_some() {
            return None;
        }
        self.inbox.advance(self.phase.has_backlog_come(), &mut self.out);
        self.requests.advance(&mut self.out);
        self.advance_phase();
        if let Some(packet) = self.out.control.pop_front() {
            return Some(packet);
        }
        if now.uptime < self.out.link.pacer.next_send() {
            return None;
        }
        let publish = self.out.queue.pop(now.uptime)?;
        self.unprobed_publishes += 1;
        let is_burst = self.out.link.pacer.on_publish(now.uptime);
        if is_burst && self.unprobed_publishes >= PROBE_EVERY && self.phase.is_serving() {
            self.probe(None);
        }
        Some(Packet::Publish(publish))
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.out.actions.pop_front()
    }

    /// Returns an error unless the session ended because it was told to.
    pub fn poll_end(&mut self) -> Option<Result<(), LinkError>> {
        self.end.take()
    }

    /// The uptime at which to call `handle_timeout`.
    pub fn poll_timeout(&self) -> Duration {
        let Output { queue, echoes, link, .. } = &self.out;
        let deadlines = [
            Some(self.last_received + 2 * KEEP_ALIVE),
            queue.stalled_since().map(|since| since + PUBACK_TIMEOUT),
            queue.ready().map(|_| link.pacer.next_send()),
            echoes.deadline(),
            self.inbox.deadline(),
            self.requests.deadline(),
            self.phase.deadline(),
        ];
        deadlines.into_iter().flatten().fold(self.next_ping, Duration::min)
    }

    fn fail(&mut self, cause: Cause, detail: impl Into<String>) {
        self.finish(self.out.error(cause, detail));
    }

    fn fail_as_denied(&mut self, sign: &str) {
        let all = format!("{}{}/#", Topic::ROOT, self.out.link.config.workspace);
        self.fail(Cause::Denied, format!("{sign}; let its user read and write {all}"));
    }
}
