//! The broker on in-memory streams, with a paused clock and with damaged input. What real clients
//! see is tested on the binary, in `tests/broker/`.

use std::{collections::BTreeMap, future::ready, sync::Arc, time::Duration};

use bytes::{Bytes, BytesMut};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex},
    sync::Notify,
    time::{self, Instant},
};

use crate::{
    Access, Authenticator, Broker, Denied, Identity, Message, Outcome, Peer, Publish, SavedSession,
    Slot,
    codec::{self, Header, Version},
    limits::{CREDENTIAL_OUTPUT_BYTES, HANDSHAKE_TIME, LOGIN_PENALTY, SESSION_EXPIRY, STALL_TIME},
    topic,
};

pub fn config(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Accepts any client without a user name, and records what is published to `t`.
#[derive(Clone, Default)]
pub struct TestApp {
    taken: Arc<Mutex<Vec<Bytes>>>,
    saved: Arc<Mutex<Option<SavedSession>>>,
    changed: Arc<Notify>,
}

impl Authenticator for TestApp {
    fn login<'a>(
        &'a self,
        _: Peer,
        username: &'a str,
        _: &'a str,
    ) -> BoxFuture<'a, Result<Arc<dyn Identity>, Denied>> {
        let identity: Arc<dyn Identity> = Arc::new(self.clone());
        ready(username.is_empty().then_some(identity).ok_or(Denied::Credential)).boxed()
    }
}

impl Identity for TestApp {
    fn account(&self) -> &str {
        "all"
    }

    fn may_receive(&self, _: &str) -> bool {
        true
    }

    fn access(&self, topic: &str) -> Access {
        if topic == "t" { Access::Take } else { Access::Route }
    }

    fn take(self: Arc<Self>, publish: Publish) -> BoxFuture<'static, Outcome> {
        self.taken.lock().extend(publish.payload);
        self.changed.notify_one();
        ready(Outcome::Accepted).boxed()
    }

    fn missed(&self, _: &str, _: u64, _: u64) -> BoxFuture<'_, Result<Vec<Message>, String>> {
        ready(Ok(Vec::new())).boxed()
    }

    fn save(&self, _: &str, session: Option<SavedSession>) -> BoxFuture<'_, Result<(), String>> {
        *self.saved.lock() = session;
        self.changed.notify_one();
        ready(Ok(())).boxed()
    }
}

impl TestApp {
    /// How long it takes on the clock until `condition` holds.
    async fn time_until(&self, condition: impl Fn(&TestApp) -> bool) -> Duration {
        let began = Instant::now();
        while !condition(self) {
            self.changed.notified().await;
        }
        began.elapsed()
    }
}

fn start() -> (Broker, TestApp) {
    let app = TestApp::default();
    (Broker::new(app.clone()), app)
}

/// Returns the client's end of a new stream that buffers `capacity` bytes.
fn open(broker: &Broker, capacity: usize) -> DuplexStream {
    let (client, server) = duplex(capacity);
    broker.accept(Peer::Network(([127, 0, 0, 1], 1).into()), Slot::default(), ready(Ok(server)));
    client
}

/// Sends `bytes` on a new stream, and reads `answer` bytes.
async fn open_and_send(broker: &Broker, bytes: &[u8], answer: usize) -> DuplexStream {
    let mut client = open(broker, 1024);
    client.write_all(bytes).await.unwrap();
    client.read_exact(&mut vec![0; answer]).await.unwrap();
    client
}

/// Reads to the end of the stream. Returns the bytes, and how many seconds that took.
async fn rest(mut client: DuplexStream) -> (Vec<u8>, u64) {
    let (began, mut rest) = (Instant::now(), Vec::new());
    client.read_to_end(&mut rest).await.unwrap();
    (rest, began.elapsed().as_secs())
}

fn packet(first: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [vec![first, u8::try_from(body.len()).unwrap()], body].concat()
}

/// An MQTT 3.1.1 CONNECT with a persistent session, a will to `t`, and this keep-alive.
fn connect(keep_alive: u8) -> Vec<u8> {
    packet(0x10, &[b"\0\x04MQTT\x04\x04\0", &[keep_alive], b"\0\x01c\0\x01t\0\x04will"])
}

/// An MQTT 5 CONNECT with a session of 100 seconds, and a will to `t` that waits for 20.
const CONNECT_5: &[u8] =
    b"\x10\x22\0\x04MQTT\x05\x04\0\0\x05\x11\0\0\0\x64\0\x01c\x05\x18\0\0\0\x14\0\x01t\0\x04will";
const SUBSCRIBE: &[u8] = b"\x82\x06\0\x01\0\x01#\x01";
const SUBSCRIBE_5: &[u8] = b"\x82\x09\0\x01\x02\x0b\x07\0\x01#\x02";

#[tokio::test(start_paused = true)]
async fn a_handshake_has_a_time_limit() {
    let client = open_and_send(&start().0, &connect(0)[..5], 0).await;
    assert_eq!(rest(client).await, (vec![], HANDSHAKE_TIME.as_secs()));
}

