//! One MQTT connection to `serve`, over its Unix socket.
//!
//! It uses rumqttc's codec alone, since that crate's event loop makes every hook slower to start.

use std::{collections::VecDeque, io, path::Path, time::Duration};

use futures_util::{SinkExt, StreamExt};
use itertools::Itertools;
use mship_protocol::{Channel, Request, Response, Topic, WorkspaceId, limits};
use rumqttc::{Codec, Connect, ConnectReturnCode, LastWill, Packet, Publish, QoS, Subscribe};
use tokio::{
    net::UnixStream,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::codec::Framed;

/// A frozen waiter loses the lease after one and a half of these.
const KEEP_ALIVE_SECONDS: u16 = 4;
/// The time between pings, and the longest that `serve` may take to accept or answer a packet.
const KEEP_ALIVE: Duration = Duration::from_secs(KEEP_ALIVE_SECONDS as u64);

/// Responses come back on the asking connection alone, so every command can use one name.
const CLIENT: &str = "cli";

/// What a connection that outlives one request is opened with.
#[derive(Clone, Default)]
pub struct ConnectOptions {
    /// The channels of the workspace to follow.
    pub follow: Vec<Channel<'static>>,
    /// The request that the broker makes for us if we die.
    pub will: Option<Request>,
}

pub struct Connection {
    packets: Framed<UnixStream, Codec>,
    next_ping: Instant,
    awaits_ping_response: bool,
    requests: String,
    /// The latest publish on each followed topic that came while we waited for a response.
    buffered: VecDeque<Publish>,
}

/// Why there is no connection.
pub type Lost = io::Error;

impl Connection {
    pub async fn open(
        socket: &Path,
        workspace: Option<WorkspaceId>,
        connect_options: &ConnectOptions,
    ) -> Result<Connection, Lost> {
        let requests =
            Topic { workspace: workspace.clone(), channel: Channel::Request(CLIENT) }.to_string();
        let will = |it: &Request| LastWill::new(&requests, it.to_payload(), QoS::AtMostOnce, false);
        let connect = Connect {
            keep_alive: KEEP_ALIVE_SECONDS,
            last_will: connect_options.will.as_ref().map(will),
            ..Connect::new("")
        };
        let size = limits::PACKET_BYTES;
        let codec = Codec { max_incoming_size: size, max_outgoing_size: size };
        let mut connection = Connection {
            packets: Framed::new(UnixStream::connect(socket).await?, codec),
            next_ping: Instant::now() + KEEP_ALIVE,
            awaits_ping_response: false,
            requests,
            buffered: VecDeque::new(),
        };

        // No request goes before the CONNACK: a frozen `serve` would apply it after we had given up.
        connection.send(Packet::Connect(connect)).await?;
        match timeout(KEEP_ALIVE, connection.receive()).await?? {
            Packet::ConnAck(ack) if ack.code == ConnectReturnCode::Success => {}
            _ => return Err(io::ErrorKind::ConnectionRefused.into()),
        }
        for (id, channel) in workspace.iter().cartesian_product(&connect_options.follow) {
            let subscribe =
                Subscribe { pkid: 1, ..Subscribe::new(channel.of(id), QoS::AtMostOnce) };
            connection.send(Packet::Subscribe(subscribe)).await?;
        }
        Ok(connection)
    }

    /// The response is the acknowledgement, so the request goes at QoS 0.
    pub async fn request(&mut self, request: &Request) -> Result<Response, Lost> {
        let publish = Publish::new(&self.requests, QoS::AtMostOnce, request.to_payload());
        self.send(Packet::Publish(publish)).await?;
        loop {
            let publish = self.next_publish().await?;
            let topic = Topic::parse(&publish.topic);
            if !topic.is_some_and(|topic| matches!(topic.channel, Channel::Response(_))) {
                self.buffered.retain(|older| older.topic != publish.topic);
                self.buffered.push_back(publish);
            } else if let Ok(response) = Response::from_payload(&publish.payload)
                && response.id.as_ref().is_none_or(|id| *id == request.id)
            {
                return Ok(response);
            }
        }
    }

    /// The next publish on a followed topic. Of those that came during requests, only each topic's
    /// latest is given. Cancel safe.
    pub async fn followed(&mut self) -> Result<Publish, Lost> {
        match self.buffered.pop_front() {
            Some(publish) => Ok(publish),
            None => self.next_publish().await,
        }
    }

    async fn next_publish(&mut self) -> Result<Publish, Lost> {
        loop {
            match timeout_at(self.next_ping, self.receive()).await {
                Ok(Ok(Packet::Publish(publish))) => return Ok(publish),
                Ok(Ok(Packet::PingResp)) => self.awaits_ping_response = false,
                Ok(other) => _ = other?,
                Err(elapsed) if self.awaits_ping_response => return Err(elapsed.into()),
                Err(_) => {
                    self.next_ping = Instant::now() + KEEP_ALIVE;
                    self.awaits_ping_response = true;
                    self.send(Packet::PingReq).await?;
                }
            }
        }
    }

    async fn send(&mut self, packet: Packet) -> Result<(), Lost> {
        timeout(KEEP_ALIVE, self.packets.send(packet)).await?.map_err(io::Error::other)
    }

    async fn receive(&mut self) -> Result<Packet, Lost> {
        self.packets.next().await.ok_or(io::ErrorKind::UnexpectedEof)?.map_err(io::Error::other)
    }
}
