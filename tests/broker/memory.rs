//! What strangers, and one credential, can make `serve` keep in memory.

use std::{
    io::{Read, Write},
    net::SocketAddr,
    os::unix::net::UnixStream,
    thread,
};

use mship_broker::limits::{CREDENTIAL_STATE_BYTES, HANDSHAKES, STATE_FREE_BYTES};
use mship_harness::topic;
use serde_json::json;

use crate::{
    Hub,
    limits::allow_many_sockets,
    raw::{
        Connect, PINGREQ, PINGRESP, Publish,
        Version::{V3, V5},
        packet, string, tcp,
    },
    transports::{get_on, tls, tls_hub},
    websocket::{frame, frame_header, is_admitted, logged_in, upgrade},
};

/// The memory of `serve`, in kB.
fn memory(hub: &Hub, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", hub.serve.process.pid()));
    let line = status.unwrap().lines().find(|line| line.starts_with(field)).unwrap().to_owned();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn a_frame_header_allocates_nothing() {
    let hub = Hub::new();
    let before = memory(&hub, "VmData");
    let announce = |_| {
        let mut stream = upgrade(tcp(hub.serve.http));
        stream.write_all(&frame_header(0x82, 4 << 20)).unwrap();
        stream
    };
    let _strangers: Vec<_> = (0..252).map(announce).collect();
    logged_in(&hub, &hub.operator);
    let grown = memory(&hub, "VmData").saturating_sub(before);
    assert!(grown < 50_000, "252 headers took {grown} kB");
}

/// Sizes of unfinished requests: one that needs the budget, and one just small enough not to.
fn sizes(count: usize) -> impl Iterator<Item = usize> {
    [60_000, 7000].into_iter().cycle().take(count)
}

fn stall<S: Write>(mut stream: S, bytes: &[u8]) -> S {
    stream.write_all(bytes).ok();
    stream
}

/// Opens `count` connections to each port, with unfinished requests of every kind.
fn crowd<S: Read + Write>(hub: &Hub, count: usize, open: impl Fn(SocketAddr) -> S) -> Vec<S> {
    let connect = packet(0x10, &[0; 65_000]);
    let header = [b"GET / HTTP/1.1\r\nCookie: ", &[b'x'; 65_000][..]].concat();
    let body = b"\r\nContent-Type: application/json\r\nContent-Length: 99999999\r\n\r\n{";
    let on_mqtt = sizes(count).map(|size| stall(open(hub.serve.mqtt), &connect[..size]));
    let on_http = sizes(count).enumerate().map(|(number, size)| {
        let stream = open(hub.serve.http);
        match number % 3 {
            0 => stall(stream, &header[..size]),
            1 => stall(stream, &[b"POST /pair", &header[5..size], body].concat()),
            _ => stall(upgrade(stream), &frame(&connect)[..size]),
        }
    });
    on_mqtt.chain(on_http).collect()
}

/// Checks that good clients get in, and that the peak memory is within the promised 100 MiB.
#[track_caller]
fn assert_unharmed<S: Read + Write + Send + 'static>(hub: &Hub, open: impl Fn(SocketAddr) -> S) {
    let login = Connect::new(V3, &hub.operator);
    assert_eq!(login.on(open(hub.serve.mqtt)).connack, [0, 0]);
    assert_eq!(get_on(open(hub.serve.http), "/healthz", &["Host: localhost"]).0, 200);
    assert!(is_admitted(&mut stall(upgrade(open(hub.serve.http)), &frame(&login.encode()))));
    let peak = memory(hub, "VmHWM") - memory(hub, "RssFile");
    println!("the peak was {peak} kB");
    assert!(peak < 100 * 1024, "strangers took {peak} kB");
}

#[test]
fn a_crowd_of_strangers_takes_bounded_memory() {
    allow_many_sockets();
    let hub = Hub::new();
    let _strangers = crowd(&hub, 2 * HANDSHAKES, tcp);
    assert_unharmed(&hub, tcp);
}

#[test]
fn a_crowd_of_strangers_on_tls_takes_bounded_memory() {
    allow_many_sockets();
    let hub = tls_hub();
    let _past_the_handshake = crowd(&hub, 120, |address| tls(&hub, address));
    let hello = [&[1, 0, 0xff, 0xf0][..], &[0; 64_000]].concat();
    let record = |part: &[u8]| [&[0x16, 3, 1][..], &string(part)].concat();
    let hello: Vec<_> = hello.chunks(16_000).flat_map(record).collect();
    let on_both_ports =
        |size| [hub.serve.mqtt, hub.serve.http].map(|it| stall(tcp(it), &hello[..size]));
    let _in_the_handshake: Vec<_> = sizes(2 * HANDSHAKES).map(on_both_ports).collect();
    assert_unharmed(&hub, |address| tls(&hub, address));
}

