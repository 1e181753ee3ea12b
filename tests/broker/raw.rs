//! An MQTT client that sends exactly the bytes it is told to, in either version, and shares no code
//! with the broker.

use std::{
    collections::VecDeque,
    fmt,
    io::{ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
};

use mship_harness::{Credential, PATIENCE};
use serde_json::Value;

pub const CONNACK: u8 = 0x20;
pub const PUBACK: u8 = 0x40;
pub const PUBREC: u8 = 0x50;
pub const PUBREL: u8 = 0x62;
pub const PUBCOMP: u8 = 0x70;
pub const SUBACK: u8 = 0x90;
pub const UNSUBACK: u8 = 0xb0;
pub const PINGREQ: u8 = 0xc0;
pub const PINGRESP: u8 = 0xd0;
pub const DISCONNECT: u8 = 0xe0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    V3 = 4,
    V5 = 5,
}

pub const VERSIONS: [Version; 2] = [Version::V3, Version::V5];

impl Version {
    /// A block of properties, which 3.1.1 does not have.
    pub fn block(self, properties: &[u8]) -> Vec<u8> {
        if self == Version::V5 { with_length(properties) } else { Vec::new() }
    }
}

pub fn string(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&(bytes.as_ref().len() as u16).to_be_bytes(), bytes.as_ref()].concat()
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    let (mut length, mut rest) = (Vec::new(), bytes.len());
    while rest >= 128 {
        length.push(rest as u8 | 128);
        rest >>= 7;
    }
    [&length[..], &[rest as u8], bytes].concat()
}

fn read_with_length(stream: &mut impl Read) -> std::io::Result<Vec<u8>> {
    let (mut length, mut byte) = (0, [128]);
    for shift in (0..4).map(|digit| digit * 7) {
        if byte[0] >= 128 {
            stream.read_exact(&mut byte)?;
            length |= usize::from(byte[0] & 127) << shift;
        }
    }
    let mut bytes = vec![0; length];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

pub fn packet(first: u8, body: &[u8]) -> Vec<u8> {
    [vec![first], with_length(body)].concat()
}

/// A publish, in either direction, or a will.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Publish {
    pub topic: String,
    pub payload: Vec<u8>,
    pub qos: u8,
    pub id: u16,
    pub retain: bool,
    pub repeat: bool,
    pub properties: Vec<u8>,
}

impl Publish {
    pub fn new(topic: &str, payload: impl Into<Vec<u8>>, qos: u8) -> Publish {
        Publish { topic: topic.into(), payload: payload.into(), qos, id: 1, ..Publish::default() }
    }

    pub fn retained(self) -> Publish {
        Publish { retain: true, ..self }
    }

    pub fn with(self, properties: &[u8]) -> Publish {
        Publish { properties: properties.to_vec(), ..self }
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.payload).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.payload).unwrap_or_default()
    }

    pub fn encode(&self, version: Version) -> Vec<u8> {
        let first = 0x30 | u8::from(self.repeat) << 3 | self.qos << 1 | u8::from(self.retain);
        let id = if self.qos > 0 { self.id.to_be_bytes().to_vec() } else { Vec::new() };
        let body = [string(&self.topic), id, version.block(&self.properties), self.payload.clone()];
        packet(first, &body.concat())
    }

    fn decode(version: Version, first: u8, body: &[u8]) -> Publish {
        let number = |bytes: &[u8]| u16::from_be_bytes([bytes[0], bytes[1]]);
        let (topic, rest) = body[2..].split_at(number(body).into());
        let qos = first >> 1 & 3;
        let (id, mut rest) = if qos > 0 { (number(rest), &rest[2..]) } else { (0, rest) };
        let properties =
            if version == Version::V5 { read_with_length(&mut rest).unwrap() } else { Vec::new() };
        let (topic, payload) = (String::from_utf8(topic.to_vec()).unwrap(), rest.to_vec());
        Publish {
            topic,
            payload,
            qos,
            id,
            retain: first & 1 > 0,
            repeat: first & 8 > 0,
            properties,
        }
    }
}

