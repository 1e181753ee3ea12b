//! One load generator for MQTT and HTTP: a blocking socket and a thread for each connection.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    sync::Barrier,
    thread,
    time::{Duration, Instant},
};

use bytes::{Buf, BytesMut};
use mship_harness::{Credential, PATIENCE};
use rumqttc::{Connect, ConnectReturnCode, Packet, Publish, QoS, Subscribe};

/// Where messages are published.
#[derive(Clone)]
pub enum Target {
    /// A publish at QoS 1, acknowledged by its PUBACK.
    Mqtt { address: SocketAddr, login: Option<Credential>, topic: String },
    /// A POST, acknowledged by status 200.
    Http { address: SocketAddr },
}

pub struct Connection {
    target: Target,
    stream: TcpStream,
    outgoing: BytesMut,
    incoming: BytesMut,
    last_id: u16,
}

impl Target {
    pub fn connect(&self) -> Connection {
        let (Target::Mqtt { address, .. } | Target::Http { address }) = self;
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let (outgoing, incoming) = Default::default();
        let mut connection =
            Connection { target: self.clone(), stream, outgoing, incoming, last_id: 0 };
        if let Target::Mqtt { login, .. } = self {
            let mut connect = Connect::new("");
            connect.keep_alive = 3600;
            login.as_ref().map(|login| connect.set_login(&login.username, &login.password));
            connect.write(&mut connection.outgoing).unwrap();
            connection.flush();
            connection.acknowledgements();
        }
        connection
    }

    /// Acknowledged messages a second, with `window` in flight on each of `connections`.
    pub fn throughput(&self, connections: usize, window: usize, span: Duration, text: &str) -> f64 {
        let ready = Barrier::new(connections);
        let drive = || {
            let mut connection = self.connect();
            ready.wait();
            let (began, mut in_flight, mut done) = (Instant::now(), 0, 0);
            while in_flight > 0 || began.elapsed() < span {
                if began.elapsed() < span {
                    connection.send(text, window - in_flight);
                    in_flight = window;
                }
                let count = connection.acknowledgements();
                (in_flight, done) = (in_flight - count, done + count);
            }
            (done, began.elapsed())
        };
        thread::scope(|scope| {
            let drivers: Vec<_> = (0..connections).map(|_| scope.spawn(drive)).collect();
            let (done, took): (Vec<_>, Vec<_>) =
                drivers.into_iter().map(|it| it.join().unwrap()).unzip();
            done.iter().sum::<usize>() as f64 / took.iter().max().unwrap().as_secs_f64()
        })
    }
}

impl Connection {
    /// Writes `count` messages at once. In each, `{id}` becomes a fresh random id.
    pub fn send(&mut self, text: &str, count: usize) {
        for _ in 0..count {
            let text = text.replace("{id}", &format!("{:016x}", fastrand::u64(..)));
            match &self.target {
                Target::Mqtt { topic, .. } => {
                    let mut publish = Publish::new(topic, QoS::AtLeastOnce, text);
                    self.last_id = self.last_id % u16::MAX + 1;
                    publish.pkid = self.last_id;
                    publish.write(&mut self.outgoing).unwrap();
                }
                Target::Http { address } => {
                    let head = format!("POST /bench HTTP/1.1\r\nHost: {address}\r\n");
                    let post = format!("{head}Content-Length: {}\r\n\r\n{text}", text.len());
                    self.outgoing.extend_from_slice(post.as_bytes());
                }
            }
        }
        self.flush();
    }

    /// Waits for acknowledgements, and counts those that have come.
    pub fn acknowledgements(&mut self) -> usize {
        loop {
            let mut chunk = [0; 16 * 1024];
            let read = self.stream.read(&mut chunk).unwrap();
            assert!(read > 0, "the server closed the connection");
            self.incoming.extend_from_slice(&chunk[..read]);
            if let count @ 1.. = std::iter::from_fn(|| self.take_one()).count() {
                return count;
            }
        }
    }

    /// Subscribes at QoS 0, and reads nothing more.
    pub fn follow(mut self, filter: &str) -> Connection {
        let subscribe = Subscribe { pkid: 1, ..Subscribe::new(filter, QoS::AtMostOnce) };
        subscribe.write(&mut self.outgoing).unwrap();
        self.flush();
        self.stream.read_exact(&mut [0; 5]).unwrap();
        self
    }

    pub fn round_trip(&mut self, text: &str) -> Duration {
        crate::timing::time(|| {
            self.send(text, 1);
            self.acknowledgements();
        })
    }

    fn take_one(&mut self) -> Option<()> {
        if let Target::Mqtt { .. } = self.target {
            match Packet::read(&mut self.incoming, 1024).ok()? {
                Packet::ConnAck(ack) => assert_eq!(ack.code, ConnectReturnCode::Success),
                packet => assert!(matches!(packet, Packet::PubAck(_)), "{packet:?}"),
            }
            return Some(());
        }
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head) = response.parse(&self.incoming).unwrap() else {
            return None;
        };
        assert_eq!(response.code, Some(200));
        let length = response.headers.iter().find(|header| header.name == "Content-Length");
        let whole = head + str::from_utf8(length.unwrap().value).unwrap().parse::<usize>().unwrap();
        (self.incoming.len() >= whole).then(|| self.incoming.advance(whole))
    }

    fn flush(&mut self) {
        self.stream.write_all(&self.outgoing).unwrap();
        self.outgoing.clear();
    }
}
