//! The app's files, as the build script embedded them, and the routes that serve them.

use axum::{
    Router,
    http::{HeaderMap, HeaderName, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};

/// `ws:` and `wss:` let one app reach its host and any broker. `data:` and `blob:` show attached pictures.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data: blob:; connect-src 'self' ws: wss:; manifest-src 'self'; \
    worker-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// One file of the built app.
pub struct File {
    /// Relative to the app's root, such as `index.html`.
    pub path: &'static str,
    pub bytes: &'static [u8],
    gzipped: &'static [u8],
    media_type: &'static str,
    etag: &'static str,
}

/// Why this binary has no app.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "the phone app was left out of this build ({0}). To get it, run this in mship's source folder, \
    online and with Node.js 20.19 or later:\n  \
    MSHIP_REQUIRE_APP=1 cargo install --locked --path cli"
)]
pub struct LeftOut(&'static str);

/// Every file of the app. Any static host can serve them.
pub fn files() -> Result<&'static [File], LeftOut> {
    include!(concat!(env!("OUT_DIR"), "/files.rs"))
}

pub fn router() -> Router {
    let files = match files() {
        Ok(files) => files,
        Err(why) => {
            let explain = async move || (StatusCode::NOT_FOUND, format!("mship: {why}\n"));
            return Router::new().route("/", get(explain));
        }
    };
    let mut router = Router::new();
    for file in files {
        let serve = get(async move |request: HeaderMap| file.respond(&request));
        if file.path == "index.html" {
            router = router.route("/", serve.clone());
        }
        router = router.route(&format!("/{}", file.path), serve);
    }
    router
}

impl File {
    fn respond(&self, request: &HeaderMap) -> Response {
        // The names under `assets/` carry a hash of their content.
        let is_immutable = self.path.starts_with("assets/");
        let caching = if is_immutable { "max-age=31536000, immutable" } else { "no-cache" };
        let headers = [
            (header::CACHE_CONTROL, caching),
            (header::ETAG, self.etag),
            (header::VARY, "accept-encoding"),
            (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
        ];
        let media_type = [(header::CONTENT_TYPE, self.media_type)];
        if lists(request, header::IF_NONE_MATCH, self.etag) {
            (StatusCode::NOT_MODIFIED, headers).into_response()
        } else if lists(request, header::ACCEPT_ENCODING, "gzip") {
            let encoding = [(header::CONTENT_ENCODING, "gzip")];
            (headers, media_type, encoding, self.gzipped).into_response()
        } else {
            (headers, media_type, self.bytes).into_response()
        }
    }
}

/// Whether the comma-separated header `name` has exactly `item`.
pub fn lists(request: &HeaderMap, name: HeaderName, item: &str) -> bool {
    let lines = request.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).any(|it| it.trim() == item)
}