/// `topic=payload q1 retained repeat`
impl fmt::Display for Publish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let retained = if self.retain { " retained" } else { "" };
        let repeat = if self.repeat { " repeat" } else { "" };
        write!(f, "{}={} q{}{retained}{repeat}", self.topic, self.text(), self.qos)
    }
}

#[derive(Clone)]
pub struct Connect {
    pub version: Version,
    pub credential: Credential,
    pub id: String,
    pub clean: bool,
    pub keep_alive: u16,
    pub will: Option<Publish>,
    pub properties: Vec<u8>,
}

impl Connect {
    pub fn new(version: Version, credential: &Credential) -> Connect {
        let (credential, id, properties) = (credential.clone(), String::new(), Vec::new());
        Connect { version, credential, id, clean: true, keep_alive: 0, will: None, properties }
    }

    pub fn id(self, id: &str) -> Connect {
        Connect { id: id.into(), ..self }
    }

    /// Asks for a session that lasts an hour, or on 3.1.1 as long as it may.
    pub fn persistent(self, id: &str) -> Connect {
        Connect { clean: false, ..self.id(id) }.with(&[0x11, 0, 0, 0x0e, 0x10])
    }

    pub fn will(self, will: Publish) -> Connect {
        Connect { will: Some(will), ..self }
    }

    pub fn with(mut self, properties: &[u8]) -> Connect {
        self.properties.extend(properties);
        self
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut flags = 0xc0 | u8::from(self.clean) << 1;
        let mut payload = string(&self.id);
        if let Some(Publish { topic, payload: last, qos, retain, properties, .. }) = &self.will {
            flags |= 4 | qos << 3 | u8::from(*retain) << 5;
            payload.extend([self.version.block(properties), string(topic), string(last)].concat());
        }
        let Credential { username, password } = &self.credential;
        let [high, low] = self.keep_alive.to_be_bytes();
        let header = [string("MQTT"), vec![self.version as u8, flags, high, low]].concat();
        let properties = self.version.block(&self.properties);
        packet(0x10, &[header, properties, payload, string(username), string(password)].concat())
    }

    /// Connects on `stream`, and reads the CONNACK, whatever it says.
    #[track_caller]
    pub fn on(&self, stream: impl Read + Write + Send + 'static) -> Client {
        let mut client = Client::on(self.version, stream);
        client.write(&self.encode());
        client.connack = client.expect(CONNACK);
        client
    }

    /// The CONNACK's code.
    #[track_caller]
    pub fn code(&self, address: SocketAddr) -> u8 {
        self.on(tcp(address)).connack[1]
    }

    #[track_caller]
    pub fn open(&self, address: SocketAddr) -> Client {
        let client = self.on(tcp(address));
        assert_eq!(client.connack[1], 0, "refused");
        client
    }
}

