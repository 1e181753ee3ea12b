//! The log of `serve`, on standard error. `MSHIP_LOG` sets its level.

use std::{
    env,
    io::{self, IsTerminal},
};

use tracing::{Level, level_filters::LevelFilter};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{filter::Targets, prelude::*};

/// Lines past this many are dropped while nobody reads the log, which must never stall the writer.
const BUFFERED_LINES: usize = 1024;

/// Dropping the guard writes out what is buffered.
pub fn start() -> WorkerGuard {
    let level = env::var("MSHIP_LOG").ok().and_then(|level| level.parse().ok());
    // Libraries log packets, with passwords and text, at their lower levels.
    let filter = Targets::new()
        .with_target("mship", level.unwrap_or(Level::INFO))
        .with_default(LevelFilter::OFF);
    let buffer = NonBlockingBuilder::default().buffered_lines_limit(BUFFERED_LINES);
    let (writer, guard) = buffer.finish(io::stderr());
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let lines = lines.with_ansi(io::stderr().is_terminal());
    tracing_subscriber::registry().with(lines).with(filter).init();
    guard
}
