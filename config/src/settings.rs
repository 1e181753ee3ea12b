//! The settings of `serve`. Each is declared once, as a flag, a variable and a key in the file.
//! A flag beats the environment, which beats the file.

use std::{
    env, fmt, io,
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::PathBuf,
    str::FromStr,
};

use clap::builder::BoolishValueParser;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{ConfigError, Home, error::invalid, file::read_if_present};

// None means "not given here". A doc comment would become the help of `serve`.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Address for the phone app and MQTT over WebSocket [default: 127.0.0.1:47100]
    #[arg(long, env = "MSHIP_HTTP", value_name = "ADDR")]
    pub http: Option<Address>,

    /// Address for MQTT [default: 127.0.0.1:47183]
    #[arg(long, env = "MSHIP_MQTT", value_name = "ADDR")]
    pub mqtt: Option<Address>,

    /// The address at which a phone reaches this host, such as https://laptop.example.ts.net
    #[arg(long, env = "MSHIP_PUBLIC_URL", value_name = "URL")]
    pub public_url: Option<PublicUrl>,

    /// Have Tailscale serve the app over HTTPS to your tailnet, and take the address from it
    #[arg(long, env = "MSHIP_TAILSCALE", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub tailscale: Option<bool>,

    /// A PEM certificate chain. With --tls-key, both ports use TLS
    #[arg(long, env = "MSHIP_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,

    /// The PEM private key of --tls-cert
    #[arg(long, env = "MSHIP_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,

    /// Listen beyond loopback without TLS, so that the network can read passwords and messages
    #[arg(long, env = "MSHIP_INSECURE_LISTEN", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub insecure_listen: Option<bool>,

    /// Push services that devices may use although they are not HTTPS on a public address
    #[arg(long, env = "MSHIP_PUSH_ALLOW", value_name = "ORIGINS", value_delimiter = ',')]
    pub push_allow: Option<Vec<PublicUrl>>,

    /// Also notify through this ntfy topic, such as https://ntfy.sh/k3f9x7q2m9xd
    #[arg(long, env = "MSHIP_NTFY", value_name = "URL", hide_env_values = true)]
    pub ntfy: Option<PublicUrl>,

    /// A file that holds an access token for --ntfy. MSHIP_NTFY_TOKEN gives it too
    #[arg(long, env = "MSHIP_NTFY_TOKEN_FILE", value_name = "FILE")]
    pub ntfy_token_file: Option<PathBuf>,

    /// Send ntfy the subject and a preview, which its server can then read
    #[arg(long, env = "MSHIP_NTFY_TEXT", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub ntfy_text: Option<bool>,

    /// Tell operators when an agent finishes, fails, is blocked or ends, with its last text [default: true]
    #[arg(long, env = "MSHIP_REPORTS", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub reports: Option<bool>,

    /// The most that the files of all messages may take, in MiB. With 0, the host takes no files [default: 10240]
    #[arg(long, env = "MSHIP_FILE_QUOTA_MIB", value_name = "MIB")]
    pub file_quota_mib: Option<u32>,

    /// Announce each workspace to Home Assistant as a device
    #[arg(long, env = "MSHIP_HOME_ASSISTANT", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub home_assistant: Option<bool>,

    /// Also link every workspace to this broker: mqtt://, mqtts://, ws:// or wss://
    #[arg(long, env = "MSHIP_BROKER", value_name = "URL")]
    pub broker: Option<BrokerUrl>,

    /// This host's user at the broker. Its password is MSHIP_BROKER_PASSWORD, or in a file
    #[arg(long, env = "MSHIP_BROKER_USER", value_name = "NAME")]
    pub broker_user: Option<String>,

    /// A file that holds the password of --broker-user
    #[arg(long, env = "MSHIP_BROKER_PASSWORD_FILE", value_name = "FILE")]
    pub broker_password_file: Option<PathBuf>,

    /// The PEM certificate of the broker's authority [default: the system's authorities]
    #[arg(long, env = "MSHIP_BROKER_CA", value_name = "FILE")]
    pub broker_ca: Option<PathBuf>,

    /// A PEM certificate chain that this host shows the broker
    #[arg(long, env = "MSHIP_BROKER_CERT", value_name = "FILE")]
    pub broker_cert: Option<PathBuf>,

    /// The PEM private key of --broker-cert
    #[arg(long, env = "MSHIP_BROKER_KEY", value_name = "FILE")]
    pub broker_key: Option<PathBuf>,

    /// Also use the broker unsealed: it reads all, and whoever it lets publish steers the agent
    #[arg(long, env = "MSHIP_PLAIN", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub plain: Option<bool>,

    /// The broker's ws:// or wss:// address for phones [default: --broker, if it is one]
    #[arg(long, env = "MSHIP_PHONE_BROKER", value_name = "URL")]
    pub phone_broker: Option<BrokerUrl>,

    /// The phones' user at the broker. Its password is MSHIP_PHONE_PASSWORD, or in a file
    #[arg(long, env = "MSHIP_PHONE_USER", value_name = "NAME")]
    pub phone_user: Option<String>,

    /// A file that holds the password of --phone-user, which pairing hands to each phone
    #[arg(long, env = "MSHIP_PHONE_PASSWORD_FILE", value_name = "FILE")]
    pub phone_password_file: Option<PathBuf>,
}

