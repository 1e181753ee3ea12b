//! Learns how large a publish the broker carries, and shortens what is larger.
//!
//! MQTT 3.1.1 has no way to ask. Some brokers hang up on a large publish, and others acknowledge
//! and drop it. So before a size is used for the first time, padding of that size makes a round trip.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// Taken to fit every broker.
const SURE_BYTES: usize = 4096;

/// A size counts as too large once its padding was lost this often in a row.
const STRIKES: u32 = 2;

/// How long that is believed, since the broker's limit can be raised.
const MEMORY: Duration = Duration::from_hours(1);

/// A text shorter than this is not what makes a payload too large.
const SHORTEST_CUT: usize = 1024;

const NOTICE: &str = "\n\n**Cut short: the rest is too large for the broker.** \
    `mship messages` on the host shows all of it.";

#[derive(Debug, PartialEq, Eq)]
pub enum Fit {
    Yes,
    No,
    Unknown,
}

#[derive(Default)]
pub struct Gauge {
    proven: usize,
    refused: Option<(usize, Instant)>,
    strikes: u32,
}

impl Gauge {
    pub fn fit(&self, bytes: usize) -> Fit {
        if bytes <= self.proven.max(SURE_BYTES) {
            Fit::Yes
        } else if self.refused.is_some_and(|(limit, at)| bytes >= limit && at.elapsed() < MEMORY) {
            Fit::No
        } else {
            Fit::Unknown
        }
    }

    /// Notes whether padding of this size came back.
    pub fn measured(&mut self, bytes: usize, returned: bool) {
        self.strikes = if returned { 0 } else { self.strikes + 1 };
        if returned {
            self.proven = bytes;
        } else if self.strikes == STRIKES {
            (self.refused, self.strikes) = (Some((bytes, Instant::now())), 0);
        }
    }

    /// A broker that was restarted may have another limit.
    pub fn forget_proof(&mut self) {
        self.proven = 0;
    }
}

/// A smaller payload that says what is missing: the longest text is cut to a quarter, or else a
/// result becomes an error. Gives none if neither can be done.
pub fn shorten(payload: &[u8]) -> Option<Vec<u8>> {
    let mut payload: Value = serde_json::from_slice(payload).ok()?;
    if let Some(text) = longest_text(&mut payload).filter(|text| text.len() >= SHORTEST_CUT) {
        text.truncate(text.floor_char_boundary(text.len() / 4));
        text.push_str(NOTICE);
    } else {
        payload.get("result")?;
        payload = json!({"id": payload["id"], "error": "the result is too large for the broker"});
    }
    Some(mship_protocol::to_json(&payload))
}

fn longest_text(value: &mut Value) -> Option<&mut String> {
    let texts: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().filter_map(longest_text).collect(),
        Value::Object(fields) => {
            let texts = fields.iter_mut().filter_map(|(key, value)| match value {
                Value::String(text) => (key == "text").then_some(text),
                value => longest_text(value),
            });
            texts.collect()
        }
        _ => Vec::new(),
    };
    texts.into_iter().max_by_key(|text| text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_lost_padding_is_not_believed() {
        let mut gauge = Gauge::default();
        gauge.measured(20_000, false);
        assert_eq!(gauge.fit(20_000), Fit::Unknown);
        gauge.measured(20_000, false);
        gauge.measured(10_000, true);
        assert_eq!(
            [10_000, 15_000, 20_000].map(|it| gauge.fit(it)),
            [Fit::Yes, Fit::Unknown, Fit::No]
        );
    }

    #[test]
    fn a_result_is_cut_until_only_an_error_is_left() {
        let messages = [json!({"text": "short"}), json!({"text": "é".repeat(9001)})];
        let whole = mship_protocol::to_json(&json!({"id": "r", "result": {"messages": messages}}));
        let steps = std::iter::successors(shorten(&whole), |payload| shorten(payload));
        let steps: Vec<Value> = steps.map(|it| serde_json::from_slice(&it).unwrap()).collect();
        let first = &steps[0]["result"]["messages"];
        assert_eq!(first[0]["text"], "short");
        assert_eq!(first[1]["text"], "é".repeat(2250) + NOTICE);
        assert_eq!(steps.last().unwrap()["id"], "r");
        assert!(steps.last().unwrap()["error"].is_string());
    }
}