#[test]
fn a_connection_keeps_no_buffer_after_a_large_packet() {
    let hub = Hub::new();
    let before = memory(&hub, "RssAnon");
    let large = Publish::new("a", vec![0; 1_000_000], 1);
    let over_tcp = |_| {
        let mut client = hub.connect(V3, &hub.admin);
        client.post(large.clone());
        client
    };
    let over_websocket = |_| {
        let mut stream = logged_in(&hub, &hub.admin);
        stream.write_all(&frame(&large.encode(V3))).unwrap();
        stream.read_exact(&mut [0; 6]).unwrap();
        stream
    };
    let _idle: (Vec<_>, Vec<_>) = (0..40).map(|it| (over_tcp(it), over_websocket(it))).unzip();
    let grown = memory(&hub, "RssAnon").saturating_sub(before);
    assert!(grown < 20_000, "80 idle connections took {grown} kB");
}

#[test]
fn large_wills_use_up_only_their_own_credentials_budget() {
    let hub = Hub::new();
    let stays = |credential, will_bytes| {
        let will = Publish::new("homeassistant/status", vec![0; will_bytes], 0);
        let mut client = Connect::new(V5, credential).will(will).open(hub.serve.mqtt);
        client.send(PINGREQ, &[]);
        client.next(PINGRESP)?;
        client.send(PINGREQ, &[]);
        client.next(PINGRESP).map(|_| client)
    };
    let large = STATE_FREE_BYTES + 40_000;
    let kept: Vec<_> = (0..300).map_while(|_| stays(&hub.dashboard, large)).collect();
    assert!((200..=CREDENTIAL_STATE_BYTES / 40_000).contains(&kept.len()), "{}", kept.len());
    assert!(stays(&hub.dashboard, 100).is_some());
    assert!(stays(&hub.operator, large).is_some());
}

#[test]
fn a_flood_from_one_credential_is_slowed_in_bounded_memory_while_others_are_served() {
    let hub = Hub::new();
    let thread = hub.serve.connect(&hub.admin).send(json!({"text": "x".repeat(200_000)}));
    let request = json!({"id": "r", "op": "messages", "args": {"thread": thread["thread_id"]}});
    let burst = Publish::new(&topic("request/x"), request.to_string(), 0).encode(V3).repeat(100);
    let before = memory(&hub, "VmHWM");

    let mut flooders: Vec<_> = (0..10).map(|_| hub.connect(V3, &hub.operator)).collect();
    flooders.iter_mut().for_each(|client| client.write(&burst));
    // Nobody reads the responses yet, so the flood has used up its credential's window.
    hub.site.send("a command is served");
    let mut other = hub.serve.connect(&hub.admin);
    assert_eq!(other.send(json!({"text": "so is another credential"}))["status"], "stored");
    flooders.truncate(1);
    (0..100).for_each(|_| assert!(flooders[0].receive().payload.len() > 200_000));
    let grown = memory(&hub, "VmHWM") - before;
    assert!(grown < 100_000, "200 MB of responses took {grown} kB");
}

#[test]
fn websocket_pings_whose_pongs_nobody_reads_take_bounded_memory() {
    let hub = Hub::new();
    let mut follower = hub.serve.connect(&hub.operator);
    follower.subscribe(&topic("state"));
    let mut flooder = logged_in(&hub, &hub.operator);
    let before = memory(&hub, "RssAnon");

    let pings = [&[0x89, 0x80 | 125][..], &[0; 4 + 125]].concat().repeat(8000);
    (0..40).for_each(|_| flooder.write_all(&pings).unwrap());
    flooder.write_all(&frame(&Publish::new(&topic("inbox"), "done", 0).encode(V3))).unwrap();
    follower.expect("state", |state| state["threads"] == 1);
    let grown = memory(&hub, "RssAnon").saturating_sub(before);
    assert!(grown < 10_000, "40 MB of pongs took {grown} kB");
}

#[test]
fn calls_and_reconnects_leave_no_memory_behind() {
    let hub = Hub::new();
    let (connect, address) = (Connect::new(V3, &hub.admin), hub.serve.mqtt);
    let socket = hub.site.home.join("serve.sock");
    let visit = |number: usize| {
        let mut command = connect.on(UnixStream::connect(&socket).unwrap());
        let request = json!({"id": format!("r{number}"), "op": "hello"});
        command.write(&Publish::new(&topic("request/cli"), request.to_string(), 0).encode(V3));
        assert!(command.receive().json()["result"].is_object());

        let fresh = format!("fresh-{number}");
        let mut client = connect.clone().id(&fresh).open(address);
        if number.is_multiple_of(10) {
            client.subscribe(&fresh, 1);
            client.publish(&fresh, "x", 1);
        }
        client.disconnect();
    };
    visit(0);
    let before = memory(&hub, "RssAnon");
    thread::scope(|scope| {
        for first in 1..=4 {
            scope.spawn(move || (first..=20_000).step_by(4).for_each(visit));
        }
    });
    let grown = memory(&hub, "RssAnon").saturating_sub(before);
    assert!(grown < 5000, "grew by {grown} kB");
}
