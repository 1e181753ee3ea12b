//! WebSocket framing.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use mship_harness::Credential;

use crate::{
    Hub,
    raw::{
        CONNACK, Connect, PINGREQ, PINGRESP, PUBACK, Publish, SUBACK, Version::V3, packet, string,
        tcp,
    },
    transports::{UPGRADE, get_on},
};

const MASK: [u8; 4] = [1, 2, 3, 4];
const CLOSE: (u8, &[u8]) = (0x88, &1000_u16.to_be_bytes());

/// Upgrades a connection to the HTTP port.
pub fn upgrade<S: Read + Write>(mut stream: S) -> S {
    let headers = [&UPGRADE[..], &["Host: localhost"]].concat();
    assert_eq!(get_on(&mut stream, "/mqtt", &headers).0, 101);
    stream
}

pub fn logged_in(hub: &Hub, credential: &Credential) -> TcpStream {
    let mut stream = upgrade(tcp(hub.serve.http));
    stream.write_all(&frame(&Connect::new(V3, credential).encode())).unwrap();
    assert!(is_admitted(&mut stream));
    stream
}

/// A header with a long length and a mask of zeros.
pub fn frame_header(first: u8, length: usize) -> Vec<u8> {
    [&[first, 0xff], &(length as u64).to_be_bytes()[..], &[0; 4]].concat()
}

/// One binary frame.
pub fn frame(message: &[u8]) -> Vec<u8> {
    [&frame_header(0x82, message.len()), message].concat()
}

fn short_frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let masked = payload.iter().zip(MASK.iter().cycle()).map(|(byte, key)| byte ^ key);
    [first, 0x80 | payload.len() as u8].into_iter().chain(MASK).chain(masked).collect()
}

/// Whether the next frame is a CONNACK that accepts the login.
pub fn is_admitted(stream: &mut impl Read) -> bool {
    let mut answer = [0; 6];
    stream.read_exact(&mut answer).is_ok() && answer == [0x82, 4, CONNACK, 2, 0, 0]
}

/// A frame's first byte and payload.
fn read_frame(stream: &mut TcpStream) -> (u8, Vec<u8>) {
    let mut read = |count: usize| {
        let mut bytes = vec![0; count];
        stream.read_exact(&mut bytes).unwrap();
        bytes
    };
    let header = read(2);
    let length = match header[1] {
        126 => read(2),
        127 => read(8),
        short => vec![short],
    };
    (header[0], read(length.into_iter().fold(0, |sum, byte| sum << 8 | usize::from(byte))))
}

#[track_caller]
fn expect_frame(stream: &mut TcpStream, (first, payload): (u8, &[u8])) {
    assert_eq!(read_frame(stream), (first, payload.to_vec()));
}

#[test]
fn packets_frames_and_reads_need_not_line_up() {
    let hub = Hub::new();
    let mut stream = upgrade(tcp(hub.serve.http));
    let connect = Connect::new(V3, &hub.admin).encode();
    let begun =
        [short_frame(0x02, &connect[..7]), short_frame(0, &[]), short_frame(0x89, b"hello")];
    begun.concat().iter().for_each(|byte| stream.write_all(&[*byte]).unwrap());
    expect_frame(&mut stream, (0x8a, b"hello"));
    stream.write_all(&short_frame(0x80, &[&connect[7..], &[PINGREQ]].concat())).unwrap();
    assert!(is_admitted(&mut stream));
    stream.write_all(&short_frame(0x82, &[0])).unwrap();
    expect_frame(&mut stream, (0x82, &[PINGRESP, 0]));
    stream.write_all(&short_frame(CLOSE.0, CLOSE.1)).unwrap();
    expect_frame(&mut stream, CLOSE);
}

#[test]
fn a_bad_frame_closes_the_connection() {
    let hub = Hub::new();
    let ping = [PINGREQ, 0];
    for (why, bytes) in [
        ("text", short_frame(0x81, &ping)),
        ("a reserved bit", short_frame(0xc2, &ping)),
        ("a reserved opcode", short_frame(0x83, &ping)),
        ("no mask", vec![0x82, 2, PINGREQ, 0]),
        ("a continuation of nothing", short_frame(0x80, &ping)),
        ("a message within another", [short_frame(0x02, &[]), short_frame(0x82, &ping)].concat()),
        ("a fragmented ping", short_frame(0x09, &[])),
        ("a long ping", frame_header(0x89, 126)),
    ] {
        let mut stream = logged_in(&hub, &hub.admin);
        stream.write_all(&bytes).unwrap();
        assert_eq!(read_frame(&mut stream).0, CLOSE.0, "{why}");
    }
}

#[test]
fn a_large_packet_may_share_a_message_with_the_login() {
    let hub = Hub::new();
    let mut stream = upgrade(tcp(hub.serve.http));
    let publish = Publish::new("a", vec![0; 500_000], 1);
    let message = [Connect::new(V3, &hub.admin).encode(), publish.encode(V3)].concat();
    stream.write_all(&frame(&message)).unwrap();
    assert!(is_admitted(&mut stream));
    expect_frame(&mut stream, (0x82, &[PUBACK, 2, 0, 1]));
}

#[test]
fn a_websocket_carries_packets_larger_than_its_frames() {
    let hub = Hub::new();
    let mut sender = hub.connect(V3, &hub.admin);
    let payload = vec![b'x'; 1_000_000];
    let publishes = ["a/1", "a/2", "a/3"].map(|it| Publish::new(it, &*payload, 0).retained());
    publishes.iter().for_each(|publish| sender.post(publish.clone()));

    let mut stream = logged_in(&hub, &hub.admin);
    let subscribe = packet(0x82, &[vec![0, 1], string("a/+"), vec![0]].concat());
    stream.write_all(&frame(&subscribe)).unwrap();
    let expected =
        [packet(SUBACK, &[0, 1, 0]), publishes.map(|it| it.encode(V3)).concat()].concat();
    let mut received = Vec::new();
    while received.len() < expected.len() {
        received.extend(read_frame(&mut stream).1);
    }
    assert!(received == expected);
}
