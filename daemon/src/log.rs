//! The log of `serve`, on standard error. `MSHIP_LOG` sets its level.

use std::{
    collections::HashMap,
    env, fs,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::fs::{SeekFrom, fstat, ftruncate, seek, stat};
use tracing::{Event, Level, Subscriber, callsite, level_filters::LevelFilter};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

/// Lines past this many are dropped while nobody reads the log, which must never stall the writer.
const BUFFERED_LINES: usize = 1024;

/// Strangers can cause warnings at will, and must not fill the disk or crowd out other lines. So
/// each kind is logged this many times at once, and from then on at this pace.
const BURST: u32 = 200;
const PACE: Duration = Duration::from_secs(1);

/// The size at which the log file is emptied, after a copy has replaced the one before.
const FILE_BYTES: i64 = 4 << 20;

/// Bounds `file` if that is where standard error goes. Dropping the guard writes out what is buffered.
pub fn start(file: &Path) -> WorkerGuard {
    let level = env::var("MSHIP_LOG").ok().and_then(|level| level.parse().ok());
    // Libraries log packets, with passwords and text, at their lower levels.
    let filter = Targets::new()
        .with_target("mship", level.unwrap_or(Level::INFO))
        .with_default(LevelFilter::OFF);
    let buffer = NonBlockingBuilder::default().buffered_lines_limit(BUFFERED_LINES);
    let (writer, guard) = buffer.finish(BoundedStderr::new(file));
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let lines = lines.with_ansi(io::stderr().is_terminal());
    tracing_subscriber::registry().with(lines).with(filter).with(Throttle::default()).init();
    guard
}

/// launchd appends standard error to a file, and never rotates that.
struct BoundedStderr {
    file: Option<PathBuf>,
}

impl BoundedStderr {
    fn new(file: &Path) -> BoundedStderr {
        let is_stderr = match (stat(file), fstat(io::stderr())) {
            (Ok(named), Ok(open)) => (named.st_dev, named.st_ino) == (open.st_dev, open.st_ino),
            _ => false,
        };
        let stderr = BoundedStderr { file: is_stderr.then(|| file.to_owned()) };
        // A `serve` that keeps failing at its start logs nothing through `write`.
        stderr.rotate().ok();
        stderr
    }

    /// The file is emptied in place, since standard output has it open too.
    fn rotate(&self) -> io::Result<()> {
        if let Some(file) = &self.file
            && fstat(io::stderr())?.st_size >= FILE_BYTES
        {
            // On a full disk the copy fails, and emptying matters most.
            fs::copy(file, file.with_added_extension("old")).ok();
            ftruncate(io::stderr(), 0)?;
            seek(io::stderr(), SeekFrom::Start(0))?;
        }
        Ok(())
    }
}

impl Write for BoundedStderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.rotate().ok();
        io::stderr().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// For each kind of warning, when it will have its whole burst again.
#[derive(Default)]
struct Throttle(Mutex<HashMap<callsite::Identifier, Instant>>);

impl<S: Subscriber> Layer<S> for Throttle {
    fn event_enabled(&self, event: &Event, _: Context<S>) -> bool {
        if *event.metadata().level() != Level::WARN {
            return true;
        }
        let (now, mut kinds) = (Instant::now(), self.0.lock());
        let rested = kinds.entry(event.metadata().callsite()).or_insert(now);
        let has_room = *rested < now + PACE * BURST;
        if has_room {
            *rested = now.max(*rested) + PACE;
        }
        has_room
    }
}
