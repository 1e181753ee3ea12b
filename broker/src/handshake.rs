//! CONNECT and CONNACK: takes a new stream to a client that has logged in and owns a session.

use std::{io, sync::Arc, sync::atomic::Ordering::Relaxed, time::Duration};

use bytes::{Bytes, BytesMut};
use futures_util::TryFutureExt;
use rumqttd::protocol::{
    ConnAck, ConnAckProperties, Connect, ConnectProperties, ConnectReturnCode as Code, LastWill,
    LastWillProperties, Login, Packet, PublishProperties,
};
use tokio::{io::AsyncWriteExt, sync::OwnedSemaphorePermit};
use tracing::{debug, warn};

use crate::{
    Access, Broker, Denied, Identity, Message, Peer, Slot, Stream,
    account::Account,
    codec::{self, Header, ProtocolError, Version},
    connection::{Negotiated, buffers},
    limits::{INFLIGHT, NAME_BYTES, PACKET_BYTES, SESSION_EXPIRY},
    owner::{SessionOwner, Will},
};

/// A client that has logged in and has not been sent its CONNACK yet.
pub struct Authenticated {
    identity: Arc<dyn Identity>,
    account: Arc<Account>,
    connection_permit: OwnedSemaphorePermit,
    version: Version,
    connect: Connect,
    properties: Option<ConnectProperties>,
    will: Option<Will>,
}

/// Why a CONNECT is refused.
#[derive(Debug, thiserror::Error)]
enum ConnectError {
    #[error("only MQTT 3.1.1 and 5 are supported")]
    Version,
    #[error("enhanced authentication is not supported")]
    Method,
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("the client id is too long, or empty for a persistent session")]
    ClientId,
    #[error("this credential may not publish to the will's topic")]
    Will,
    #[error("too many connections under this credential")]
    TooManyConnections,
}

impl ConnectError {
    fn code(&self, version: Version) -> Code {
        match (self, version) {
            (ConnectError::Denied(Denied::Credential), _) => Code::BadUserNamePassword,
            (ConnectError::Will, _) => Code::NotAuthorized,
            (ConnectError::ClientId, _) => Code::ClientIdentifierNotValid,
            (ConnectError::Version, _) => Code::RefusedProtocolVersion,
            (_, Version::V3) => Code::ServiceUnavailable,
            (ConnectError::Method, _) => Code::BadAuthenticationMethod,
            (ConnectError::Protocol(ProtocolError::Forbidden(_)), _) => Code::ProtocolError,
            (ConnectError::Protocol(ProtocolError::TooLarge), _) => Code::PacketTooLarge,
            (ConnectError::Protocol(_), _) => Code::MalformedPacket,
            (ConnectError::Denied(_), _) => Code::ServerUnavailable,
            (ConnectError::TooManyConnections, _) => Code::QuotaExceeded,
        }
    }
}

