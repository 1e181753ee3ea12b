//! Where a waiter left off.

use std::{fmt, str::FromStr};

use jiff::{Timestamp, civil, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::{Epoch, Message, Seq};

/// A place in one mailbox's history. It is written as `c1.EPOCH.SEQ`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub epoch: Epoch,
    pub seq: Seq,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c1.{}.{}", self.epoch, self.seq)
    }
}

impl Cursor {
    fn parse(text: &str) -> Option<Cursor> {
        let (epoch, seq) = text.strip_prefix("c1.")?.split_once('.')?;
        Some(Cursor { epoch: epoch.parse().ok()?, seq: Seq(seq.parse().ok()?) })
    }
}

/// What `inbox wait --since` takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Since {
    Cursor(Cursor),
    Time(Timestamp),
    /// A blank, which is what a script's cursor is before its first wait.
    Start,
}

impl Since {
    /// Whether `message` is at or before this position, in a mailbox that has got as far as `head`.
    pub fn covers(&self, message: &Message, head: &Cursor) -> bool {
        match self {
            Since::Cursor(it) => {
                it.epoch == head.epoch && (message.seq..=head.seq).contains(&it.seq)
            }
            Since::Time(time) => message.created_at <= *time,
            Since::Start => false,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("expected the cursor of an earlier wait, or a time such as 2027-01-02T15:04:05Z")]
pub struct BadCursor;

impl FromStr for Since {
    type Err = BadCursor;

    /// A time without an offset is in UTC, like every time that the mailbox prints.
    fn from_str(text: &str) -> Result<Since, BadCursor> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(Since::Start);
        }
        if let Some(cursor) = Cursor::parse(text) {
            return Ok(Since::Cursor(cursor));
        }
        text.parse()
            .or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>()?))
            .map(Since::Time)
            .map_err(|_| BadCursor)
    }
}
