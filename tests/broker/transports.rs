//! TLS, the WebSocket's origins, and listening beyond loopback.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    sync::Arc,
};

use mship_harness::{Site, topic};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::{
    Hub,
    raw::{CONNACK, Client, Connect, VERSIONS, Version::V3, tcp},
};

pub const UPGRADE: [&str; 5] = [
    "Connection: Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Protocol: mqtt",
];

/// The status and body of a GET. `headers` may replace `Host`.
pub fn get(address: SocketAddr, path: &str, headers: &[&str]) -> (u16, String) {
    let host = format!("Host: {address}");
    let host = (!headers.iter().any(|it| it.starts_with("Host"))).then_some(host.as_str());
    get_on(tcp(address), path, &[headers, host.as_slice()].concat())
}

pub fn get_on(mut stream: impl Read + Write, path: &str, headers: &[&str]) -> (u16, String) {
    write!(stream, "GET {path} HTTP/1.1\r\n{}\r\n\r\n", headers.join("\r\n")).unwrap();
    let mut stream = BufReader::new(stream);
    let head: Vec<_> =
        (&mut stream).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
    let length = head.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    stream.take(length.unwrap_or(0)).read_to_string(&mut body).unwrap();
    (head[0].split(' ').nth(1).unwrap().parse().unwrap(), body)
}

/// A hub with a certificate for `localhost`, which is `cert.pem` in the workspace.
pub fn tls_hub() -> Hub {
    let site = Site::new();
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    fs::write(site.folder.join("cert.pem"), made.cert.pem()).unwrap();
    fs::write(site.folder.join("key.pem"), made.signing_key.serialize_pem()).unwrap();
    Hub::at(site, &["--tls-cert", "cert.pem", "--tls-key", "key.pem"])
}

pub fn tls(hub: &Hub, address: SocketAddr) -> StreamOwned<ClientConnection, TcpStream> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(hub.site.folder.join("cert.pem")).unwrap()).unwrap();
    #[expect(deprecated, reason = "the provider that the binary has")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = Arc::new(config.unwrap().with_root_certificates(roots).with_no_client_auth());
    let connection = ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
    StreamOwned::new(connection, tcp(address))
}

#[test]
fn with_a_certificate_both_ports_speak_only_tls() {
    let hub = tls_hub();
    let _stalled = [tcp(hub.serve.mqtt), tcp(hub.serve.http)];
    for version in VERSIONS {
        let mut client = Connect::new(version, &hub.operator).on(tls(&hub, hub.serve.mqtt));
        client.subscribe(&topic("change"), 1);
        let text = "x".repeat(200_000);
        client.publish(&topic("inbox"), text.as_str(), 1);
        assert_eq!(client.receive().json()["message"]["text"], text);
    }
    assert_eq!(get_on(tls(&hub, hub.serve.http), "/healthz", &["Host: localhost"]).0, 200);

    let mut plain = Client::on(V3, tcp(hub.serve.mqtt));
    plain.write(&Connect::new(V3, &hub.operator).encode());
    assert_eq!(plain.next(CONNACK), None);
}

#[test]
fn a_bad_certificate_is_a_clear_failure() {
    let site = Site::new();
    fs::write(site.folder.join("junk.pem"), "junk").unwrap();
    let serve = |flags: &[&str]| site.run(&[&["serve"], flags].concat());
    serve(&["--tls-cert", "junk.pem"]).fails(1, "go together");
    serve(&["--tls-cert", "missing.pem", "--tls-key", "junk.pem"]).fails(1, "missing.pem");
    serve(&["--tls-cert", "junk.pem", "--tls-key", "junk.pem"]).fails(1, "junk.pem");
}

#[test]
fn leaving_loopback_without_tls_takes_a_flag_that_says_insecure() {
    let site = Site::new();
    // Set aside for documentation, so no machine has it, and nothing is ever listened on.
    let (outside, inside) = ("192.0.2.1:0", "127.0.0.1:0");
    for [http, mqtt] in [[outside, inside], [inside, outside]] {
        let serve = ["serve", "--http", http, "--mqtt", mqtt];
        site.run(&serve).fails(1, "--insecure-listen");
        site.run(&[&serve[..], &["--insecure-listen"]].concat()).fails(1, "cannot listen on");
    }
}

#[test]
fn a_foreign_page_gets_no_websocket() {
    let hub = Hub::with(&["--public-url", "https://laptop.example/mship"]);
    let status = |more: &[&str]| get(hub.serve.http, "/mqtt", &[&UPGRADE, more].concat()).0;
    assert_eq!(status(&[]), 101);
    assert_eq!(status(&[&format!("Origin: http://{}", hub.serve.http)]), 101);
    assert_eq!(status(&["Origin: https://laptop.example"]), 101);
    assert_eq!(status(&["Origin: https://other.example"]), 403);
    assert_eq!(status(&["Origin: null"]), 403);
    assert_eq!(status(&["Origin: http://rebound.example:1", "Host: rebound.example:1"]), 403);
}
