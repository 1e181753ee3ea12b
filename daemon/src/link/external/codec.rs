//! Reads MQTT packets, and skips the payload of one that is too large instead of buffering it.
//!
//! Ending the connection would not do: the broker would send a retained one again at each
//! subscription, before it could be cleared.

use bytes::{Buf, Bytes, BytesMut};
use mship_protocol::limits;
use rumqttc::{Error, FixedHeader, Packet, PacketType, Publish};
use tokio_util::codec::Decoder;

use super::machine::Incoming;

/// The longest topic with its length, and a packet id.
const HEADER_BYTES: usize = 2 + u16::MAX as usize + 2;

#[derive(Default)]
pub struct Codec {
    /// How much of an oversized payload is still to come.
    skipping: usize,
}

impl Decoder for Codec {
    type Item = Incoming;
    type Error = Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Incoming>, Error> {
        let skipped = self.skipping.min(buffer.len());
        buffer.advance(skipped);
        self.skipping -= skipped;
        match Packet::read(buffer, HEADER_BYTES + limits::PACKET_BYTES) {
            Ok(packet) => Ok(Some(Incoming::Packet(packet))),
            Err(Error::InsufficientBytes(_)) => Ok(None),
            Err(Error::PayloadSizeLimitExceeded(length)) => self.decode_oversized(buffer, length),
            Err(error) => Err(error),
        }
    }
}

impl Codec {
    /// Returns the publish as soon as its topic has come. `length` is MQTT's remaining length.
    fn decode_oversized(
        &mut self,
        buffer: &mut BytesMut,
        length: usize,
    ) -> Result<Option<Incoming>, Error> {
        let length_bytes = 1 + buffer[1..].iter().take_while(|byte| **byte >= 0x80).count();
        let header = FixedHeader::new(buffer[0], length_bytes, HEADER_BYTES);
        if header.packet_type()? != PacketType::Publish {
            return Err(Error::PayloadTooLong);
        }
        if buffer.len() < header.frame_length() {
            return Ok(None);
        }
        let publish = Publish::read(header, buffer.split_to(header.frame_length()).freeze())?;
        self.skipping = length - HEADER_BYTES;
        let bytes = publish.payload.len() + self.skipping;
        Ok(Some(Incoming::Oversized(Publish { payload: Bytes::new(), ..publish }, bytes)))
    }
}

#[cfg(test)]
mod tests {
    use rumqttc::QoS;

    use super::*;

    #[test]
    fn an_oversized_payload_is_skipped_and_the_next_packet_is_read() {
        let huge =
            Publish { pkid: 7, ..Publish::new("a/b", QoS::AtLeastOnce, vec![0x30; 3 << 20]) };
        let mut stream = BytesMut::new();
        huge.write(&mut stream).unwrap();
        Packet::PingResp.write(&mut stream, 2).unwrap();

        let (mut codec, mut buffer, mut read) = (Codec::default(), BytesMut::new(), Vec::new());
        for piece in stream[..9].chunks(1).chain(stream[9..].chunks(5000)) {
            buffer.extend_from_slice(piece);
            read.extend(std::iter::from_fn(|| codec.decode(&mut buffer).unwrap()));
            assert!(buffer.len() < 2 * HEADER_BYTES);
        }
        let emptied = Publish { payload: Bytes::new(), ..huge };
        assert_eq!(
            read,
            [Incoming::Oversized(emptied, 3 << 20), Incoming::Packet(Packet::PingResp)]
        );
    }
}
