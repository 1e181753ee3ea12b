//! From a new stream to a client that has logged in and holds a session.

use std::{io, sync::Arc, sync::atomic::Ordering::Relaxed, time::Duration};

use bytes::{Bytes, BytesMut};
use rumqttd::protocol::{
    ConnAck, ConnAckProperties, Connect, ConnectProperties, ConnectReturnCode as Code, LastWill,
    LastWillProperties, Login, Packet, PublishProperties,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::OwnedSemaphorePermit,
};
use tracing::{debug, warn};

use crate::{
    Access, Broker, Denied, Identity, Message, Peer, Stream,
    account::Account,
    connection::Terms,
    limits::{INFLIGHT, LOGIN_PENALTY, NAME_BYTES, PACKET_BYTES, SESSION_EXPIRY},
    tenure::{Tenure, Will},
    wire::{self, Head, Version, Violation},
};

/// A client that has logged in, and has not been told so yet.
pub struct Admitted {
    identity: Arc<dyn Identity>,
    account: Arc<Account>,
    slot: OwnedSemaphorePermit,
    version: Version,
    connect: Connect,
    properties: Option<ConnectProperties>,
    will: Option<Will>,
}

/// Why a client is turned away.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("only MQTT 3.1.1 and 5 are supported")]
    Version,
    #[error("enhanced authentication is not supported")]
    Method,
    #[error(transparent)]
    Violation(#[from] Violation),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("the client id is too long, or empty for a persistent session")]
    ClientId,
    #[error("this credential may not publish to the will's topic")]
    Will,
    #[error("too many connections under this credential")]
    Crowded,
}

impl Refusal {
    fn code(&self, version: Version) -> Code {
        match (self, version) {
            (Refusal::Denied(Denied::Credential), _) => Code::BadUserNamePassword,
            (Refusal::Will, _) => Code::NotAuthorized,
            (Refusal::ClientId, _) => Code::ClientIdentifierNotValid,
            (Refusal::Version, _) => Code::RefusedProtocolVersion,
            (_, Version::V3) => Code::ServiceUnavailable,
            (Refusal::Method, _) => Code::BadAuthenticationMethod,
            (Refusal::Violation(_), _) => Code::MalformedPacket,
            (Refusal::Denied(_), _) => Code::ServerUnavailable,
            (Refusal::Crowded, _) => Code::QuotaExceeded,
        }
    }
}

