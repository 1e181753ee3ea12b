//! Keeps pages of other sites away from the routes that let a browser in.

use axum::{
    Json,
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use mship_protocol::ErrorCode;
use serde_json::json;
use tracing::warn;
use url::{Host, Origin, Url};

/// More than any real origin has.
const LOGGED_BYTES: usize = 300;

/// A request with no `Origin` is not from a page, and passes.
pub async fn check(State(public): State<Option<Origin>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    if let Some(origin) = text(header::ORIGIN)
        && !is_own(origin, text(header::HOST).unwrap_or_default(), public.as_ref())
    {
        let origin = &origin[..origin.floor_char_boundary(LOGGED_BYTES)];
        warn!("refused a page at {origin:?}; if it is yours, set --public-url");
        let error =
            "this origin may not connect; if it is yours, give it to 'mship serve' as --public-url";
        return (
            StatusCode::FORBIDDEN,
            Json(json!({"error": error, "code": ErrorCode::Forbidden})),
        )
            .into_response();
    }
    next.run(request).await
}

/// Whether a page at `origin`, whose request named `host`, is one of ours.
///
/// That the two agree is not enough: anyone can point a name of theirs at this address. They
/// cannot do so with an IP address or `localhost`, nor make us show a certificate for their name.
fn is_own(origin: &str, host: &str, public: Option<&Origin>) -> bool {
    let Ok(page) = Url::parse(origin) else { return false };
    let asked = Url::parse(&format!("{}://{host}", page.scheme()));
    let cannot_be_rebound = page.scheme() == "https"
        || matches!(page.host(), Some(Host::Ipv4(_) | Host::Ipv6(_) | Host::Domain("localhost")));
    public == Some(&page.origin())
        || cannot_be_rebound && asked.is_ok_and(|asked| asked.origin() == page.origin())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pages_that_cannot_be_a_strangers_are_ours() {
        let public = Url::parse("http://laptop.lan:8080/mship/").unwrap().origin();
        for (origin, host, ours) in [
            ("http://127.0.0.1:47100", "127.0.0.1:47100", true),
            ("http://localhost:47100", "localhost:47100", true),
            ("http://[::1]:47100", "[::1]:47100", true),
            ("https://laptop.example", "laptop.example", true),
            ("https://laptop.example", "laptop.example:443", true),
            ("http://laptop.lan:8080", "127.0.0.1:47100", true),
            ("http://rebound.example:47100", "rebound.example:47100", false),
            ("https://other.example", "127.0.0.1:47100", false),
            ("http://127.0.0.1:3000", "127.0.0.1:47100", false),
            ("http://laptop.lan:8081", "127.0.0.1:47100", false),
            ("null", "127.0.0.1:47100", false),
            ("app://localhost", "localhost", false),
        ] {
            assert_eq!(is_own(origin, host, Some(&public)), ours, "{origin} at {host}");
        }
    }
}
