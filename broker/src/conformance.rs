//! MQTT's rules for a client's packet that rumqttd's codecs do not check.
//!
//! The codecs drop reserved bits, repeated properties and trailing bytes, so this reads the bytes
//! themselves. It also runs first, so that they never decode more properties than are allowed.

use crate::{
    codec::{
        ProtocolError::{self, Forbidden, Invalid},
        Version,
    },
    limits::USER_PROPERTIES,
    topic,
};

type Checked<T = ()> = Result<T, ProtocolError>;

const CONNECT: u8 = 1;
const PUBLISH: u8 = 3;
const PUBACK: u8 = 4;
const PUBCOMP: u8 = 7;
const SUBSCRIBE: u8 = 8;
const UNSUBSCRIBE: u8 = 10;
const DISCONNECT: u8 = 14;

const AUTHENTICATION_METHOD: u8 = 0x15;
const AUTHENTICATION_DATA: u8 = 0x16;
const USER_PROPERTY: u8 = 0x26;

/// Checks one complete packet.
pub fn check(version: Version, packet: &[u8]) -> Checked {
    let mut reader = Reader { version, rest: packet };
    let first = reader.byte()?;
    reader.variable_integer()?;
    match first >> 4 {
        CONNECT => reader.connect()?,
        PUBLISH => return reader.publish(first),
        SUBSCRIBE => reader.filters(Reader::subscription_options)?,
        UNSUBSCRIBE => reader.filters(|_| Ok(()))?,
        PUBACK..=PUBCOMP => {
            reader.packet_id()?;
            reader.reason()?;
        }
        DISCONNECT => reader.reason()?,
        _ => {}
    }
    require(reader.rest.is_empty(), Invalid("bytes follow its last field"))
}

fn require(holds: bool, otherwise: ProtocolError) -> Checked {
    if holds { Ok(()) } else { Err(otherwise) }
}

struct Reader<'a> {
    version: Version,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    fn connect(&mut self) -> Checked {
        let _name_and_level = (self.string()?, self.byte()?);
        let flags = self.byte()?;
        let [reserved, will, password, username] = [0, 2, 6, 7].map(|bit| flags >> bit & 1 == 1);
        require(!reserved, Invalid("a reserved flag is set"))?;
        require(
            username || !password || self.version == Version::V5,
            Invalid("it has a password and no user name"),
        )?;
        let _keep_alive = self.number(2)?;
        self.properties()?;
        let _client_id = self.string()?;
        if will {
            self.properties()?;
            let _topic_and_payload = (self.string()?, self.binary()?);
        }
        if username {
            self.string()?;
        }
        if password {
            self.binary()?;
        }
        Ok(())
    }

    fn publish(&mut self, first: u8) -> Checked {
        self.string()?;
        if first & 0b0110 == 0 {
            require(first & 0b1000 == 0, Invalid("DUP is set at QoS 0"))?;
        } else {
            self.packet_id()?;
        }
        self.properties()
    }

    /// The body of SUBSCRIBE or UNSUBSCRIBE. `options` reads what follows each filter.
    fn filters(&mut self, options: fn(&mut Self) -> Checked) -> Checked {
        self.packet_id()?;
        self.properties()?;
        require(!self.rest.is_empty(), Forbidden("there is no topic filter"))?;
        while !self.rest.is_empty() {
            self.string()?;
            options(self)?;
        }
        Ok(())
    }

    fn subscription_options(&mut self) -> Checked {
        let reserved = self.version.v5(0b1100_0000).unwrap_or(0b1111_1100);
        require(self.byte()? & reserved == 0, Invalid("a reserved flag is set"))
    }

    /// The optional reason code and properties of an acknowledgement or a DISCONNECT.
    fn reason(&mut self) -> Checked {
        if self.version == Version::V5 && !self.rest.is_empty() {
            self.byte()?;
            if !self.rest.is_empty() {
                self.properties()?;
            }
        }
        Ok(())
    }

    /// A block of properties, on MQTT 5. The codecs check which of them the packet may have.
    fn properties(&mut self) -> Checked {
        if self.version == Version::V3 {
            return Ok(());
        }
        let length = self.variable_integer()?;
        let mut block = Reader { version: self.version, rest: self.take(length)? };
        let (mut seen, mut user_properties) = (Vec::new(), 0);
        while !block.rest.is_empty() {
            let id = block.byte()?;
            block.property(id)?;
            if id == USER_PROPERTY {
                user_properties += 1;
            } else {
                require(!seen.contains(&id), Forbidden("a property is repeated"))?;
                seen.push(id);
            }
        }
        require(user_properties <= USER_PROPERTIES, ProtocolError::TooLarge)?;
        require(
            seen.contains(&AUTHENTICATION_METHOD) || !seen.contains(&AUTHENTICATION_DATA),
            Forbidden("there is authentication data and no method"),
        )
    }

    fn property(&mut self, id: u8) -> Checked {
        match id {
            // Payload format, request problem information, request response information.
            0x01 | 0x17 | 0x19 => require(self.byte()? <= 1, Forbidden("a flag is not 0 or 1")),
            // Message expiry, session expiry, will delay.
            0x02 | 0x11 | 0x18 => self.number(4).map(drop),
            // Content type, server reference, reason string.
            0x03 | 0x1c | 0x1f | AUTHENTICATION_METHOD => self.string().map(drop),
            0x08 => require(topic::is_topic(self.string()?), Forbidden("invalid response topic")),
            // Correlation data.
            0x09 | AUTHENTICATION_DATA => self.binary().map(drop),
            0x0b => require(self.variable_integer()? > 0, Forbidden("subscription identifier 0")),
            0x21 => require(self.number(2)? > 0, Forbidden("the receive maximum is 0")),
            // Topic alias maximum, topic alias.
            0x22 | 0x23 => self.number(2).map(drop),
            0x27 => require(self.number(4)? > 0, Forbidden("the maximum packet size is 0")),
            USER_PROPERTY => self.string().and_then(|_key| self.string()).map(drop),
            _ => Err(Invalid("it has a property that no client sends")),
        }
    }

    fn packet_id(&mut self) -> Checked {
        require(self.number(2)? > 0, Invalid("its id is 0"))
    }

    fn string(&mut self) -> Checked<&'a str> {
        let text = str::from_utf8(self.binary()?).ok().filter(|text| !text.contains('\0'));
        text.ok_or(Invalid("a string has NUL or is not UTF-8"))
    }

    fn binary(&mut self) -> Checked<&'a [u8]> {
        let length = self.number(2)?;
        self.take(length)
    }

    fn variable_integer(&mut self) -> Checked<usize> {
        let (width, value) = rumqttd::protocol::v4::length(self.rest.iter())?;
        let is_padded = matches!(self.take(width)?, [_, .., 0]);
        require(!is_padded || self.version == Version::V3, Invalid("a length is padded"))?;
        Ok(value)
    }

    /// An unsigned integer of `width` bytes.
    fn number(&mut self, width: usize) -> Checked<usize> {
        Ok(self.take(width)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    }

    fn byte(&mut self) -> Checked<u8> {
        Ok(self.take(1)?[0])
    }

    fn take(&mut self, count: usize) -> Checked<&'a [u8]> {
        self.rest.split_off(..count).ok_or(Invalid("a field runs past its end"))
    }
}
