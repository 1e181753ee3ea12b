//! The HTTP port: its routes, and the connections that carry them.

mod health;
mod metrics;
mod origin;
mod pair;
pub mod websocket;

use std::{io, net::SocketAddr};

use axum::{Router, extract::ConnectInfo, middleware};
use hyper::{
    Request,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use mship_bridge::Bridge;
use mship_broker::{Broker, Slot, Stream, limits};
use mship_config::Settings;
use mship_phone::app;
use tokio::time::timeout;
use tracing::debug;

/// Connections to the HTTP port. A WebSocket counts only until its login.
pub const CONNECTIONS: usize = 512;

/// The most that is buffered of a request, and so the limit on its headers.
const BUFFER_BYTES: usize = 64 * 1024;

pub struct Http {
    routes: TowerToHyperService<Router>,
}

impl Http {
    pub fn new(bridge: &Bridge, broker: &Broker, settings: &Settings) -> Http {
        let public = settings.public_url.as_ref().map(|url| url.0.origin());
        let routes = Router::new()
            .route("/mqtt", websocket::route(broker))
            .route("/pair", pair::route(bridge))
            .route_layer(middleware::from_fn_with_state(public, origin::check))
            .merge(app::router())
            .route("/healthz", health::route(bridge, broker))
            .route("/metrics", metrics::route(bridge, broker));
        Http { routes: TowerToHyperService::new(routes) }
    }

    /// Serves one connection in a task of its own. Handlers get `from` as their `ConnectInfo`, and
    /// `slot` as an extension.
    pub fn accept<S: Stream>(
        &self,
        from: SocketAddr,
        slot: Slot,
        opening: impl Future<Output = io::Result<S>> + Send + 'static,
    ) {
        let (routes, handlers_slot) = (self.routes.clone(), slot.clone());
        let service = service_fn(move |mut request: Request<_>| {
            handlers_slot.next_request();
            request.extensions_mut().insert(handlers_slot.clone());
            request.extensions_mut().insert(ConnectInfo(from));
            routes.call(request)
        });
        let serving = async move {
            let stream = timeout(limits::HANDSHAKE_TIME, opening).await??;
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(limits::HANDSHAKE_TIME)
                .max_buf_size(BUFFER_BYTES)
                // Otherwise a response's body may be copied for each client that does not read it.
                .writev(true)
                .serve_connection(TokioIo::new(stream), service);
            anyhow::Ok(connection.with_upgrades().await?)
        };
        tokio::spawn(async move {
            if let Some(Err(error)) = slot.run(serving).await {
                debug!("an HTTP connection from {from} ended: {error}");
            }
        });
    }
}
