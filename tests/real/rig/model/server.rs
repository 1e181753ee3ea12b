//! The HTTP server of all the models of one test.

use std::{path::Path, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, Uri, header::RETRY_AFTER},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{net::TcpListener, runtime::Runtime};

use super::{Model, Request, api::Api, step::Answer};

/// Each agent's model is at `ORIGIN/NAME`. Codex agents share their settings and so one address;
/// they are told apart by the folder that their requests name.
pub struct Server {
    pub origin: String,
    routes: Routes,
    _runtime: Runtime,
}

type Routes = Arc<Mutex<Vec<Route>>>;

struct Route {
    path_prefix: String,
    folder_tag: String,
    model: Model,
}

impl Server {
    pub fn start() -> Server {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let routes = Routes::default();
        let router = Router::new().fallback(respond).layer(DefaultBodyLimit::disable());
        runtime.spawn(axum::serve(listener, router.with_state(routes.clone())).into_future());
        Server { origin, routes, _runtime: runtime }
    }

    pub fn add(&self, name: &str, folder: &Path) -> Model {
        let model = Model::new(format!("{}/{name}", self.origin));
        self.routes.lock().push(Route {
            path_prefix: format!("/{name}/"),
            folder_tag: format!("<cwd>{}</cwd>", folder.display()),
            model: model.clone(),
        });
        model
    }
}

async fn respond(State(routes): State<Routes>, uri: Uri, body: Bytes) -> Response {
    let Some(api) = Api::at(uri.path()) else { return StatusCode::NOT_FOUND.into_response() };
    let request = Request::of(&body);
    if api.is_side_request(&request) {
        return api.respond(&request, Answer::Text("Untitled".to_owned()));
    }
    let is_addressed = |route: &&Route| match api {
        Api::Responses => request.all.contains(&route.folder_tag),
        _ => uri.path().starts_with(&route.path_prefix),
    };
    let step = routes.lock().iter().rfind(is_addressed).map(|route| route.model.receive(&request));
    match step.expect("a request came from no known agent").resolve(&request).await {
        Ok(answer) => api.respond(&request, answer),
        Err(status) => {
            let error = json!({"type": "api_error", "code": status, "message": "Scripted failure"});
            let body = Json(json!({"type": "error", "error": error}));
            let pause = (status == 429).then_some([(RETRY_AFTER, "3600")]);
            (StatusCode::from_u16(status).unwrap(), pause, body).into_response()
        }
    }
}
