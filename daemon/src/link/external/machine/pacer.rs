//! Keeps to a broker's limit on publishes a second, once it has shown that it has one.
//!
//! A broker that enforces its limit by reading slowly needs nothing from here. Others acknowledge
//! the excess and drop it, and MQTT 3.1.1 has no way to ask for the limit.

use std::{collections::VecDeque, time::Duration};

/// The publishes a second that the strictest hosted brokers allow.
const RATE: usize = 10;

/// The time between paced publishes, with a margin.
const INTERVAL: Duration = Duration::from_millis(110);

/// Pacing lasts twice as long each time that it is needed again soon, since a loss can be chance.
const FIRST_PERIOD: Duration = Duration::from_secs(15);
const LONGEST_PERIOD: Duration = Duration::from_mins(10);

/// A loss within this time of a burst is put down to the burst.
const BLAME_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Pacer {
    /// The times of the latest publishes, oldest first.
    recent: VecDeque<Duration>,
    last_burst: Option<Duration>,
    period: Duration,
    paced_until: Duration,
}

impl Pacer {
    pub fn is_pacing(&self, now: Duration) -> bool {
        now < self.paced_until
    }

    /// The earliest time for the next publish.
    pub fn next_send(&self) -> Duration {
        self.recent.back().map_or(Duration::ZERO, |last| (*last + INTERVAL).min(self.paced_until))
    }

    /// Returns whether this publish exceeds the rate.
    pub fn on_publish(&mut self, now: Duration) -> bool {
        self.recent.push_back(now);
        let oldest = if self.recent.len() > RATE { self.recent.pop_front() } else { None };
        let is_burst = oldest.is_some_and(|oldest| now < oldest + Duration::from_secs(1));
        if is_burst {
            self.last_burst = Some(now);
        }
        is_burst
    }

    /// The broker has acknowledged a publish and not passed it on. Returns whether pacing begins.
    pub fn on_loss(&mut self, now: Duration) -> bool {
        let follows_burst = self.last_burst.is_some_and(|burst| now < burst + BLAME_TIME);
        if !follows_burst || self.is_pacing(now) {
            return false;
        }
        let is_again = now < self.paced_until + LONGEST_PERIOD;
        self.period = if is_again { self.period * 2 } else { Duration::ZERO };
        self.period = self.period.clamp(FIRST_PERIOD, LONGEST_PERIOD);
        self.paced_until = now + self.period;
        true
    }
}
