//! Web Push: the host's VAPID key (RFC 8292) and the encryption of a payload (RFC 8291).

use std::time::Duration;

use data_encoding::BASE64URL_NOPAD;
use jiff::Timestamp;
use mship_bridge::{BridgeError, Core, push};
use mship_protocol::{Secret, requests::push::Subscription, to_json};
use ring::{
    aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    agreement::{ECDH_P256, EphemeralPrivateKey, UnparsedPublicKey, agree_ephemeral},
    error::Unspecified,
    hkdf::{HKDF_SHA256, KeyType, Salt},
    rand::{self, SystemRandom},
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair},
};
use serde_json::json;
use url::{Origin, Url};

/// Apple refuses a subject with a local name, and a real one would tell the service who we are.
const SUBJECT: &str = "mailto:mship@example.com";

/// Services take up to a day, and Apple wants a token reused for an hour at least.
const TOKEN_LIFETIME: Duration = Duration::from_hours(12);
const TOKEN_REUSE: Duration = Duration::from_hours(6);

const RECORD_BYTES: u32 = 4096;
const AUTH_BYTES: usize = 16;

#[derive(Debug, thiserror::Error)]
#[error("the keys must be a P-256 point and {AUTH_BYTES} bytes, in base64url")]
pub struct BadKeys;

impl From<Unspecified> for BadKeys {
    fn from(_: Unspecified) -> BadKeys {
        BadKeys
    }
}

/// `payload` as the one record of an `aes128gcm` body.
pub fn encrypt(
    Subscription { keys, .. }: &Subscription,
    payload: &[u8],
) -> Result<Vec<u8>, BadKeys> {
    let (theirs, auth) = (decode(&keys.p256dh)?, decode(&keys.auth)?);
    let auth: [u8; AUTH_BYTES] = auth.try_into().map_err(|_| BadKeys)?;
    let random = SystemRandom::new();
    let private = EphemeralPrivateKey::generate(&ECDH_P256, &random)?;
    let ours = private.compute_public_key()?;
    let salt: [u8; 16] = rand::generate(&random)?.expose();

    let info = [b"WebPush: info\0", &*theirs, ours.as_ref()];
    let peer = UnparsedPublicKey::new(&ECDH_P256, &theirs);
    let secret: [u8; 32] = agree_ephemeral(private, &peer, |it| derive(&auth, it, &info))??;
    let key: [u8; 16] = derive(&salt, &secret, &[b"Content-Encoding: aes128gcm\0"])?;
    let nonce = derive(&salt, &secret, &[b"Content-Encoding: nonce\0"])?;

    // The byte 2 ends the last record.
    let mut record = [payload, &[2]].concat();
    LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &key)?).seal_in_place_append_tag(
        Nonce::assume_unique_for_key(nonce),
        Aad::empty(),
        &mut record,
    )?;
    let key_id = ours.as_ref();
    Ok([&salt[..], &RECORD_BYTES.to_be_bytes(), &[key_id.len() as u8], key_id, &record].concat())
}

fn decode(text: &str) -> Result<Vec<u8>, BadKeys> {
    BASE64URL_NOPAD.decode(text.trim_end_matches('=').as_bytes()).map_err(|_| BadKeys)
}

/// HKDF with SHA-256.
fn derive<const N: usize>(salt: &[u8], secret: &[u8], info: &[&[u8]]) -> Result<[u8; N], BadKeys> {
    struct Length(usize);
    impl KeyType for Length {
        fn len(&self) -> usize {
            self.0
        }
    }
    let mut derived = [0; N];
    Salt::new(HKDF_SHA256, salt).extract(secret).expand(info, Length(N))?.fill(&mut derived)?;
    Ok(derived)
}

fn generate_key() -> Secret {
    let pkcs8 = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new());
    BASE64URL_NOPAD.encode(pkcs8.expect("the system has a source of randomness").as_ref()).into()
}

/// The key by which push services know this host.
pub struct Vapid(EcdsaKeyPair);

/// An `Authorization` header for one push service.
pub struct Token {
    pub header: String,
    audience: Origin,
    made: Timestamp,
}

impl Vapid {
    /// The stored key, made now if there is none.
    pub fn load(core: &mut Core) -> Result<Vapid, BridgeError> {
        let pkcs8 = decode(push::key(core, generate_key)?.expose()).unwrap_or_default();
        let key = EcdsaKeyPair::from_pkcs8(&ES256, &pkcs8, &SystemRandom::new());
        Ok(Vapid(key.map_err(|error| core.damaged(format!("the push key: {error}")))?))
    }

    pub fn public_key(&self) -> String {
        BASE64URL_NOPAD.encode(self.0.public_key().as_ref())
    }

    /// A token for `endpoint`: the `old` one if that will still do.
    pub fn token(&self, endpoint: &Url, now: Timestamp, old: Option<Token>) -> Token {
        let audience = endpoint.origin();
        let is_good = |old: &Token| {
            old.audience == audience && (old.made..old.made + TOKEN_REUSE).contains(&now)
        };
        if let Some(old) = old.filter(is_good) {
            return old;
        }
        let expiry = (now + TOKEN_LIFETIME).as_second();
        let claims = json!({"aud": audience.ascii_serialization(), "exp": expiry, "sub": SUBJECT});
        let parts = [json!({"typ": "JWT", "alg": "ES256"}), claims];
        let signed = parts.map(|part| BASE64URL_NOPAD.encode(&to_json(&part))).join(".");
        let signature = self.0.sign(&SystemRandom::new(), signed.as_bytes());
        let signature = signature.expect("the system has a source of randomness");
        let signature = BASE64URL_NOPAD.encode(signature.as_ref());
        let header = format!("vapid t={signed}.{signature}, k={}", self.public_key());
        Token { header, audience, made: now }
    }
}
