//! The time, read once for each group of work and passed to the rules.

use std::time::Duration;

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// For display. No rule depends on it.
    pub wall: Timestamp,
    /// For deadlines. It never steps, and every process on the machine reads the same.
    pub uptime: Duration,
}

impl Now {
    /// Whether less than `span` has passed since `start` by both clocks: uptime stands still while
    /// a laptop sleeps, and the wall clock can be set back.
    pub fn is_within(self, span: Duration, start: Now) -> bool {
        self.uptime < start.uptime + span && self.wall < start.wall + span
    }

    pub fn read() -> Now {
        let wall = Timestamp::now();
        Now {
            wall: wall.round(jiff::Unit::Microsecond).unwrap_or(wall),
            uptime: clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default(),
        }
    }
}
