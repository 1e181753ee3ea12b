//! Turns settings into the options of the external link and of push. Secrets are read here, and
//! never enter [`Settings`], which any local command can ask for. They are not flags either, since
//! any user of the machine can read those.

use std::{env, fs, path::Path};

use anyhow::{Context, Result, bail};
use mship_config::Settings;
use mship_phone::push::{self, Ntfy};
use mship_protocol::Secret;
use url::Url;

use crate::dial::{Certificates, Dialer, Login};

pub struct LinkOptions {
    pub dialer: Dialer,
    /// Also takes and sends unsealed conversations, trusting the broker's access rules.
    pub plain: bool,
    /// Announces each workspace to Home Assistant.
    pub discovery: bool,
    pub phone: Option<PhoneAccess>,
}

/// How paired devices reach the broker. Without it nobody can be invited.
#[derive(Clone)]
pub struct PhoneAccess {
    pub url: Url,
    pub login: Option<Login>,
}

/// None if no broker is set.
pub fn link(settings: &Settings) -> Result<Option<LinkOptions>> {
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
    Ok(Some(LinkOptions {
        dialer: Dialer::new(&broker.0, host, &certificates)?,
        plain: settings.plain == Some(true),
        discovery: settings.home_assistant == Some(true),
        phone: settings.phone_broker().map(|url| PhoneAccess { url: url.0.clone(), login: phone }),
    }))
}

/// The login of `--{whose}-user`. Its password is in the environment, or else in `file`.
fn login(whose: &str, user: &Option<String>, file: Option<&Path>) -> Result<Option<Login>> {
    let password = read_secret(&Settings::password_variable(whose), file)?;
    match (user.clone(), password) {
        (Some(username), password) => Ok(Some(Login { username, password })),
        (None, Some(_)) => bail!("a {whose} password needs --{whose}-user"),
        (None, None) => Ok(None),
    }
}

pub fn push(settings: &Settings) -> Result<push::Options> {
    let mut ntfy = settings.ntfy.as_ref().map(|url| Ntfy::new(&url.0)).transpose()?;
    if let Some(ntfy) = &mut ntfy {
        ntfy.token =
            read_secret(Settings::NTFY_TOKEN_VARIABLE, settings.ntfy_token_file.as_deref())?;
        ntfy.with_text = settings.ntfy_text == Some(true);
        ntfy.app = settings.public_url.as_ref().map(|url| url.0.clone());
    }
    let allowed = settings.push_allow.iter().flatten().map(|url| url.0.origin()).collect();
    Ok(push::Options { allowed, ntfy })
}

/// The secret in `variable`, or else in `file`.
fn read_secret(variable: &str, file: Option<&Path>) -> Result<Option<Secret>> {
    if let Some(secret) = env::var(variable).ok().filter(|it| !it.is_empty()) {
        return Ok(Some(secret.into()));
    }
    let Some(path) = file else { return Ok(None) };
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Some(text.trim_end_matches(['\r', '\n']).to_owned().into()))
}
