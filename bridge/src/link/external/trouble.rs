//! Tells the ways in which a link fails apart, for `status` and the log.

use std::{error::Error, io, iter, sync::Arc};

use jiff::Timestamp;
use mship_protocol::{
    WorkspaceId,
    calls::link::{Cause, LinkState, LinkStatus, Trouble},
};
use parking_lot::Mutex;
use rumqttc::{ConnectReturnCode, ConnectionError, StateError};

use crate::Refusal;

pub fn trouble(cause: Cause, detail: impl Into<String>) -> Trouble {
    Trouble { cause, detail: detail.into(), at: Timestamp::now() }
}

impl From<Refusal> for Trouble {
    fn from(refusal: Refusal) -> Trouble {
        trouble(Cause::Store, refusal.cause())
    }
}

pub fn diagnose(error: &ConnectionError) -> Trouble {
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

/// One link's status. What changes it is logged, and what only repeats itself is not.
#[derive(Clone)]
pub struct Report(Arc<Mutex<LinkStatus>>);

impl Report {
    pub fn new(workspace: WorkspaceId) -> Report {
        let (state, since) = (LinkState::Connecting, Timestamp::now());
        Report(Arc::new(Mutex::new(LinkStatus { workspace, state, since, trouble: None })))
    }

    pub fn read(&self) -> LinkStatus {
        self.0.lock().clone()
    }

    pub fn up(&self) {
        let status = &mut *self.0.lock();
        tracing::info!(workspace = %status.workspace, "the link is up");
        // Finding a broker's size limit can take a reconnect, which must not erase the finding.
        status.trouble.take_if(|it| it.cause != Cause::TooLarge);
        (status.state, status.since) = (LinkState::Up, Timestamp::now());
    }

    pub fn down(&self, trouble: Trouble) {
        let status = &mut *self.0.lock();
        if status.state != LinkState::Down {
            (status.state, status.since, status.trouble) = (LinkState::Down, trouble.at, None);
        }
        note(status, trouble, "the link is down: ");
    }

    /// Something went wrong that leaves the link up.
    pub fn remark(&self, trouble: Trouble) {
        note(&mut self.0.lock(), trouble, "");
    }
}

fn note(status: &mut LinkStatus, new: Trouble, prefix: &str) {
    if status
        .trouble
        .as_ref()
        .is_none_or(|old| (old.cause, &old.detail) != (new.cause, &new.detail))
    {
        tracing::warn!(workspace = %status.workspace, "{prefix}{new}");
    }
    status.trouble = Some(new);
}
