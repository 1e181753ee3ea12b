//! Turns the broker settings into a link's options. Passwords are read here, and never enter
//! [`Settings`], which any local command can ask for.

use std::path::Path;

use anyhow::{Result, bail};
use mship_bridge::link::external::{Certificates, Dialer, Login, Options, PhoneAccess};
use mship_config::Settings;

use super::secret;

/// None if no broker is set.
pub fn options(settings: &Settings) -> Result<Option<Options>> {
    let Some(broker) = &settings.broker else { return Ok(None) };
    let host = login("broker", &settings.broker_user, settings.broker_password_file.as_deref())?;
    let phone = login("phone", &settings.phone_user, settings.phone_password_file.as_deref())?;
    let hash = |login: &Option<Login>| Some(login.as_ref()?.password.as_ref()?.hash());
    if hash(&host).is_some() && hash(&host) == hash(&phone) {
        bail!("the phones' password is the host's own, which pairing must not hand out");
    }

    let client = match (settings.broker_cert.as_deref(), settings.broker_key.as_deref()) {
        (Some(certificate), Some(key)) => Some((certificate, key)),
        (None, None) => None,
        _ => bail!("--broker-cert and --broker-key need each other"),
    };
    if settings.phone_broker.as_ref().is_some_and(|url| !url.is_websocket()) {
        bail!("--phone-broker must be a ws:// or wss:// address: a browser can use no other");
    }
    let certificates = Certificates { authority: settings.broker_ca.as_deref(), client };
    Ok(Some(Options {
        dialer: Dialer::new(&broker.0, host, &certificates)?,
        plain: settings.plain == Some(true),
        discovery: settings.home_assistant == Some(true),
        phone: settings.phone_broker().map(|url| PhoneAccess { url: url.0.clone(), login: phone }),
    }))
}

/// The login of `--{whose}-user`. Its password is in the environment, or else in `file`.
fn login(whose: &str, user: &Option<String>, file: Option<&Path>) -> Result<Option<Login>> {
    let password = secret::read(&format!("MSHIP_{}_PASSWORD", whose.to_uppercase()), file)?;
    match (user.clone(), password) {
        (Some(username), password) => Ok(Some(Login { username, password })),
        (None, Some(_)) => bail!("a {whose} password needs --{whose}-user"),
        (None, None) => Ok(None),
    }
}
