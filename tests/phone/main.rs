//! The host's side of the phone, through the real binary: the app's files, pairing, push and agents' changes.

mod app;
mod changes;
mod ntfy;
mod pairing;
mod push;
mod service;

use mship_harness::{PATIENCE, Peer, Site};
use mship_protocol::VERSION;
use reqwest::blocking::Client;
use rumqttc::{MqttOptions, Transport};
use serde_json::{Value, json};

fn http() -> Client {
    #[expect(deprecated, reason = "ring is the one provider that is built")]
    rustls::crypto::ring::default_provider().install_default().ok();
    // Nothing here is HTTPS, and a machine may have no certificates.
    Client::builder().tls_certs_only([]).no_proxy().timeout(PATIENCE).build().unwrap()
}

/// Makes a request that must succeed, and gives its result.
#[track_caller]
fn call(peer: &mut Peer, op: &str, args: Value) -> Value {
    let response = peer.request(op, args);
    assert_eq!(response["error"], Value::Null, "{op}");
    response["result"].clone()
}

/// How each route last fared, as a command on the host would learn it.
fn push_status(site: &Site) -> Value {
    let mut options = MqttOptions::new("", site.home.join("serve.sock").to_string_lossy(), 0);
    options.set_transport(Transport::Unix);
    call(&mut Peer::with_options(options), &format!("push_status@{VERSION}"), json!({}))
}