/// Reads CONNECT and logs the client in, or sends a CONNACK that refuses it. Any bytes after the
/// CONNECT stay in `input`.
pub async fn authenticate(
    broker: &Broker,
    stream: &mut impl Stream,
    input: &mut BytesMut,
    peer: Peer,
    slot: &Slot,
) -> io::Result<Authenticated> {
    let connect = loop {
        if input.first().is_some_and(|first| *first != codec::CONNECT) {
            return Err(io::Error::other(ProtocolError::Unexpected));
        }
        match codec::peek(input).map_err(io::Error::other)? {
            Some(Header::Control { len, .. }) if len <= input.len() => break input.split_to(len),
            _ if buffers::read(stream, input).await? == 0 => {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            _ => {}
        }
    };
    let version = Version::of(&connect);
    let refusal = match check(broker, peer, slot, version, connect).await {
        Ok(authenticated) => return Ok(authenticated),
        Err(refusal) => refusal,
    };
    if !matches!(refusal, ConnectError::Denied(_)) {
        warn!("refused a connection from {peer}: {refusal}");
    }
    let version = version.unwrap_or(Version::V3);
    if let (ConnectError::Protocol(_), Version::V3) = (&refusal, version) {
        return Err(io::Error::other(refusal));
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
    slot: &Slot,
    version: Option<Version>,
    connect: BytesMut,
) -> Result<Authenticated, ConnectError> {
    let version = version.ok_or(ConnectError::Version)?;
    let Packet::Connect(connect, properties, will, will_properties, login) =
        version.read(connect)?
    else {
        return Err(ProtocolError::Unexpected.into());
    };
    if properties.as_ref().is_some_and(|it| it.authentication_method.is_some()) {
        return Err(ConnectError::Method);
    }
    let will = will.map(|will| read_will(will, will_properties)).transpose()?;

    let (username, password) = match &login {
        Some(Login { username, password }) => (username.as_str(), password.as_str()),
        None => ("", ""),
    };
    // Logged before the delay, during which the connection may be evicted.
    let login = broker.login(peer, username, password).inspect_err(|denied| {
        // The user name is left out: it may be a password typed into the wrong field.
        warn!("refused a connection from {peer}: {denied}");
        if let Denied::Credential = denied {
            broker.0.counters.failed_logins.fetch_add(1, Relaxed);
        }
    });
    let (identity, account) = slot.check(login).await?;

    let needs_id = version == Version::V3 && !connect.clean_session;
    if connect.client_id.len() > NAME_BYTES || (needs_id && connect.client_id.is_empty()) {
        return Err(ConnectError::ClientId);
    }
    if will.as_ref().is_some_and(|will| identity.access(&will.message.topic) == Access::Forbidden) {
        return Err(ConnectError::Will);
    }
    let connection_permit = account
        .connections
        .clone()
        .try_acquire_owned()
        .map_err(|_| ConnectError::TooManyConnections)?;
    debug!("'{}' connected from {peer}", identity.account());
    Ok(Authenticated { identity, account, connection_permit, version, connect, properties, will })
}

fn read_will(
    will: LastWill,
    properties: Option<LastWillProperties>,
) -> Result<Will, ProtocolError> {
    let message =
        Message::new(codec::read_topic(&will.topic)?, Bytes::copy_from_slice(&will.message));
    let delay = properties.as_ref().and_then(|it| it.delay_interval).unwrap_or(0);
    Ok(Will {
        message: Message { qos: will.qos as u8, retain: will.retain, ..message },
        delay: Duration::from_secs(delay.into()),
        properties: properties.map(|it| PublishProperties {
            payload_format_indicator: it.payload_format_indicator,
            message_expiry_interval: it.message_expiry_interval,
            response_topic: it.response_topic,
            // Copied, so that the will does not keep the whole CONNECT alive.
            correlation_data: it.correlation_data.as_deref().map(Bytes::copy_from_slice),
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

impl Authenticated {
    /// Starts or resumes the client's session, and builds its CONNACK. Not cancel safe.
    pub async fn start_session(self, broker: &Broker) -> (SessionOwner, Negotiated, Packet) {
        let Authenticated {
            identity,
            account,
            connection_permit,
            version,
            connect,
            properties,
            will,
        } = self;
        let properties = properties.as_ref();
        let expiry = match version {
            Version::V3 if connect.clean_session => Duration::ZERO,
            Version::V3 => SESSION_EXPIRY,
            Version::V5 => {
                session_expiry(properties.and_then(|it| it.session_expiry_interval).unwrap_or(0))
            }
        };
        let needs_id = version == Version::V5 && connect.client_id.is_empty();
        let assigned = needs_id.then(|| broker.assign_client_id());
        let acquired = account.acquire(assigned.clone().unwrap_or(connect.client_id)).await;
        let (mut owner, session_present) =
            SessionOwner::begin(broker.clone(), identity, acquired, connect.clean_session, expiry)
                .await;
        owner.will = will;

        let negotiated = Negotiated {
            version,
            idle_timeout: (connect.keep_alive > 0)
                .then(|| Duration::from_millis(u64::from(connect.keep_alive) * 1500)),
            inflight: properties
                .and_then(|it| it.receive_maximum)
                .unwrap_or(INFLIGHT)
                .min(INFLIGHT),
            packet_bytes: properties.and_then(|it| it.max_packet_size).unwrap_or(u32::MAX) as usize,
            wants_reasons: properties.and_then(|it| it.request_problem_info) != Some(0),
            _connection_permit: connection_permit,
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
        (owner, negotiated, Packet::ConnAck(connack, version.v5(features)))
    }
}