impl Settings {
    pub const NTFY_TOKEN_VARIABLE: &str = "MSHIP_NTFY_TOKEN";

    /// The variable with the password of the `broker` or `phone` user at an external broker.
    pub fn password_variable(whose: &str) -> String {
        format!("MSHIP_{}_PASSWORD", whose.to_uppercase())
    }

    /// The settings in `config.toml`.
    pub fn load(home: &Home) -> Result<Settings, ConfigError> {
        let path = home.settings();
        let text = read_if_present(&path)?.unwrap_or_default();
        let mut settings: Settings =
            toml::from_str(&text).map_err(|error| invalid(&path, error))?;
        // No shell has seen these, and `serve` may be started from anywhere.
        for file in settings.files() {
            *file = match (file.strip_prefix("~"), env::home_dir()) {
                (Ok(rest), Some(user)) => user.join(rest),
                _ => path.with_file_name("").join(&file),
            };
        }
        Ok(settings)
    }

    /// The files that the settings name.
    pub fn files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let files = [
            &mut self.tls_cert,
            &mut self.tls_key,
            &mut self.ntfy_token_file,
            &mut self.broker_password_file,
            &mut self.broker_ca,
            &mut self.broker_cert,
            &mut self.broker_key,
            &mut self.phone_password_file,
        ];
        files.into_iter().flatten()
    }

    /// These settings, with gaps filled from `weaker`.
    #[must_use]
    pub fn or(&self, weaker: &Settings) -> Settings {
        let mut all = weaker.given();
        all.extend(self.given());
        serde_json::from_value(all.into()).expect("settings read back as they were written")
    }

    /// The flags given here whose values none of `others` has.
    pub fn flags_not_in(&self, others: &[&Settings]) -> Vec<String> {
        let others: Vec<_> = others.iter().map(|other| other.given()).collect();
        let is_missing = |(key, value): &(_, _)| others.iter().all(|it| it.get(key) != Some(value));
        let missing = self.given().into_iter().filter(is_missing);
        missing.map(|(key, _)| format!("--{}", key.replace('_', "-"))).collect()
    }

    pub fn http(&self) -> SocketAddr {
        self.http.map_or((Ipv4Addr::LOCALHOST, 47100).into(), |address| address.0)
    }

    /// The default is not 1883, which another broker often has.
    pub fn mqtt(&self) -> SocketAddr {
        self.mqtt.map_or((Ipv4Addr::LOCALHOST, 47183).into(), |address| address.0)
    }

    /// Where phones reach the external broker, if there is one and that is known.
    pub fn phone_broker(&self) -> Option<&BrokerUrl> {
        let broker = self.broker.as_ref()?;
        self.phone_broker.as_ref().or(Some(broker)).filter(|url| url.is_websocket())
    }

    fn given(&self) -> Map<String, Value> {
        let Ok(Value::Object(mut all)) = serde_json::to_value(self) else { return Map::new() };
        all.retain(|_, value| !value.is_null());
        all
    }
}

/// Implements the conversions by which a setting is read from text and written as text.
macro_rules! as_text {
    ($name:ty) => {
        impl TryFrom<String> for $name {
            type Error = <$name as FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

/// A `host:port` to listen on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub SocketAddr);
as_text!(Address);

impl FromStr for Address {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Address> {
        let found = text.trim().to_socket_addrs().ok().and_then(Iterator::min);
        found.map(Address).ok_or(io::Error::other("expected host:port, such as 127.0.0.1:47100"))
    }
}

/// The address of an MQTT broker. It holds no login.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct BrokerUrl(pub url::Url);
as_text!(BrokerUrl);

impl BrokerUrl {
    pub fn is_websocket(&self) -> bool {
        matches!(self.0.scheme(), "ws" | "wss")
    }
}

impl FromStr for BrokerUrl {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<BrokerUrl> {
        let is_broker = |url: &url::Url| {
            matches!(url.scheme(), "mqtt" | "mqtts" | "ws" | "wss") && url.has_host()
        };
        let expected = "expected mqtt://, mqtts://, ws:// or wss:// and a host";
        let url = url::Url::parse(text.trim()).ok().filter(is_broker);
        let url = url.ok_or(io::Error::other(expected))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(io::Error::other(
                "use --broker-user and MSHIP_BROKER_PASSWORD for a login",
            ));
        }
        Ok(BrokerUrl(url))
    }
}

/// An HTTP or HTTPS address, with a slash at the end of its path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PublicUrl(pub url::Url);
as_text!(PublicUrl);

impl FromStr for PublicUrl {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<PublicUrl> {
        let url = url::Url::parse(&format!("{}/", text.trim().trim_end_matches('/'))).ok();
        let is_plain = |url: &url::Url| url.query().or(url.fragment()).is_none();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url));
        url.map(PublicUrl).ok_or(io::Error::other("expected a URL, such as https://host.example"))
    }
}
