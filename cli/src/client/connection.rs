//! One MQTT connection to `serve`, over its Unix socket.

use std::{collections::VecDeque, path::Path, time::Duration};

use mship_protocol::{Channel, Request, Response, Topic, WorkspaceId, limits, to_json};
use rumqttc::{
    AsyncClient, ConnectionError, Event, EventLoop, LastWill, MqttOptions, Packet, Publish, QoS,
    Transport,
};

/// A frozen waiter loses the lease after one and a half of these.
const KEEP_ALIVE: Duration = Duration::from_secs(4);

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
    client: AsyncClient,
    events: EventLoop,
    requests: String,
    /// The latest publish on each followed topic that came while we waited for a response.
    buffered: VecDeque<Publish>,
}

pub type Lost = Box<ConnectionError>;

impl Connection {
    pub async fn open(
        socket: &Path,
        workspace: Option<WorkspaceId>,
        connect_options: &ConnectOptions,
    ) -> Result<Connection, Lost> {
        let requests =
            Topic { workspace: workspace.clone(), channel: Channel::Request(CLIENT) }.to_string();
        let mut options = MqttOptions::new("", socket.to_string_lossy(), 0);
        options.set_transport(Transport::Unix).set_keep_alive(KEEP_ALIVE);
        options.set_max_packet_size(limits::PACKET_BYTES, limits::PACKET_BYTES);
        if let Some(will) = &connect_options.will {
            options.set_last_will(LastWill::new(&requests, to_json(will), QoS::AtMostOnce, false));
        }
        let (client, mut events) = AsyncClient::new(options, 4);
        events.poll().await?;
        for filter in
            workspace.iter().flat_map(|id| connect_options.follow.iter().map(|it| it.of(id)))
        {
            let queued = client.try_subscribe(filter, QoS::AtMostOnce);
            queued.map_err(|_| ConnectionError::RequestsDone)?;
        }
        Ok(Connection { client, events, requests, buffered: VecDeque::new() })
    }

    /// The response is the acknowledgement, so the request goes at QoS 0.
    pub async fn request(&mut self, request: &Request) -> Result<Response, Lost> {
        let payload = request.to_payload();
        let queued = self.client.try_publish(&self.requests, QoS::AtMostOnce, false, payload);
        queued.map_err(|_| ConnectionError::RequestsDone)?;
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
    /// latest is given. Cancel safe, except in the midst of writing a ping.
    pub async fn followed(&mut self) -> Result<Publish, Lost> {
        match self.buffered.pop_front() {
            Some(publish) => Ok(publish),
            None => self.next_publish().await,
        }
    }

    async fn next_publish(&mut self) -> Result<Publish, Lost> {
        loop {
            if let Event::Incoming(Packet::Publish(publish)) = self.events.poll().await? {
                return Ok(publish);
            }
        }
    }
}
