//! The files that senders and agents attach. A file's name is `SEED-SIZE`, and so says what it holds.

use std::{collections::HashMap, net::SocketAddr, time::Duration};

use data_encoding::BASE64;
use mship_harness::{Credential, files::content, text, topic};
use rumqttc::{Client, Event, MqttOptions, Packet, QoS};
use serde_json::{Value, json};

/// Small, so that a kill can come between two, and no divisor of the host's blocks.
const PART_BYTES: usize = 30_000;

const SILENCE: Duration = Duration::from_secs(2);

pub fn random_name(random: &mut fastrand::Rng) -> String {
    let most = if random.bool() { 2000 } else { 300_000 };
    format!("{}-{}", random.u64(..), random.usize(..most))
}

pub fn bytes_of(name: &str) -> Vec<u8> {
    let (seed, size) = name.split_once('-').unwrap();
    content(seed.parse().unwrap(), size.parse().unwrap())
}

/// Goes on with an upload through one connection. Returns none if that ends before the file is whole.
pub fn upload(broker: SocketAddr, login: &Credential, file: &Value) -> Option<()> {
    let mut options = MqttOptions::new("", broker.ip().to_string(), broker.port());
    options.set_credentials(&login.username, &login.password);
    options.set_max_packet_size(1 << 20, 1 << 20);
    let (client, mut connection) = Client::new(options, 8);
    connection.eventloop.network_options.set_tcp_nodelay(true);
    client.try_subscribe(topic("response/files"), QoS::AtMostOnce).ok()?;
    let bytes = bytes_of(&text(file, "name"));
    let mut part = 0..0;
    loop {
        let request =
            json!({"id": "r", "op": "upload", "args": {"file": file, "offset": part.start}});
        let payload = [request.to_string().as_bytes(), &[0], &bytes[part]].concat();
        client.try_publish(topic("request/files"), QoS::AtMostOnce, false, payload).ok()?;
        let response: Value = loop {
            if let Event::Incoming(Packet::Publish(it)) =
                connection.recv_timeout(SILENCE).ok()?.ok()?
            {
                break serde_json::from_slice(&it.payload).unwrap();
            }
        };
        let received =
            response["result"]["received"].as_u64().unwrap_or_else(|| panic!("{response}"));
        part = received as usize..bytes.len().min(received as usize + PART_BYTES);
        if part.is_empty() {
            return Some(());
        }
    }
}

/// The bytes of each file in an export, by name.
pub fn exported(parts: &[Value]) -> HashMap<String, Vec<u8>> {
    let mut files: HashMap<_, Vec<u8>> = HashMap::new();
    for part in parts {
        let data = BASE64.decode(text(part, "data").as_bytes()).unwrap();
        files.entry(text(&part["file"], "name")).or_default().extend(data);
    }
    files
}
