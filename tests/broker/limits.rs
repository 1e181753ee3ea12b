//! No client can use up what the others need.

use std::io::{Read, Write};
#[cfg(target_os = "linux")]
use std::{os::unix::net::UnixStream, thread};

use mship_broker::limits::{
    CONNECTIONS, CREDENTIAL_QUEUE_BYTES, FILTERS, HANDSHAKES, OFFLINE_SESSIONS, PACKET_BYTES,
};
use mship_harness::topic;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
#[cfg(target_os = "linux")]
use serde_json::json;

use crate::{
    Hub,
    raw::{
        Connect, PUBACK, Publish, VERSIONS,
        Version::{V3, V5},
        tcp,
    },
    transports::get,
};

fn allow_many_sockets() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum }).unwrap();
}

/// The memory of `serve`, in kB.
#[cfg(target_os = "linux")]
fn memory(hub: &Hub, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", hub.serve.process.pid()));
    let line = status.unwrap().lines().find(|line| line.starts_with(field)).unwrap().to_owned();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn a_full_credential_is_refused_and_all_its_subscribers_are_served() {
    allow_many_sockets();
    let hub = Hub::new();
    let subscriber = |_| {
        let mut client = hub.connect(V3, &hub.dashboard);
        client.subscribe(&topic("state"), 0);
        client
    };
    let mut crowd: Vec<_> = (0..CONNECTIONS).map(subscriber).collect();
    for _ in 0..2 {
        let code = |version| Connect::new(version, &hub.dashboard).code(hub.serve.mqtt);
        assert_eq!(VERSIONS.map(code), [3, 0x97]);
    }
    hub.connect(V3, &hub.operator).publish(&topic("inbox"), "hello", 1);
    for client in &mut crowd {
        assert_eq!([(); 2].map(|()| client.receive().json()["threads"].clone()), [0, 1]);
    }
}

#[test]
fn stalled_handshakes_keep_nobody_out() {
    allow_many_sockets();
    let hub = Hub::new();
    let stall = |_| {
        let mut stream = tcp(hub.serve.mqtt);
        stream.write_all(&[0x10, 100, 0]).unwrap();
        stream
    };
    let stalled: Vec<_> = (0..HANDSHAKES + 10).map(stall).collect();
    hub.assert_alive();
    hub.site.send("hello");
    assert_eq!((&stalled[0]).read(&mut [0]).unwrap_or(0), 0);
}

#[test]
fn filters_past_the_limit_are_refused_one_by_one() {
    let hub = Hub::new();
    let mut client = hub.connect(V5, &hub.dashboard);
    (0..FILTERS).for_each(|number| assert_eq!(client.subscribe(&number.to_string(), 0), 0));
    assert_eq!(client.subscribe("more", 0), 0x97);
    assert_eq!(client.subscribe("0", 1), 1, "replacing one needs no room");
    client.unsubscribe(&["0"]);
    assert_eq!(client.subscribe("more", 0), 0);
}

#[test]
fn abandoned_sessions_crowd_out_only_their_own_credentials_oldest() {
    let hub = Hub::new();
    let visit = |credential, id: usize| {
        let client = Connect::new(V3, credential).persistent(&id.to_string()).open(hub.serve.mqtt);
        let present = client.session_present();
        client.disconnect();
        present
    };
    visit(&hub.operator, 0);
    (0..2 * OFFLINE_SESSIONS).for_each(|id| assert!(!visit(&hub.dashboard, id)));
    assert!(visit(&hub.dashboard, 2 * OFFLINE_SESSIONS - 1));
    assert!(!visit(&hub.dashboard, 0));
    assert!(visit(&hub.operator, 0));
}

#[test]
fn retained_messages_past_the_limit_are_refused_and_the_mailbox_is_not() {
    let hub = Hub::new();
    let mut client = hub.connect(V5, &hub.admin);
    let big = |topic: usize| Publish::new(&topic.to_string(), vec![0; 1_000_000], 1).retained();
    let kept = (0..20).take_while(|&topic| client.try_publish(big(topic)) == Some(0)).count();
    assert_eq!(kept, 16);
    hub.site.send("hello");
    client.post(Publish::new("0", "", 1).retained());
    client.post(big(kept));
    client.subscribe(&topic("state"), 0);
    assert_eq!(client.receive().json()["threads"], 1);
}

#[test]
fn a_credential_cannot_hoard_messages_in_many_sessions() {
    let hub = Hub::new();
    let mut sender = hub.connect(V3, &hub.admin);
    let hoarder = |id: usize| {
        let connect = Connect::new(V3, &hub.admin).persistent(&id.to_string());
        let mut client = connect.open(hub.serve.mqtt);
        client.subscribe("bulk", 1);
        client.disconnect();
        connect
    };
    let hoarders: Vec<_> = (0..20).map(hoarder).collect();
    (0..20).for_each(|_| sender.publish("bulk", vec![0; 1_000_000], 1));
    hub.assert_alive();
    let kept = hoarders.iter().filter(|it| it.open(hub.serve.mqtt).session_present()).count();
    assert_eq!(kept, CREDENTIAL_QUEUE_BYTES / 20_000_000);
}

#[test]
fn half_sent_packets_hold_up_their_own_credential_only() {
    let hub = Hub::new();
    let packet = Publish::new(&topic("inbox"), vec![b'x'; PACKET_BYTES - 100], 1).encode(V3);
    let mut stalled: Vec<_> = (0..30).map(|_| hub.connect(V3, &hub.operator)).collect();
    stalled.iter_mut().for_each(|client| client.write(&packet[..100]));
    hub.connect(V3, &hub.admin).publish(&topic("inbox"), "hello", 1);

    let mut last = stalled.pop().unwrap();
    drop(stalled);
    last.write(&packet[100..]);
    last.expect(PUBACK);
}

#[test]
fn a_flood_of_warnings_neither_fills_the_log_nor_hides_others() {
    let hub = Hub::new();
    let mut flooder = hub.connect(V5, &hub.dashboard);
    flooder.write(&Publish::new("forbidden", "", 0).encode(V5).repeat(5000));
    assert_eq!(flooder.try_publish(Publish::new("forbidden", "", 1)), Some(0x87));
    let origin = format!("Origin: https://{}", "x".repeat(30_000));
    assert_eq!(get(hub.serve.http, "/mqtt", &[&origin]).0, 403);

    let log = hub.serve.stop().stderr;
    assert!((200..1000).contains(&log.matches("may not publish").count()), "{log}");
    assert!(log.lines().any(|line| line.contains("refused a page") && line.len() < 1000), "{log}");
}

#[test]
#[cfg(target_os = "linux")]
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
#[cfg(target_os = "linux")]
fn websocket_pings_whose_pongs_nobody_reads_take_bounded_memory() {
    use crate::transports::{frame, is_admitted, websocket};

    let hub = Hub::new();
    let mut follower = hub.serve.connect(&hub.operator);
    follower.subscribe(&topic("state"));
    let mut flooder = websocket(&hub);
    flooder.write_all(&frame(&Connect::new(V3, &hub.operator).encode())).unwrap();
    assert!(is_admitted(&mut flooder));
    let before = memory(&hub, "RssAnon");

    let pings = [&[0x89, 0x80 | 125][..], &[0; 4 + 125]].concat().repeat(8000);
    (0..40).for_each(|_| flooder.write_all(&pings).unwrap());
    flooder.write_all(&frame(&Publish::new(&topic("inbox"), "done", 0).encode(V3))).unwrap();
    follower.expect("state", |state| state["threads"] == 1);
    let grown = memory(&hub, "RssAnon").saturating_sub(before);
    assert!(grown < 10_000, "40 MB of pongs took {grown} kB");
}

#[test]
#[cfg(target_os = "linux")]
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