pub fn tcp(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_nodelay(true).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

trait Stream: Read + Write + Send {}

impl<S: Read + Write + Send> Stream for S {}

pub struct Client {
    stream: Box<dyn Stream>,
    pub version: Version,
    pub connack: Vec<u8>,
    /// Publishes that came while another packet was waited for.
    passed: VecDeque<Publish>,
    pub acknowledges: bool,
}

impl Client {
    pub fn on(version: Version, stream: impl Read + Write + Send + 'static) -> Client {
        let (stream, connack, passed) = (Box::new(stream), Vec::new(), VecDeque::new());
        Client { stream, version, connack, passed, acknowledges: true }
    }

    pub fn session_present(&self) -> bool {
        self.connack[0] == 1
    }

    /// A failure shows when the answer is read.
    pub fn write(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).ok();
    }

    pub fn send(&mut self, first: u8, body: &[u8]) {
        self.write(&packet(first, body));
    }

    /// Reads a packet, and keeps it if it is a publish. None if the connection has ended.
    #[track_caller]
    fn read(&mut self) -> Option<(u8, Vec<u8>)> {
        let mut first = [0];
        let read = self.stream.read_exact(&mut first);
        let body = match read.and_then(|()| read_with_length(&mut self.stream)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => panic!("nothing came"),
            body => body.ok()?,
        };
        if first[0] >> 4 == 3 {
            let publish = Publish::decode(self.version, first[0], &body);
            if self.acknowledges && publish.qos > 0 {
                self.send(
                    [PUBACK, PUBREC][usize::from(publish.qos) - 1],
                    &publish.id.to_be_bytes(),
                );
            }
            self.passed.push_back(publish);
        } else if first[0] == PUBREL && self.acknowledges {
            self.send(PUBCOMP, &body[..2]);
        }
        Some((first[0], body))
    }

    /// The body of the next packet of this type, or none if the connection ends first.
    #[track_caller]
    pub fn next(&mut self, kind: u8) -> Option<Vec<u8>> {
        loop {
            let (first, body) = self.read()?;
            if first == kind {
                return Some(body);
            }
        }
    }

    #[track_caller]
    pub fn expect(&mut self, kind: u8) -> Vec<u8> {
        self.next(kind).expect("the connection ended")
    }

    #[track_caller]
    pub fn receive(&mut self) -> Publish {
        while self.passed.is_empty() {
            self.read().expect("the connection ended");
        }
        self.passed.pop_front().unwrap()
    }

    /// All that the broker has for this client by now, if that is little.
    #[track_caller]
    pub fn drain(&mut self) -> Vec<Publish> {
        // The first answer may overtake publishes that were queued.
        for _ in 0..2 {
            self.send(PINGREQ, &[]);
            self.expect(PINGRESP);
        }
        self.passed.drain(..).collect()
    }

    #[track_caller]
    pub fn lines(&mut self) -> Vec<String> {
        self.drain().iter().map(Publish::to_string).collect()
    }

    /// Reads to the connection's end. Gives the unread publishes, and the DISCONNECT's reason.
    #[track_caller]
    pub fn closed(mut self) -> (Vec<Publish>, Option<u8>) {
        let reason = self.next(DISCONNECT).and_then(|body| body.first().copied());
        assert_eq!(self.read(), None);
        (self.passed.into(), reason)
    }

    #[track_caller]
    pub fn disconnect(mut self) {
        self.send(DISCONNECT, &[]);
        self.closed();
    }

    /// Gives the SUBACK's code. `options` are the QoS, and on MQTT 5 more.
    #[track_caller]
    pub fn subscribe(&mut self, filter: &str, options: u8) -> u8 {
        self.subscribe_with(filter, options, &[])
    }

    #[track_caller]
    pub fn subscribe_with(&mut self, filter: &str, options: u8, properties: &[u8]) -> u8 {
        let body = [vec![0, 1], self.version.block(properties), string(filter), vec![options]];
        self.send(0x82, &body.concat());
        *self.expect(SUBACK).last().unwrap()
    }

    /// Gives the UNSUBACK's codes, of which 3.1.1 has none.
    #[track_caller]
    pub fn unsubscribe(&mut self, filters: &[&str]) -> Vec<u8> {
        let head = [vec![0, 1], self.version.block(&[])].concat();
        self.send(0xa2, &[head.clone(), filters.iter().flat_map(string).collect()].concat());
        self.expect(UNSUBACK).split_off(head.len())
    }

    /// Sends a publish at QoS 1 or 2, and gives the acknowledgement's code. None if the
    /// connection ends instead.
    #[track_caller]
    pub fn try_publish(&mut self, publish: Publish) -> Option<u8> {
        self.write(&publish.encode(self.version));
        let code = self.next([PUBACK, PUBREC][usize::from(publish.qos) - 1])?.get(2).copied();
        if publish.qos == 2 && code < Some(0x80) {
            self.send(PUBREL, &publish.id.to_be_bytes());
            self.expect(PUBCOMP);
        }
        Some(code.unwrap_or(0))
    }

    /// Returns once the broker has dealt with the publish.
    #[track_caller]
    pub fn post(&mut self, mut publish: Publish) {
        if publish.qos == 0 {
            self.write(&publish.encode(self.version));
            publish = Publish::new("$barrier", "", 1);
        }
        let code = self.try_publish(publish);
        assert!(code.is_some_and(|code| code < 0x80), "{code:?}");
    }

    #[track_caller]
    pub fn publish(&mut self, topic: &str, payload: impl Into<Vec<u8>>, qos: u8) {
        self.post(Publish::new(topic, payload, qos));
    }
}
