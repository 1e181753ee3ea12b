//! The HTTP clients, and what a service's answer means.

use std::{
    error::Error,
    iter,
    sync::Arc,
    time::{Duration, SystemTime},
};

use itertools::Itertools;
use jiff::Timestamp;
use mship_protocol::requests::push::{Attempt, PushOutcome};
use reqwest::{Client, RequestBuilder, Response, StatusCode, header, redirect::Policy};
use rustls::crypto::CryptoProvider;
use serde_json::Value;
use tokio::{sync::OnceCell, task::spawn_blocking};
use url::Url;

use super::guard::PublicOnly;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const REQUEST_TIME: Duration = Duration::from_secs(30);

/// How much of a service's reason is kept.
const REASON_CHARS: usize = 200;

/// The longest pause that `Retry-After` can ask for.
const ASKED_PAUSE: Duration = Duration::from_hours(1);

/// ntfy's error code when the day's messages are used up.
const NTFY_DAILY_QUOTA: u64 = 42908;

/// Who chose an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// A device did, so it must be public.
    Device,
    /// It is in the settings.
    Settings,
}

/// Made at first use, since each reads and keeps the system's certificates.
#[derive(Default)]
pub struct Clients([OnceCell<Client>; 2]);

pub struct PushResponse {
    pub outcome: PushOutcome,
    pub detail: String,
    pub status: Option<StatusCode>,
    pub retry_after: Option<Duration>,
}

impl Clients {
    /// Makes one request. Cancel safe, though the service may have got it.
    pub async fn send(
        &self,
        trust: Trust,
        request: impl FnOnce(&Client) -> RequestBuilder,
    ) -> PushResponse {
        let sent = async {
            let make = async || Ok::<_, Failure>(spawn_blocking(move || client(trust)).await??);
            let client = self.0[trust as usize].get_or_try_init(make).await?;
            // An endpoint's path and an ntfy password are secrets.
            Ok::<_, Failure>(request(client).send().await.map_err(reqwest::Error::without_url)?)
        };
        match sent.await {
            Ok(response) => PushResponse::read(response).await,
            Err(error) => PushResponse::unsent(PushOutcome::Delayed, &*error),
        }
    }
}

/// Fetches a page named in the settings, to see whether it is there.
pub async fn probe(url: Url) -> Result<(), String> {
    let answer = Clients::default().send(Trust::Settings, |client| client.get(url)).await;
    if answer.outcome == PushOutcome::Accepted { Ok(()) } else { Err(answer.detail) }
}

type Failure = Box<dyn Error + Send + Sync>;

/// The cryptography of every TLS connection, in and out.
pub fn crypto_provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
    Arc::new(rustls::crypto::ring::default_provider())
}

fn client(trust: Trust) -> reqwest::Result<Client> {
    Arc::unwrap_or_clone(crypto_provider()).install_default().ok();
    let builder = Client::builder()
        .user_agent(concat!("mship/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .connect_timeout(CONNECT_TIME)
        .timeout(REQUEST_TIME);
    match trust {
        // A proxy would resolve the name itself, unchecked.
        Trust::Device => builder.no_proxy().dns_resolver(PublicOnly).build(),
        Trust::Settings => builder.build(),
    }
}

impl PushResponse {
    pub fn unsent(outcome: PushOutcome, error: &(dyn Error + 'static)) -> PushResponse {
        let detail = iter::successors(Some(error), |&error| error.source()).join(": ");
        PushResponse { outcome, detail, status: None, retry_after: None }
    }

    /// Whether the service said that it is sent too much.
    pub fn is_throttled(&self) -> bool {
        self.status.is_some_and(is_throttling)
    }

    pub fn to_attempt(&self) -> Attempt {
        Attempt { at: Timestamp::now(), outcome: self.outcome, detail: self.detail.clone() }
    }

    async fn read(mut response: Response) -> PushResponse {
        let status = response.status();
        let outcome = match status.as_u16() {
            200..300 => PushOutcome::Accepted,
            408 | 500.. => PushOutcome::Delayed,
            _ if is_throttling(status) => PushOutcome::Delayed,
            _ => PushOutcome::Refused,
        };
        let retry_after = response.headers().get(header::RETRY_AFTER);
        let retry_after = retry_after.and_then(|value| pause(value.to_str().ok()?));
        let mut retry_after = retry_after.map(|asked| asked.min(ASKED_PAUSE));
        let mut detail = status.to_string();
        // ntfy's answer to a success repeats the message.
        if let (Ok(Some(reason)), false) = (response.chunk().await, status.is_success()) {
            detail.push_str(": ");
            detail.extend(String::from_utf8_lossy(&reason).trim().chars().take(REASON_CHARS));
            if serde_json::from_slice(&reason).is_ok_and(|it: Value| it["code"] == NTFY_DAILY_QUOTA)
            {
                retry_after = Some(until_quota_reset(Timestamp::now()));
            }
        }
        PushResponse { outcome, detail, status: Some(status), retry_after }
    }
}

/// Microsoft's push service says 406 where the others say 429.
fn is_throttling(status: StatusCode) -> bool {
    matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::NOT_ACCEPTABLE)
}

/// ntfy counts afresh from midnight UTC, and bans an address that keeps sending before then. The
/// five minutes allow for a difference between the clocks.
fn until_quota_reset(now: Timestamp) -> Duration {
    const DAY_SECONDS: i64 = 24 * 60 * 60;
    let left = DAY_SECONDS - now.as_second().rem_euclid(DAY_SECONDS);
    Duration::from_secs(left.unsigned_abs()) + Duration::from_mins(5)
}

/// `Retry-After` is a number of seconds or a date.
fn pause(retry_after: &str) -> Option<Duration> {
    match retry_after.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => {
            httpdate::parse_http_date(retry_after).ok()?.duration_since(SystemTime::now()).ok()
        }
    }
}
