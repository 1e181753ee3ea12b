//! End-to-end sealing between a device and its host, for brokers that neither trusts.
//!
//! `docs/sealing.md` gives the format, and `vectors/sealing.json` has examples to test against.

mod chunk;

use std::fmt;

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use data_encoding::{BASE64URL_NOPAD, HEXLOWER};
use hkdf::Hkdf;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use x25519_dalek::StaticSecret;

use crate::id::random_bytes;
pub use chunk::{Chunk, ChunkSize, Reassembled, Reassembler, chunk_topic, message_topic};

/// No UTF-8 text has this byte, so nothing unsealed begins with it. The [`Form`] follows.
const MAGIC: u8 = 0xff;
const ID_BYTES: usize = 8;
const NONCE_BYTES: usize = 24;
const TAG_BYTES: usize = 16;

/// How much longer a payload is once it is sealed.
pub const OVERHEAD: usize = 2 + ID_BYTES + NONCE_BYTES + TAG_BYTES;

pub type Nonce = [u8; NONCE_BYTES];

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    ToHost = 1,
    ToDevice = 2,
}

/// What an envelope holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Whole = 1,
    Chunk = 2,
}

/// What a device says in each sealed request about how it wants to be sent things.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preferences {
    /// It can put chunks together.
    pub chunks: bool,
    /// It reads `reply` and `report`, which repeat what `change` has.
    pub replies: bool,
}

impl Default for Preferences {
    fn default() -> Preferences {
        Preferences { chunks: false, replies: true }
    }
}

/// 32 bytes, in base64url on the wire. `Debug` hides them.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[cfg_attr(test, derive(ts_rs::TS), ts(type = "string"))]
pub struct SecretKey([u8; 32]);

/// An X25519 public key, which has the same form on the wire.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PublicKey(SecretKey);

impl SecretKey {
    pub fn random() -> SecretKey {
        SecretKey(random_bytes())
    }
}

impl TryFrom<String> for SecretKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<SecretKey, Self::Error> {
        let bytes = BASE64URL_NOPAD.decode(text.as_bytes()).ok().and_then(|it| it.try_into().ok());
        bytes.map(SecretKey).ok_or("expected 32 bytes in base64url")
    }
}

impl From<SecretKey> for String {
    fn from(key: SecretKey) -> String {
        BASE64URL_NOPAD.encode(&key.0)
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretKey(..)")
    }
}

/// Names a key in public. It is hexadecimal in topics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyId([u8; ID_BYTES]);

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        HEXLOWER.encode_display(&self.0).fmt(f)
    }
}

/// What one device shares with its host, or an invitation with whoever holds it.
#[derive(Clone)]
pub struct Key {
    id: KeyId,
    cipher: XChaCha20Poly1305,
}

impl Key {
    pub fn new(secret: &SecretKey) -> Key {
        let cipher: [u8; 32] = derive(None, &secret.0, &[b"mship/1 cipher"]);
        let id = KeyId(derive(None, &secret.0, &[b"mship/1 id"]));
        Key { id, cipher: XChaCha20Poly1305::new(&cipher.into()) }
    }

    pub fn id(&self) -> KeyId {
        self.id
    }

    pub fn seal(&self, direction: Direction, topic: &str, plain: &[u8]) -> Vec<u8> {
        self.seal_with(random_bytes(), Form::Whole, direction, topic, plain)
    }

    pub fn seal_chunk(&self, direction: Direction, topic: &str, chunk: Chunk) -> Vec<u8> {
        self.seal_with(random_bytes(), Form::Chunk, direction, topic, &chunk.to_bytes())
    }

    /// The payloads to publish for `plain`, in order, where all go on one topic.
    pub fn seal_chunked(
        &self,
        direction: Direction,
        topic: &str,
        plain: &[u8],
        size: ChunkSize,
    ) -> Vec<Vec<u8>> {
        match Chunk::split(plain, size) {
            Some(chunks) => chunks.map(|chunk| self.seal_chunk(direction, topic, chunk)).collect(),
            None => vec![self.seal(direction, topic, plain)],
        }
    }

    fn seal_with(
        &self,
        nonce: Nonce,
        form: Form,
        direction: Direction,
        topic: &str,
        msg: &[u8],
    ) -> Vec<u8> {
        let aad = &self.associated_data(form, direction, topic);
        let body = self.cipher.encrypt(&nonce.into(), Payload { msg, aad });
        [
            &[MAGIC, form as u8][..],
            &self.id.0,
            &nonce,
            &body.expect("a packet is far below 256 GiB"),
        ]
        .concat()
    }

    /// Returns none unless it was sealed with this key, for this direction and this topic.
    pub fn open(&self, direction: Direction, topic: &str, sealed: &Envelope) -> Option<Vec<u8>> {
        let aad = &self.associated_data(sealed.form, direction, topic);
        let plain = self.cipher.decrypt(&sealed.nonce.into(), Payload { msg: sealed.body, aad });
        plain.ok().filter(|_| sealed.key == self.id)
    }

    fn associated_data(&self, form: Form, direction: Direction, topic: &str) -> Vec<u8> {
        [&[MAGIC, form as u8][..], &self.id.0, &[direction as u8], topic.as_bytes()].concat()
    }
}

/// A payload that has the form of a sealed one. Only [`Key::open`] says whether it is genuine.
pub struct Envelope<'a> {
    pub form: Form,
    pub key: KeyId,
    pub nonce: Nonce,
    body: &'a [u8],
}

impl<'a> Envelope<'a> {
    pub fn parse(payload: &'a [u8]) -> Option<Envelope<'a>> {
        let (form, rest) = match payload {
            [MAGIC, 1, rest @ ..] => (Form::Whole, rest),
            [MAGIC, 2, rest @ ..] => (Form::Chunk, rest),
            _ => return None,
        };
        let (key, rest) = rest.split_first_chunk()?;
        let (nonce, body) = rest.split_first_chunk()?;
        Some(Envelope { form, key: KeyId(*key), nonce: *nonce, body })
    }
}

/// One side's half of the X25519 exchange at pairing. Both halves are thrown away afterwards, so
/// the invitation and a recording of the exchange together still do not give the device's key.
pub struct Handshake(StaticSecret);

impl Handshake {
    pub fn new(private: SecretKey) -> Handshake {
        Handshake(private.0.into())
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(SecretKey(x25519_dalek::PublicKey::from(&self.0).to_bytes()))
    }

    /// The device's secret. `sending` is the direction in which this side sends. Returns none if
    /// `theirs` is one of the points that would make the result known to all.
    pub fn finish(
        self,
        sending: Direction,
        invitation: &SecretKey,
        theirs: &PublicKey,
    ) -> Option<SecretKey> {
        let (PublicKey(ours), PublicKey(theirs)) = (self.public_key(), theirs);
        let (device, host) = match sending {
            Direction::ToHost => (&ours, theirs),
            Direction::ToDevice => (theirs, &ours),
        };
        let shared = self.0.diffie_hellman(&theirs.0.into());
        let info: [&[u8]; 3] = [b"mship/1 device", &device.0, &host.0];
        let secret = SecretKey(derive(Some(&invitation.0), shared.as_bytes(), &info));
        shared.was_contributory().then_some(secret)
    }
}

fn derive<const N: usize>(salt: Option<&[u8]>, secret: &[u8], info: &[&[u8]]) -> [u8; N] {
    let mut output = [0; N];
    let expanded = Hkdf::<Sha256>::new(salt, secret).expand_multi_info(info, &mut output);
    expanded.expect("HKDF gives up to 8,160 bytes");
    output
}

#[cfg(test)]
mod tests;
