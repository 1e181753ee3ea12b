//! An operator that writes ahead of its receipts, and resends until each has come.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    sync::atomic::Ordering::SeqCst,
    thread,
    time::{Duration, Instant},
};

use mship_harness::{PATIENCE, files::describe, topic};
use rumqttc::{Client, Event, MqttOptions, Packet, QoS};
use serde_json::{Value, json};

use crate::{World, files, history::seq};

/// How many messages are written before their receipts have come.
const AHEAD: usize = 4;
/// After so long with no news, the sender distrusts its connection.
const SILENCE: Duration = Duration::from_millis(700);
/// A person's pace, roughly; it keeps a long run's history small enough to check.
const PAUSE: Duration = Duration::from_millis(15);
const THREAD_LENGTH: u64 = 8;
const FILE_EVERY: u64 = 13;

#[derive(Clone, Copy, PartialEq)]
pub enum Resends {
    SameId,
    /// Defeats deduplication, to show that the checker can fail.
    FreshId,
}

struct Sender<'a> {
    world: &'a World<'a>,
    name: String,
    resends: Resends,
    /// It is unsealed there, and so can send no files.
    external: Option<SocketAddr>,
    random: fastrand::Rng,
    written: u64,
    outbox: VecDeque<Value>,
}

pub fn run(world: &World, number: usize, resends: Resends, random: fastrand::Rng) {
    let name = format!("s{number}");
    let external = world.external.filter(|_| number % 2 == 1);
    let mut sender =
        Sender { world, name, resends, external, random, written: 0, outbox: VecDeque::new() };
    let mut troubled = Instant::now();
    while !sender.is_done() {
        if !world.calm.load(SeqCst) {
            troubled = Instant::now();
        }
        assert!(troubled.elapsed() < PATIENCE, "no receipts for {:?}", sender.outbox);
        sender.connect(external.unwrap_or_else(|| *world.embedded.lock().unwrap()));
        thread::sleep(PAUSE);
    }
}

impl Sender<'_> {
    fn is_done(&self) -> bool {
        self.written > 0 && self.outbox.is_empty() && self.world.calm.load(SeqCst)
    }

    /// Works through one connection, for as long as it lasts.
    fn connect(&mut self, broker: SocketAddr) -> Option<()> {
        let mut options = MqttOptions::new(&self.name, broker.ip().to_string(), broker.port());
        options.set_credentials(&self.world.login.username, &self.world.login.password);
        let (client, mut connection) = Client::new(options, 64);
        client.try_subscribe(topic("receipt"), QoS::AtLeastOnce).ok()?;
        let (mut posted, mut heard) = (0, Instant::now());
        while !self.is_done() {
            let began = Instant::now();
            self.write();
            // An upload is no silence.
            heard += began.elapsed();
            for message in self.outbox.range(posted..) {
                let mut again = message.clone();
                if self.resends == Resends::FreshId {
                    again["id"] = format!("again-{}", self.random.u64(..)).into();
                }
                let repeats = self.resends == Resends::FreshId || self.random.u8(..5) == 0;
                for copy in [message].into_iter().chain(repeats.then_some(&again)) {
                    client
                        .try_publish(topic("inbox"), QoS::AtLeastOnce, false, copy.to_string())
                        .ok()?;
                }
            }
            posted = self.outbox.len();
            let event =
                connection.recv_timeout(SILENCE.checked_sub(heard.elapsed())?).ok()?.ok()?;
            if let Event::Incoming(Packet::Publish(publish)) = event
                && self.settle(&serde_json::from_slice(&publish.payload).unwrap())
            {
                thread::sleep(PAUSE);
                (posted, heard) = (self.outbox.len(), Instant::now());
            }
        }
        Some(())
    }

    fn write(&mut self) {
        while self.outbox.len() < AHEAD && (self.written == 0 || !self.world.calm.load(SeqCst)) {
            let words = format!("{} {}", self.name, self.written);
            let has_file = self.external.is_none() && self.written.is_multiple_of(FILE_EVERY);
            let file = has_file.then(|| self.upload(&words));
            let (number, id) = (self.written, |number| format!("{}-{number}-x", self.name));
            let opening = number - number % THREAD_LENGTH;
            // Every other thread is addressed, and the first always is.
            let is_addressed = number % (2 * THREAD_LENGTH) == 0;
            let to = self.random.choice(&self.world.addressees).filter(|_| is_addressed);
            self.world
                .history
                .lock()
                .unwrap()
                .addressed
                .extend(to.map(|(agent, _)| (id(number), *agent)));
            self.outbox.push_back(json!({
                "files": file.map(|file| [file]),
                "to": to.map(|(_, id)| id),
                "id": id(number),
                "prev": number.checked_sub(1).map(id),
                "thread_id": (opening != number).then(|| id(opening)),
                "text": words,
            }));
            self.written += 1;
        }
    }

    /// Uploads a file for the message `words`. Once it is whole, no fault may lose it.
    fn upload(&mut self, words: &str) -> Value {
        let name = files::random_name(&mut self.random);
        let (file, began) = (describe(&name, &name, files::bytes_of(&name).len()), Instant::now());
        let embedded = || *self.world.embedded.lock().unwrap();
        while files::upload(embedded(), &self.world.login, &file).is_none() {
            assert!(began.elapsed() < PATIENCE, "cannot upload {file}");
            thread::sleep(PAUSE);
        }
        self.world.history.lock().unwrap().attached.insert(words.to_owned(), name);
        file
    }

    /// Says whether the receipt was for a message in the outbox.
    fn settle(&mut self, receipt: &Value) -> bool {
        let at = self.outbox.iter().position(|message| message["id"] == receipt["id"]);
        let Some(message) = at.and_then(|at| self.outbox.remove(at)) else { return false };
        assert_eq!(receipt["status"], "stored", "{receipt}");
        let words = mship_harness::text(&message, "text");
        self.world.history.lock().unwrap().acknowledged.insert(words, seq(receipt));
        true
    }
}
