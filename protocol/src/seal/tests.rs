use serde::de::DeserializeOwned;
use serde_json::Value;

use super::*;

fn vectors(section: &str) -> Vec<Value> {
    let all: Value = serde_json::from_str(include_str!("../../vectors/sealing.json")).unwrap();
    let cases: Vec<_> = field(&all, section);
    assert!(!cases.is_empty());
    cases
}

fn field<T: DeserializeOwned>(case: &Value, key: &str) -> T {
    serde_json::from_value(case[key].clone()).unwrap()
}

fn hex(case: &Value, key: &str) -> Vec<u8> {
    HEXLOWER.decode(field::<String>(case, key).as_bytes()).unwrap()
}

fn open(case: &Value, sealed: &[u8]) -> Option<Vec<u8>> {
    let (key, topic) = (Key::new(&field(case, "secret")), field::<String>(case, "topic"));
    key.open(field(case, "direction"), &topic, &Envelope::parse(sealed)?)
}

#[test]
fn seals_and_opens_the_shared_vectors() {
    for case in vectors("sealed") {
        let key = Key::new(&field(&case, "secret"));
        let (topic, plain): (String, String) = (field(&case, "topic"), field(&case, "plain"));
        let nonce = hex(&case, "nonce").try_into().unwrap();
        let sealed =
            key.seal_with(nonce, Form::Whole, field(&case, "direction"), &topic, plain.as_bytes());
        assert_eq!(key.id().to_string(), case["key_id"]);
        assert_eq!(sealed, hex(&case, "sealed"));
        assert_eq!(sealed.len(), plain.len() + OVERHEAD);
        assert_eq!(open(&case, &sealed), Some(plain.into_bytes()));
    }
}

#[test]
fn splits_and_seals_the_shared_chunks() {
    for case in vectors("chunked") {
        let (key, topic) = (Key::new(&field(&case, "secret")), field::<String>(&case, "topic"));
        let plain = field::<String>(&case, "text").repeat(field(&case, "repeat"));
        let seal = |chunk: Chunk| {
            let (nonce, topic) = ([chunk.index() as u8; 24], chunk_topic(&topic, chunk.index()));
            let direction = field(&case, "direction");
            let sealed = key.seal_with(nonce, Form::Chunk, direction, &topic, &chunk.to_bytes());
            HEXLOWER.encode(&<Sha256 as sha2::Digest>::digest(sealed))
        };
        let digests: Vec<_> =
            Chunk::split(plain.as_bytes(), ChunkSize::Large).unwrap().map(seal).collect();
        assert_eq!(digests, field::<Vec<String>>(&case, "sha256"));
    }
}

#[test]
fn refuses_the_shared_forgeries() {
    for case in vectors("refused") {
        assert_eq!(open(&case, &hex(&case, "sealed")), None, "{}", case["why"]);
    }
}

#[test]
fn no_changed_or_cut_payload_opens() {
    let case = &vectors("sealed")[0];
    let sealed = hex(case, "sealed");
    for at in 0..sealed.len() {
        let mut changed = sealed.clone();
        changed[at] ^= 1;
        assert_eq!(open(case, &changed), None, "byte {at}");
        assert_eq!(open(case, &sealed[..at]), None, "length {at}");
    }
}

#[test]
fn each_seal_has_its_own_nonce() {
    let key = Key::new(&SecretKey::random());
    let seal = || key.seal(Direction::ToHost, "ws/a/inbox", b"same");
    assert_ne!(seal(), seal());
}

#[test]
fn both_sides_of_a_pairing_reach_the_shared_secret() {
    for case in vectors("pairing") {
        for (side, other, sending) in
            [("device", "host", Direction::ToHost), ("host", "device", Direction::ToDevice)]
        {
            let handshake = Handshake::new(field(&case, &format!("{side}_private")));
            assert_eq!(handshake.public_key(), field(&case, &format!("{side}_public")));
            let theirs = field(&case, &format!("{other}_public"));
            let secret = handshake.finish(sending, &field(&case, "invitation"), &theirs);
            assert_eq!(secret, Some(field(&case, "secret")));
        }
    }
}

#[test]
fn a_low_order_point_pairs_nothing() {
    let host = Handshake::new(SecretKey::random());
    assert_eq!(
        host.finish(Direction::ToDevice, &SecretKey::random(), &PublicKey(SecretKey([0; 32]))),
        None
    );
}