/// Reads CONNECT and logs the client in, or tells it why not. What it sent next stays in `input`.
pub async fn admit(
    broker: &Broker,
    stream: &mut impl Stream,
    input: &mut BytesMut,
    peer: Peer,
) -> io::Result<Admitted> {
    let connect = loop {
        match wire::peek(input).map_err(io::Error::other)? {
            Some(Head::Control { len, .. }) if len <= input.len() => break input.split_to(len),
            Some(Head::Publish(_)) => return Err(io::Error::other(Violation::Unexpected)),
            _ if stream.read_buf(input).await? == 0 => {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            _ => {}
        }
    };
    let version = Version::of(&connect);
    let refusal = match check(broker, peer, version, connect).await {
        Ok(admitted) => return Ok(admitted),
        Err(refusal) => refusal,
    };
    // The user name is left out: it may be a password typed into the wrong field.
    warn!("refused a connection from {peer}: {refusal}");
    let version = version.unwrap_or(Version::V3);
    match refusal {
        Refusal::Denied(Denied::Credential) => {
            broker.0.counters.failed_logins.fetch_add(1, Relaxed);
            tokio::time::sleep(LOGIN_PENALTY).await;
        }
        Refusal::Violation(violation) if version == Version::V3 => {
            return Err(io::Error::other(violation));
        }
        _ => {}
    }
    let mut output = BytesMut::new();
    let connack = ConnAck { session_present: false, code: refusal.code(version) };
    version.write(Packet::ConnAck(connack, None), &mut output);
    stream.write_all(&output).await?;
    stream.shutdown().await?;
    Err(io::Error::other(refusal))
}

async fn check(
    broker: &Broker,
    peer: Peer,
    version: Option<Version>,
    connect: BytesMut,
) -> Result<Admitted, Refusal> {
    let version = version.ok_or(Refusal::Version)?;
    let Packet::Connect(connect, properties, will, will_properties, login) =
        version.read(connect)?
    else {
        return Err(Violation::Unexpected.into());
    };
    if properties.as_ref().is_some_and(|it| it.authentication_method.is_some()) {
        return Err(Refusal::Method);
    }
    if properties.as_ref().is_some_and(|it| it.receive_maximum == Some(0)) {
        return Err(Violation::Unexpected.into());
    }
    let will = will.map(|will| read_will(will, will_properties)).transpose()?;

    let (username, password) = match &login {
        Some(Login { username, password }) => (username.as_str(), password.as_str()),
        None => ("", ""),
    };
    let (identity, account) = broker.login(peer, username, password).await?;

    let needs_id = version == Version::V3 && !connect.clean_session;
    if connect.client_id.len() > NAME_BYTES || (needs_id && connect.client_id.is_empty()) {
        return Err(Refusal::ClientId);
    }
    if will.as_ref().is_some_and(|will| identity.access(&will.message.topic) == Access::Forbidden) {
        return Err(Refusal::Will);
    }
    let slot = account.connections.clone().try_acquire_owned().map_err(|_| Refusal::Crowded)?;
    debug!("'{}' connected from {peer}", identity.account());
    Ok(Admitted { identity, account, slot, version, connect, properties, will })
}

fn read_will(will: LastWill, properties: Option<LastWillProperties>) -> Result<Will, Violation> {
    let message =
        Message::new(wire::read_topic(&will.topic)?, Bytes::copy_from_slice(&will.message));
    let delay = properties.as_ref().and_then(|it| it.delay_interval).unwrap_or(0);
    Ok(Will {
        message: Message { qos: will.qos as u8, retain: will.retain, ..message },
        delay: Duration::from_secs(delay.into()),
        properties: properties.map(|it| PublishProperties {
            payload_format_indicator: it.payload_format_indicator,
            message_expiry_interval: it.message_expiry_interval,
            response_topic: it.response_topic,
            correlation_data: it.correlation_data,
            user_properties: it.user_properties,
            content_type: it.content_type,
            ..PublishProperties::default()
        }),
    })
}

/// The expiry that is granted when an MQTT 5 client asks for `seconds`.
pub fn session_expiry(seconds: u32) -> Duration {
    Duration::from_secs(seconds.into()).min(SESSION_EXPIRY)
}

impl Admitted {
    /// Takes the client's session, and makes its CONNACK. Not cancel safe.
    pub async fn seat(self, broker: &Broker) -> (Tenure, Terms, Packet) {
        let Admitted { identity, account, slot, version, connect, properties, will } = self;
        let properties = properties.as_ref();
        let expiry = match version {
            Version::V3 if connect.clean_session => Duration::ZERO,
            Version::V3 => SESSION_EXPIRY,
            Version::V5 => {
                session_expiry(properties.and_then(|it| it.session_expiry_interval).unwrap_or(0))
            }
        };
        let assigned = version.v5(()).filter(|()| connect.client_id.is_empty());
        let assigned = assigned.map(|()| broker.assign_client_id());
        let claim = account.claim(assigned.clone().unwrap_or(connect.client_id)).await;
        let (mut tenure, session_present) =
            Tenure::begin(broker.clone(), identity, claim, connect.clean_session, expiry).await;
        tenure.will = will;

        let terms = Terms {
            version,
            silence: (connect.keep_alive > 0)
                .then(|| Duration::from_millis(u64::from(connect.keep_alive) * 1500)),
            inflight: properties
                .and_then(|it| it.receive_maximum)
                .unwrap_or(INFLIGHT)
                .min(INFLIGHT),
            packet_bytes: properties.and_then(|it| it.max_packet_size).unwrap_or(u32::MAX) as usize,
            wants_reasons: properties.and_then(|it| it.request_problem_info) != Some(0),
            _slot: slot,
        };
        // Leaving out the topic alias maximum says that there are no aliases.
        let features = ConnAckProperties {
            session_expiry_interval: (expiry == SESSION_EXPIRY).then_some(expiry.as_secs() as u32),
            max_packet_size: Some(PACKET_BYTES as u32),
            assigned_client_identifier: assigned,
            shared_subscription_available: Some(0),
            ..ConnAckProperties::default()
        };
        let connack = ConnAck { session_present, code: Code::Success };
        (tenure, terms, Packet::ConnAck(connack, version.v5(features)))
    }
}
