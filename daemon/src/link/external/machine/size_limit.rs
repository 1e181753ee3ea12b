//! Learns what the broker does not carry. This matters only for readers that take no chunks.
//!
//! Some brokers end the connection at a large publish, and others acknowledge and drop it.

use std::time::Duration;

/// Every broker is taken to carry a payload of this size.
pub const SAFE_BYTES: usize = 16 * 1024 - 256;

/// A network can fail at any publish, so a size is too large only after this many failures in a row.
const FAILURES: u32 = 3;

/// How long that is believed, since the limit can be raised, or may never have been there.
const MEMORY: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct SizeLimit {
    failures: u32,
    too_large: usize,
    until: Duration,
}

impl SizeLimit {
    pub fn allows(&self, bytes: usize, now: Duration) -> bool {
        bytes < self.too_large || now >= self.until
    }

    /// The connection ended while a publish of this size was in flight.
    pub fn on_failure(&mut self, bytes: usize, now: Duration) {
        self.failures += 1;
        if self.failures >= FAILURES {
            self.refuse(bytes, now);
        }
    }

    /// A publish of more than [`SAFE_BYTES`] was acknowledged.
    pub fn on_success(&mut self) {
        self.failures = 0;
    }

    pub fn refuse(&mut self, bytes: usize, now: Duration) {
        if self.allows(bytes, now) {
            *self = SizeLimit { failures: 0, too_large: bytes, until: now + MEMORY };
        }
    }
}
