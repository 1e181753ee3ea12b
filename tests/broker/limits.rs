//! No client can use up what the others need.

use std::{
    io::{Read, Write},
    thread,
    time::Instant,
};

use mship_broker::limits::{
    CONNECTIONS, CREDENTIAL_QUEUE_BYTES, FILTERS, HANDSHAKES, LOGIN_GRACE, OFFLINE_SESSIONS,
    PACKET_BYTES,
};
use mship_harness::{Credential, topic};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    Hub,
    raw::{
        CONNACK, Client, Connect, PUBACK, Publish, VERSIONS,
        Version::{V3, V5},
        tcp,
    },
    transports::get,
};

pub fn allow_many_sockets() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum }).unwrap();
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
fn a_flood_of_bad_logins_is_logged_and_displaces_no_slow_client() {
    let mut hub = Hub::new();
    let good = Connect::new(V3, &hub.operator).encode();
    let mut slow = [(); 18].map(|()| Client::on(V3, tcp(hub.serve.mqtt)));
    slow.iter_mut().for_each(|client| client.write(&good[..5]));

    let wrong = Credential { password: "wrong".into(), ..hub.operator.clone() };
    let (bad, address, began) = (Connect::new(V3, &wrong).encode(), hub.serve.mqtt, Instant::now());
    let flood = || {
        for _ in (0..3 * HANDSHAKES).take_while(|_| began.elapsed() < 3 * LOGIN_GRACE) {
            tcp(address).write_all(&bad).ok();
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(flood))));

    for client in &mut slow {
        client.write(&good[5..]);
        assert_eq!(client.expect(CONNACK), [0, 0]);
    }
    hub.serve.process.expect_log("wrong user name or password");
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
    assert_eq!(kept, CREDENTIAL_QUEUE_BYTES / 2 / 20_000_000);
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
