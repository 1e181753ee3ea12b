//! Keeps one workspace connected, and holds what must outlast a connection.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use mship_protocol::{WorkspaceId, requests::link::LinkError};

use super::{Shared, feed::Feed, gauge::Gauge, presence::Claim, session};
use crate::link_status::Report;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

pub struct Keeper {
    pub shared: Arc<Shared>,
    pub workspace: WorkspaceId,
    pub feed: Arc<Feed>,
    pub report: Report,
    pub claim: Claim,
    pub gauge: Gauge,
    /// When the latest connection that came up did so.
    pub came_up: Option<Instant>,
    /// Another host runs on a copy of the store. It has the same client id, so the broker ends
    /// this connection whenever that host makes its own.
    pub twin: Option<LinkError>,
}

impl Keeper {
    pub fn new(shared: Arc<Shared>, workspace: WorkspaceId) -> Keeper {
        Keeper {
            claim: Claim { started: Timestamp::now(), host_id: shared.host.clone() },
            report: Report::new(workspace.clone()),
            feed: Arc::default(),
            gauge: Gauge::default(),
            came_up: None,
            twin: None,
            shared,
            workspace,
        }
    }

    pub async fn run(mut self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let Err(trouble) = session::run(&mut self).await else { return };
            self.feed.set_connected(false);
            self.gauge.forget_proof();
            self.report.down(self.twin.take().unwrap_or(trouble));

            // A connection that is dropped as soon as it is up must not end the back-off.
            if self.came_up.is_some_and(|up| up >= began && up.elapsed() > LONGEST_PAUSE) {
                pause = FIRST_PAUSE;
            }
            tokio::select! {
                () = tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)) => {}
                () = self.ending() => return,
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Waits until `serve` stops or the workspace is removed. Cancel safe.
    pub async fn ending(&self) {
        self.feed.removed.run_until_cancelled(self.shared.stop.cancelled()).await;
    }
}
