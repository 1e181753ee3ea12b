//! What commands are given: the text of a message, and lengths of time.

use std::{
    io::{self, Read},
    time::Duration,
};

use anyhow::{Context, Result};
use mship_protocol::{BadText, check_text_or_files, limits, normalize_text};

/// Stands in for any longer time, which a clock could not count to.
pub const FOREVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?.min(FOREVER))
}

/// `argument`, or for `-` all of standard input.
pub fn text(argument: String) -> Result<String> {
    text_or_files(argument, 0)
}

/// The same for a message that has this many `files`, with which it may be empty.
pub fn text_or_files(argument: String, files: usize) -> Result<String> {
    let text = if argument == "-" { read_stdin()? } else { argument };
    check_text_or_files(&text, files)?;
    Ok(text)
}

fn read_stdin() -> Result<String> {
    let most = limits::PACKET_BYTES;
    let mut bytes = Vec::new();
    io::stdin().take(most as u64).read_to_end(&mut bytes).context("cannot read standard input")?;
    if bytes.len() == most {
        return Err(BadText::TooLarge.into());
    }
    Ok(normalize_text(decode(&bytes)?))
}

/// The text of a file, without the byte order mark that some editors put first.
pub fn decode(bytes: &[u8]) -> Result<&str> {
    Ok(str::from_utf8(bytes).context("the text is not UTF-8")?.trim_start_matches('\u{feff}'))
}
