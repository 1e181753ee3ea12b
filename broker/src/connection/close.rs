//! Why a connection ends, and what the client is told.

use rumqttd::protocol::DisconnectReasonCode as Code;

use crate::codec::ProtocolError;

#[derive(Debug, thiserror::Error)]
pub enum CloseReason {
    #[error("the client left")]
    ClientClosed,
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
    #[error("nothing came within the keep-alive time")]
    KeepAliveTimeout,
    #[error("it reads too slowly")]
    TooSlow,
    #[error("its credential keeps too much in wills, unfinished packets and QoS 2 publishes")]
    NoMemory,
    #[error("another connection has its client id")]
    TakenOver,
    #[error("its credential was revoked")]
    Revoked,
    #[error("the broker is stopping")]
    Stopping,
    #[error("a publish was refused")]
    Refused,
    #[error("cannot read what it missed: {0}")]
    FetchMissed(String),
}

impl CloseReason {
    /// The reason code of the DISCONNECT that an MQTT 5 client gets.
    pub fn code(&self) -> Option<Code> {
        Some(match self {
            CloseReason::ClientClosed => return None,
            CloseReason::Protocol(ProtocolError::Malformed(_) | ProtocolError::Invalid(_)) => {
                Code::MalformedPacket
            }
            CloseReason::Protocol(ProtocolError::Unexpected | ProtocolError::Forbidden(_)) => {
                Code::ProtocolError
            }
            CloseReason::Protocol(ProtocolError::Topic) => Code::TopicNameInvalid,
            CloseReason::Protocol(ProtocolError::Alias) => Code::TopicAliasInvalid,
            CloseReason::Protocol(ProtocolError::TooLarge) => Code::PacketTooLarge,
            CloseReason::KeepAliveTimeout => Code::KeepAliveTimeout,
            CloseReason::TooSlow | CloseReason::NoMemory => Code::QuotaExceeded,
            CloseReason::TakenOver => Code::SessionTakenOver,
            CloseReason::Revoked => Code::NotAuthorized,
            CloseReason::Stopping => Code::ServerShuttingDown,
            CloseReason::Refused | CloseReason::FetchMissed(_) => Code::UnspecifiedError,
        })
    }
}
