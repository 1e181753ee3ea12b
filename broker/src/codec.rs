//! Encodes and decodes packets with rumqttd's codecs, and rejects the input that they mishandle.

use bytes::{BufMut, BytesMut};
use rumqttd::protocol::{
    self, Packet, Protocol, PublishProperties,
    v4::{self, V4},
    v5::V5,
};

use crate::{Message, conformance, limits::CONTROL_BYTES, topic};

pub const CONNECT: u8 = 0x10;
const DISCONNECT: u8 = 0xe0;

/// The first bytes of CONNECT, PUBACK, PUBREC, PUBREL, PUBCOMP, SUBSCRIBE, UNSUBSCRIBE, PINGREQ and
/// DISCONNECT. The codecs panic on some of the types that only a server sends.
const CLIENT_PACKETS: [u8; 9] = [CONNECT, 0x40, 0x50, 0x62, 0x70, 0x82, 0xa2, 0xc0, DISCONNECT];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// MQTT 3.1.1.
    V3,
    V5,
}

/// How a client broke the protocol.
#[derive(Debug, thiserror::Error)]
pub enum ProtocolError {
    #[error("malformed packet: {0}")]
    Malformed(#[from] protocol::Error),
    /// Malformed in a way that the codecs do not notice.
    #[error("malformed packet: {0}")]
    Invalid(&'static str),
    /// Well formed, with content that MQTT forbids.
    #[error("protocol error: {0}")]
    Forbidden(&'static str),
    #[error("unexpected packet")]
    Unexpected,
    #[error("invalid topic")]
    Topic,
    #[error("topic aliases are not supported")]
    Alias,
    #[error("the packet is too large")]
    TooLarge,
}

/// The start of a packet. `len` is the length of the whole packet.
#[derive(Debug, PartialEq)]
pub enum Header {
    Publish(PublishHeader),
    Control { len: usize },
}

#[derive(Debug, PartialEq)]
pub struct PublishHeader {
    pub len: usize,
    pub topic: String,
    pub qos: u8,
    /// 0 at QoS 0.
    pub id: u16,
    pub retain: bool,
    pub dup: bool,
}

/// Parses the next packet's header without consuming it, so that the packet can be refused before
/// its body is buffered. Returns None until the header is complete.
pub fn peek(input: &[u8]) -> Result<Option<Header>, ProtocolError> {
    let Some((&first, rest)) = input.split_first() else { return Ok(None) };
    let (width, remaining) = match v4::length(rest.iter()) {
        Err(protocol::Error::InsufficientBytes(_)) => return Ok(None),
        length => length?,
    };
    let len = 1 + width + remaining;
    if first >> 4 != 3 {
        return match (CLIENT_PACKETS.contains(&first), len <= CONTROL_BYTES) {
            (false, _) => Err(ProtocolError::Unexpected),
            (true, false) => Err(ProtocolError::TooLarge),
            (true, true) => Ok(Some(Header::Control { len })),
        };
    }

    let qos = first >> 1 & 3;
    let body = &input[1 + width..len.min(input.len())];
    let fields = body.split_first_chunk().and_then(|(topic_len, rest)| {
        let (topic, rest) = rest.split_at_checked(u16::from_be_bytes(*topic_len).into())?;
        Some((topic, if qos == 0 { 0 } else { u16::from_be_bytes(*rest.first_chunk()?) }))
    });
    match fields {
        _ if qos == 3 => Err(protocol::Error::InvalidQoS(qos).into()),
        None if input.len() < len => Ok(None),
        None => Err(protocol::Error::MalformedPacket.into()),
        Some((_, 0)) if qos > 0 => Err(protocol::Error::PacketIdZero.into()),
        Some((topic, id)) => {
            let topic = read_topic(topic)?.to_owned();
            let (retain, dup) = (first & 1 != 0, first & 8 != 0);
            Ok(Some(Header::Publish(PublishHeader { len, topic, qos, id, retain, dup })))
        }
    }
}

pub fn read_topic(bytes: &[u8]) -> Result<&str, ProtocolError> {
    str::from_utf8(bytes).ok().filter(|topic| topic::is_topic(topic)).ok_or(ProtocolError::Topic)
}

impl Version {
    /// The version that a complete CONNECT asks for, if it is supported.
    pub fn of(connect: &[u8]) -> Option<Version> {
        let (width, _) = v4::length(connect.get(1..)?.iter()).ok()?;
        match connect.get(1 + width..)?.strip_prefix(b"\0\x04MQTT")?.first()? {
            4 => Some(Version::V3),
            5 => Some(Version::V5),
            _ => None,
        }
    }

    /// Decodes one complete packet that [`peek`] has accepted.
    pub fn read(self, mut packet: BytesMut) -> Result<Packet, ProtocolError> {
        conformance::check(self, &packet)?;
        if let (Version::V5, &[DISCONNECT, 1, reason]) = (self, &packet[..]) {
            // The codec does not know that empty properties may be left out.
            packet = BytesMut::from(&[DISCONNECT, 2, reason, 0][..]);
        }
        Ok(match self {
            Version::V3 => V4.read_mut(&mut packet, usize::MAX)?,
            Version::V5 => V5.read_mut(&mut packet, usize::MAX)?,
        })
    }

    /// `value` on MQTT 5 only. The 3.1.1 codec panics if it is given properties.
    pub fn v5<T>(self, value: T) -> Option<T> {
        (self == Version::V5).then_some(value)
    }

    pub fn write(self, packet: Packet, output: &mut BytesMut) {
        let written = match self {
            Version::V3 => V4.write(packet, output),
            Version::V5 => V5.write(packet, output),
        };
        written.expect("our packets have ids, and are far below MQTT's largest");
    }

    /// The PUBLISH that carries `message` to one subscriber.
    pub fn publish(self, message: &Message, options: &PublishOptions) -> Packet {
        let PublishOptions { qos, id, retain, dup, ref subscription_ids } = *options;
        // `deserialize` is the only way to set a publish's QoS and id.
        let mut fields = BytesMut::with_capacity(5 + message.topic.len());
        fields.put_u8(u8::from(dup) << 3 | qos << 1 | u8::from(retain));
        fields.put_u16(id);
        fields.put_u16(message.topic.len() as u16);
        fields.put_slice(message.topic.as_bytes());
        let mut publish = protocol::Publish::deserialize(fields.freeze());
        publish.payload = message.payload.clone();

        let properties = self.v5(()).map(|()| PublishProperties {
            subscription_identifiers: subscription_ids.clone(),
            message_expiry_interval: message
                .time_left()
                .map(|left| left.as_secs_f64().ceil() as u32),
            ..message.properties.as_ref().map(|it| it.0.clone()).unwrap_or_default()
        });
        Packet::Publish(publish, properties)
    }
}

/// The fields of a PUBLISH that differ from one subscriber to the next.
#[derive(Debug, Default)]
pub struct PublishOptions {
    pub qos: u8,
    pub id: u16,
    pub retain: bool,
    pub dup: bool,
    pub subscription_ids: Vec<usize>,
}
