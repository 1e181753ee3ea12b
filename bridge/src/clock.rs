//! The time, read once for each group of work and passed to the rules.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Now {
    pub wall: Timestamp,
    /// For deadlines. It never steps, goes on from one process to the next, and stands still while
    /// the machine sleeps.
    pub uptime: Duration,
}

impl Now {
    /// What is left of `span` since `start`, by whichever clock leaves less: the uptime misses a
    /// laptop's sleep, and the wall clock can be set back.
    pub fn remaining(self, span: Duration, start: Now) -> Option<Duration> {
        let by_wall = self.wall.duration_since(start.wall).try_into().unwrap_or_default();
        let passed = self.uptime.saturating_sub(start.uptime).max(by_wall);
        span.checked_sub(passed).filter(|left| !left.is_zero())
    }

    pub fn read() -> Now {
        // On macOS the system's monotonic clock counts sleep, and `Instant` does not.
        static START: LazyLock<(Duration, Instant)> = LazyLock::new(|| {
            (clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default(), Instant::now())
        });
        let wall = Timestamp::now();
        Now {
            wall: wall.round(jiff::Unit::Microsecond).unwrap_or(wall),
            uptime: START.0 + START.1.elapsed(),
        }
    }
}