#[tokio::test(start_paused = true)]
async fn a_failed_login_is_slowed() {
    let began = Instant::now();
    let login = packet(0x10, &[b"\0\x04MQTT\x04\x82\0\0\0\0\0\x01u"]);
    assert_eq!(rest(open_and_send(&start().0, &login, 0).await).await.0, [0x20, 2, 0, 4]);
    assert!(began.elapsed() >= LOGIN_PENALTY);
}

#[tokio::test(start_paused = true)]
async fn silence_ends_a_connection_half_a_keep_alive_late_and_sends_its_will() {
    let (broker, app) = start();
    let mut client = open_and_send(&broker, &connect(4), 4).await;
    for _ in 0..3 {
        time::sleep(Duration::from_secs(5)).await;
        client.write_all(&[0xc0, 0]).await.unwrap();
    }
    assert_eq!(rest(client).await, ([0xd0, 0].repeat(3), 6));
    app.time_until(|app| *app.taken.lock() == ["will"]).await;
}

#[tokio::test]
async fn a_reader_that_stalls_is_disconnected() {
    let (broker, app) = start();
    let _client = open_and_send(&broker, &[&connect(0), SUBSCRIBE].concat(), 9).await;
    broker.publish(vec![Message::new("a", vec![0; 2048])]);
    time::pause();
    assert!(app.time_until(|app| !app.taken.lock().is_empty()).await > STALL_TIME / 2);
    assert_eq!(broker.stats().slow_subscribers, 1);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_reads_no_answers_is_not_read() {
    let mut client = open_and_send(&start().0, &connect(0), 4).await;
    let pings = [0xc0, 0].repeat(32 * 1024);
    assert!(time::timeout(STALL_TIME / 2, client.write_all(&pings)).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn large_messages_are_written_to_few_of_an_accounts_clients_at_once() {
    const MESSAGE_BYTES: usize = 1_000_000;
    let broker = start().0;
    let anonymous = packet(0x10, &[b"\0\x04MQTT\x04\x02\0\0\0\0"]);
    let mut waiting = Vec::new();
    for _ in 0..50 {
        waiting.push(open_and_send(&broker, &[&anonymous, SUBSCRIBE].concat(), 9).await);
    }
    broker.publish(vec![Message::new("a", vec![0; MESSAGE_BYTES])]);
    let at_once = CREDENTIAL_OUTPUT_BYTES / MESSAGE_BYTES;
    for expected in [at_once, 50 - at_once] {
        time::sleep(Duration::from_secs(1)).await;
        let served = waiting.extract_if(.., |client| client.read_u8().now_or_never().is_some());
        assert_eq!(served.count(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_will_waits_for_its_delay_and_a_session_for_its_expiry() {
    let (broker, app) = start();
    drop(open_and_send(&broker, &[CONNECT_5, SUBSCRIBE_5].concat(), 1).await);
    assert_eq!(app.time_until(|app| !app.taken.lock().is_empty()).await.as_secs(), 20);
    assert_eq!(app.time_until(|app| app.saved.lock().is_none()).await.as_secs(), 80);
}

#[tokio::test(start_paused = true)]
async fn coming_back_in_time_cancels_a_delayed_will() {
    let (broker, app) = start();
    drop(open_and_send(&broker, CONNECT_5, 1).await);
    time::sleep(Duration::from_secs(10)).await;
    let _back = open_and_send(&broker, CONNECT_5, 1).await;
    time::sleep(Duration::from_secs(1000)).await;
    assert!(app.taken.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_session_expires_on_time_though_the_broker_restarts() {
    let (broker, app) = start();
    drop(open_and_send(&broker, &[&connect(0), SUBSCRIBE].concat(), 9).await);
    broker.stop().await;
    let mut saved = app.saved.lock().clone().unwrap();
    saved.left_at = Some(saved.left_at.unwrap() - SESSION_EXPIRY / 2);

    let broker = Broker::new(app.clone());
    broker.restore(Arc::new(app.clone()), "c".into(), saved).await;
    let lasted = app.time_until(|app| app.saved.lock().is_none()).await;
    assert!(lasted.abs_diff(SESSION_EXPIRY / 2) < Duration::from_secs(3600), "{lasted:?}");
}

/// One of each packet that a client sends. The publishes to `t` say `1`, `2` and `3`.
fn conversation(version: Version) -> Vec<Vec<u8>> {
    let v5 = |bytes: &'static [u8]| version.v5(bytes).unwrap_or_default();
    let properties = v5(b"\x14\x02\0\0\0\x09\x26\0\x01k\0\x01v\x09\0\x01c\x08\0\x01r");
    vec![
        version.v5(CONNECT_5.to_vec()).unwrap_or(connect(0)),
        version.v5(SUBSCRIBE_5).unwrap_or(SUBSCRIBE).to_vec(),
        packet(0x30, &[b"\0\x01t", v5(b"\0"), b"1"]),
        packet(0x33, &[b"\0\x03a/b\0\x01", properties, b"routed"]),
        packet(0x32, &[b"\0\x01t\0\x02", properties, b"2"]),
        packet(0x34, &[b"\0\x01t\0\x03", v5(b"\0"), b"3"]),
        packet(0x62, &[b"\0\x03", v5(b"\0\x04\x1f\0\x01r")]),
        packet(0x40, &[b"\0\x01", v5(b"\0\x04\x1f\0\x01r")]),
        packet(0x50, &[b"\0\x01", v5(b"\0")]),
        packet(0x70, &[b"\0\x01", v5(b"\0\0")]),
        packet(0xa2, &[b"\0\x04", v5(b"\x07\x26\0\x01k\0\x01v"), b"\0\x01#"]),
        packet(0xc0, &[]),
        packet(0xe0, &[v5(b"\0\x05\x11\0\0\0\0")]),
    ]
}

fn versions() -> impl Strategy<Value = Version> {
    prop_oneof![Just(Version::V3), Just(Version::V5)]
}

/// Bytes that mean something to a parser are likelier than others.
fn mutations() -> impl Strategy<Value = Vec<(Index, u8)>> {
    prop::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), 0..5_u8, 0..48_u8]), 1..4)
}

fn mutate(bytes: &mut [u8], mutations: Vec<(Index, u8)>) {
    mutations.into_iter().for_each(|(at, byte)| *at.get_mut(bytes) = byte);
}

/// Sends `bytes` in pieces of at most `piece`, and returns the payloads that the application got.
/// Panics if the connection does.
fn feed(bytes: &[u8], piece: usize) -> Vec<Bytes> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async {
        let (broker, app) = start();
        let (client, server) = duplex(piece);
        let serving = async {
            let opened =
                broker.open(Peer::Local { pid: 1 }, Slot::default(), ready(Ok(server))).await;
            if let Ok((connection, stream)) = opened {
                connection.run(stream).await;
            }
        };
        let (mut reader, mut writer) = tokio::io::split(client);
        let writing = async { writer.write_all(bytes).await.and(writer.shutdown().await).ok() };
        let mut answers = Vec::new();
        tokio::join!(serving, writing, reader.read_to_end(&mut answers)).2.unwrap();
        app.taken.lock().iter().filter(|it| **it != "will").cloned().collect()
    })
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn the_filter_lookup_finds_what_a_scan_finds(
        filters in prop::collection::vec(r"((a|é|\$a||\+)/){0,3}(a|é|\+|#|)", 1..100),
        topic in r"((a|é|\$a|)/){0,3}(a|é|b|)",
    ) {
        let filters: BTreeMap<_, _> = filters.iter().map(|it| (it.as_str().into(), it)).collect();
        let mut found = topic::matching_filters(&filters, &topic);
        found.sort();
        let scanned = filters.values().filter(|filter| topic::matches(&topic, filter));
        prop_assert_eq!(found, scanned.collect::<Vec<_>>());
    }

    #[test]
    fn a_conversation_split_and_cut_anywhere_hands_over_exactly_its_whole_publishes(
        version in versions(), piece in 1..60_usize, cut in any::<Index>(),
    ) {
        let packets = conversation(version);
        let bytes = packets.concat();
        let cut = cut.index(bytes.len() + 1);
        let whole = [(2, "1"), (4, "2"), (5, "3")].into_iter();
        let whole = whole.filter(|(at, _)| packets[..=*at].concat().len() <= cut);
        prop_assert_eq!(feed(&bytes[..cut], piece), whole.map(|it| it.1).collect::<Vec<_>>());
    }

    #[test]
    fn damage_spares_the_broker_and_the_publishes_before_it(
        version in versions(), piece in 1..60_usize, mutations in mutations(),
    ) {
        let packets = conversation(version);
        let mut rest = packets[3..].concat();
        mutate(&mut rest, mutations);
        let taken = feed(&[packets[..3].concat(), rest].concat(), piece);
        prop_assert_eq!(&taken[0], "1");
    }
}

proptest! {
    #![proptest_config(config(30_000))]

    #[test]
    fn no_packet_makes_the_codec_panic(
        version in versions(), which in any::<Index>(), mutations in mutations(), cut in any::<Index>(),
    ) {
        let mut bytes = which.get(&conversation(version)).clone();
        mutate(&mut bytes, mutations);
        // The whole of it, and a shorter packet whose length says so.
        let short = packet(bytes[0], &[&bytes[2..2 + cut.index(bytes.len() - 1)]]);
        for bytes in [bytes, short] {
            let len = match codec::peek(&bytes) {
                Ok(Some(Header::Publish(header))) => header.len,
                Ok(Some(Header::Control { len, .. })) => len,
                Ok(None) | Err(_) => continue,
            };
            prop_assert!(len >= 2);
            bytes.get(..len).map(|whole| version.read(BytesMut::from(whole)));
        }
    }
}
