//! The text of a message, from an argument or from standard input.

use std::io::{self, Read};

use anyhow::{Context, Result};
use mship_protocol::{BadText, check_text, limits};

/// `argument`, or for `-` all of standard input without its final line break.
pub fn text(argument: String) -> Result<String> {
    let text = if argument == "-" { read_stdin()? } else { argument };
    check_text(&text)?;
    Ok(text)
}

fn read_stdin() -> Result<String> {
    let most = limits::PACKET_BYTES;
    let mut bytes = Vec::new();
    io::stdin().take(most as u64).read_to_end(&mut bytes).context("cannot read standard input")?;
    if bytes.len() == most {
        return Err(BadText::TooLarge.into());
    }
    let text = String::from_utf8(bytes).context("standard input is not UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}
