//! A message on its way to subscribers.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use rumqttd::protocol::PublishProperties;
use tokio::time::{Duration, Instant};

use crate::session::SessionId;

/// Roughly what a message occupies beyond its topic and payload.
const OVERHEAD: usize = 192;

/// A message on its way to subscribers.
pub struct Message {
    pub(crate) topic: Arc<str>,
    pub(crate) payload: LazyLock<Bytes, Box<dyn FnOnce() -> Bytes + Send>>,
    pub(crate) qos: u8,
    pub(crate) retain: bool,
    pub(crate) mark: Option<u64>,
    pub(crate) tag: Option<u64>,
    /// The publisher's session. None for the application's messages.
    pub(crate) from: Option<SessionId>,
    /// An MQTT 5 publisher's properties, and the time of the publish.
    pub(crate) properties: Option<Box<(PublishProperties, Instant)>>,
}

impl Message {
    /// A message at QoS 1.
    pub fn new(topic: impl Into<Arc<str>>, payload: impl Into<Bytes>) -> Message {
        let payload = payload.into();
        Message::lazy(topic, move || payload)
    }

    /// A message whose payload is built only if it is delivered or retained.
    pub fn lazy<P: Into<Bytes>>(
        topic: impl Into<Arc<str>>,
        payload: impl FnOnce() -> P + Send + 'static,
    ) -> Message {
        Message {
            topic: topic.into(),
            payload: LazyLock::new(Box::new(|| payload().into())),
            qos: 1,
            retain: false,
            mark: None,
            tag: None,
            from: None,
            properties: None,
        }
    }

    /// Replaces the topic's retained message, or clears it if the payload is empty.
    pub fn retained(self) -> Message {
        Message { retain: true, ..self }
    }

    /// Sends it at QoS 0, so that it is not kept for a session that is offline.
    pub fn at_most_once(self) -> Message {
        Message { qos: 0, ..self }
    }

    /// Gives the message a mark: a number that increases within its topic, by which the application
    /// can produce the message again. A persistent session then gets it however long it is offline:
    /// see [`crate::Identity::missed`].
    pub fn marked(self, mark: u64) -> Message {
        Message { mark: Some(mark), ..self }
    }

    /// Gives the message a tag, by which [`crate::Broker::discard`] can take it back.
    pub fn tagged(self, tag: Option<u64>) -> Message {
        Message { tag, ..self }
    }

    pub(crate) fn with_properties(self, properties: Option<PublishProperties>) -> Message {
        Message { properties: properties.map(|it| Box::new((it, Instant::now()))), ..self }
    }

    /// The size that counts towards memory limits.
    pub(crate) fn size(&self) -> usize {
        let properties = self.properties.as_deref().map_or(0, |(it, _)| properties_size(it));
        OVERHEAD + self.topic.len() + self.payload.len() + properties
    }

    /// What is left of the publisher's expiry interval, if it set one.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        let (properties, published) = self.properties.as_deref()?;
        let interval = Duration::from_secs(properties.message_expiry_interval?.into());
        Some(interval.saturating_sub(published.elapsed()))
    }

    pub(crate) fn expired(&self) -> bool {
        self.time_left().is_some_and(|left| left.is_zero())
    }
}

/// The memory that `properties` point to.
pub fn properties_size(properties: &PublishProperties) -> usize {
    let texts = properties.user_properties.iter().flat_map(|(key, value)| [key, value]);
    let texts = texts.chain(&properties.content_type).chain(&properties.response_topic);
    texts.map(|text| size_of::<String>() + text.len()).sum::<usize>()
        + properties.correlation_data.as_ref().map_or(0, Bytes::len)
}
