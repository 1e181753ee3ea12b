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
    pub fn read() -> Now {
        let wall = Timestamp::now();
        Now {
            wall: wall.round(jiff::Unit::Microsecond).unwrap_or(wall),
            uptime: clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default(),
        }
    }
}
