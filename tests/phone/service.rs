//! A stand-in for a push service, on loopback, with one browser subscribed. It checks each request
//! as a real one would, and decrypts with another implementation than the one that encrypts.

use std::{
    net::TcpListener,
    sync::mpsc::{self, Receiver},
};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use data_encoding::BASE64URL_NOPAD as BASE64;
use jiff::Timestamp;
use mship_harness::{PATIENCE, Peer, text};
use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use serde_json::{Value, json};
use tokio::{runtime::Runtime, sync::oneshot};
use web_push_native::{
    Auth,
    p256::{SecretKey, elliptic_curve::sec1::ToEncodedPoint},
};

use crate::call;

const AUTH: [u8; 16] = [9; 16];

pub struct Service {
    pub origin: String,
    /// The VAPID key that the subscription is bound to.
    host_key: String,
    requests: Receiver<(HeaderMap, Bytes, oneshot::Sender<Response>)>,
    _runtime: Runtime,
}

/// A request that has no answer yet.
pub struct Push {
    pub payload: Value,
    pub authorization: String,
    answer: oneshot::Sender<Response>,
}

fn browser_key() -> SecretKey {
    SecretKey::from_slice(&[7; 32]).unwrap()
}

pub fn subscription(endpoint: &str) -> Value {
    let point = browser_key().public_key().to_encoded_point(false);
    let keys = json!({"p256dh": BASE64.encode(point.as_bytes()), "auth": BASE64.encode(&AUTH)});
    json!({"endpoint": endpoint, "keys": keys})
}

impl Service {
    pub fn start() -> Service {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let (arrivals, requests) = mpsc::channel();
        let router = Router::new().fallback(async move |headers: HeaderMap, body: Bytes| {
            let (answer, answered) = oneshot::channel();
            arrivals.send((headers, body, answer)).ok();
            answered.await.unwrap_or(StatusCode::SERVICE_UNAVAILABLE.into_response())
        });
        let runtime = Runtime::new().unwrap();
        runtime.spawn(async {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
        });
        Service { origin, host_key: String::new(), requests, _runtime: runtime }
    }

    #[track_caller]
    pub fn subscribe(&mut self, phone: &mut Peer) {
        self.host_key = text(&call(phone, "push_key", json!({})), "key");
        call(phone, "push_subscribe", subscription(&format!("{}/send/secret-path", self.origin)));
    }

    #[track_caller]
    pub fn next(&self) -> Push {
        let (headers, body, answer) = self.requests.recv_timeout(PATIENCE).expect("no push came");
        let header = |name| headers[name].to_str().unwrap();
        assert_eq!((header("content-encoding"), header("urgency")), ("aes128gcm", "high"));
        assert!((1..=30 * 86_400).contains(&header("ttl").parse::<u32>().unwrap()));
        assert!(body.len() <= 4096, "{} bytes", body.len());
        self.verify(header("authorization"));

        let plain = web_push_native::decrypt(body.into(), &browser_key(), &Auth::from(AUTH));
        let payload = serde_json::from_slice(&plain.unwrap()).unwrap();
        Push { payload, authorization: header("authorization").to_owned(), answer }
    }

    /// The next push, which must have this body.
    #[track_caller]
    pub fn expect(&self, body: &str) -> Push {
        let push = self.next();
        assert_eq!(push.payload["body"], body);
        push
    }

    /// Meaningful only once something that would have come later has come.
    pub fn has_nothing(&self) -> bool {
        self.requests.try_recv().is_err()
    }

    #[track_caller]
    fn verify(&self, authorization: &str) {
        let decode = |text: &str| BASE64.decode(text.as_bytes()).unwrap();
        let parse = |text| serde_json::from_slice::<Value>(&decode(text)).unwrap();
        let (token, key) =
            authorization.strip_prefix("vapid t=").unwrap().split_once(", k=").unwrap();
        assert_eq!(key, self.host_key);
        let (signed, signature) = token.rsplit_once('.').unwrap();
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, decode(key));
        key.verify(signed.as_bytes(), &decode(signature)).expect("a bad signature");

        let (head, claims) = signed.split_once('.').unwrap();
        let (head, claims) = (parse(head), parse(claims));
        assert_eq!((&head["alg"], &claims["aud"]), (&json!("ES256"), &json!(self.origin)));
        let left = claims["exp"].as_i64().unwrap() - Timestamp::now().as_second();
        assert!((1..=86_400).contains(&left), "{claims}");
        let subject = text(&claims, "sub");
        assert!(subject.starts_with("mailto:") && !subject.contains("local"), "{subject}");
    }
}

impl Push {
    pub fn accept(self) -> Value {
        self.answer(StatusCode::CREATED)
    }

    /// Gives the payload.
    pub fn answer(self, response: impl IntoResponse) -> Value {
        self.answer.send(response.into_response()).ok();
        self.payload
    }
}
