//! Reads what `mship export` wrote.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, anyhow, bail};
use itertools::Itertools;
use mship_protocol::{
    limits,
    requests::transfer::{FilePart, Record},
};
use serde::de::DeserializeOwned;

use super::Importer;
use crate::input;

/// Longer than any record, however its characters are escaped.
const LINE_BYTES: usize = 4 * limits::PACKET_BYTES;

/// After so many bad lines and no good one, the file is taken to be something else.
const BAD_START: u64 = 20;

pub fn read(
    mut source: impl BufRead,
    name: &str,
    length: Option<u64>,
    importer: &mut Importer,
) -> Result<()> {
    let (mut line, mut done, mut has_record) = (Vec::new(), 0, false);
    for number in 1.. {
        line.clear();
        let read = source.by_ref().take(LINE_BYTES as u64).read_until(b'\n', &mut line);
        match read.with_context(|| format!("cannot read {name}"))? {
            0 => break,
            LINE_BYTES if !line.ends_with(b"\n") => {
                done += LINE_BYTES + source.skip_until(b'\n')?
            }
            read => done += read,
        }
        if let Some(length) = length {
            importer.progress.show(done as u64, length);
        }

        let (place, records) = (format!("{name}, line {number}"), parse::<Record>(&line));
        if records.is_err()
            && let Ok(Ok([part])) = parse::<FilePart>(&line).map(<[_; 1]>::try_from)
        {
            importer.take_part(place, part)?;
            has_record = true;
            continue;
        }
        has_record |= records.as_ref().is_ok_and(|records| !records.is_empty());
        importer.take(&place, records)?;
        if !has_record && importer.tally.failed >= BAD_START {
            bail!("{name} is not an export: expected one JSON object a line, in UTF-8");
        }
    }
    Ok(())
}

/// The values on a line: none if it is blank.
fn parse<T: DeserializeOwned>(line: &[u8]) -> Result<Vec<T>> {
    let records = serde_json::Deserializer::from_str(input::decode(line)?).into_iter();
    // The parser sees one line at a time, so its own count would mislead.
    records.try_collect().map_err(|error| anyhow!(error.to_string().replace("at line 1 ", "at ")))
}
