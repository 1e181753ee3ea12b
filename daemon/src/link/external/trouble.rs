//! Tells the ways in which a link fails apart, for `status` and the log.

use std::{error::Error, io, iter};

use jiff::Timestamp;
use mship_bridge::BridgeError;
use mship_protocol::requests::link::{Cause, LinkError};
use rumqttc::{ConnectReturnCode, ConnectionError, StateError};

pub fn trouble(cause: Cause, detail: impl Into<String>) -> LinkError {
    LinkError { cause, detail: detail.into(), at: Timestamp::now() }
}

pub fn store_failed(error: BridgeError) -> LinkError {
    trouble(Cause::Store, error.text())
}

pub fn diagnose(error: &ConnectionError) -> LinkError {
    use ConnectReturnCode::{BadUserNamePassword, NotAuthorized};
    use rustls::{AlertDescription::*, Error::*};

    let chain = || iter::successors(Some(error as &dyn Error), |error| beneath(*error));
    match (error, chain().find_map(|error| error.downcast_ref())) {
        (ConnectionError::ConnectionRefused(BadUserNamePassword | NotAuthorized), _) => {
            trouble(Cause::Credentials, "check --broker-user and its password")
        }
        (_, Some(tls @ InvalidCertificate(_))) => {
            let advice = "if the broker has its own authority, name it with --broker-ca";
            trouble(Cause::Certificate, format!("{tls}; {advice}"))
        }
        (
            _,
            Some(
                tls @ AlertReceived(
                    BadCertificate
                    | CertificateExpired
                    | CertificateRequired
                    | CertificateRevoked
                    | CertificateUnknown
                    | UnknownCA
                    | UnsupportedCertificate,
                ),
            ),
        ) => trouble(Cause::Certificate, format!("{tls}; check --broker-cert and --broker-key")),
        (ConnectionError::MqttState(StateError::ConnectionAborted), _) => {
            trouble(Cause::Unreachable, "it closed the connection")
        }
        // Its text would quote the packet.
        (ConnectionError::NotConnAck(_), _) => trouble(Cause::Unreachable, "it broke the protocol"),
        _ => trouble(Cause::Unreachable, chain().last().unwrap_or(error).to_string()),
    }
}

/// `io::Error::source` skips the error that it wraps.
fn beneath<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    }
}
