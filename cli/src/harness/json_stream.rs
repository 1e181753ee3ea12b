//! Splits a stream of JSON into its values without holding or checking them.
//!
//! A tool's result can be megabytes, and a hook must pass over it about as fast as it can be read.
//! `serde_json` goes through a stream a byte at a time, and this goes from one quote to the next.

use std::io::BufRead;

use anyhow::{Result, bail, ensure};

pub struct JsonStream<R>(pub R);

impl<R: BufRead> JsonStream<R> {
    /// The next byte that is not white space. None at the end of the stream.
    pub fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.0.fill_buf()?.first() {
                Some(byte) if byte.is_ascii_whitespace() => self.0.consume(1),
                next => return Ok(next.copied()),
            }
        }
    }

    /// Consumes `byte` if it is next, and returns whether it was.
    fn accept(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.peek()? == Some(byte);
        self.0.consume(is_next.into());
        Ok(is_next)
    }

    fn expect(&mut self, byte: u8) -> Result<()> {
        ensure!(self.accept(byte)?, "expected '{}'", char::from(byte));
        Ok(())
    }

    /// Reads an object. `read_value` gets each key, and must read that key's value.
    pub fn object(
        &mut self,
        mut read_value: impl FnMut(&mut Self, String) -> Result<()>,
    ) -> Result<()> {
        self.sequence(*b"{}", |json| {
            let key = serde_json::from_slice(&json.value()?)?;
            json.expect(b':')?;
            read_value(json, key)
        })
    }

    /// Reads an array, each of whose items `read_item` must read.
    pub fn array(&mut self, read_item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.sequence(*b"[]", read_item)
    }

    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        mut read_item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open)?;
        if self.accept(close)? {
            return Ok(());
        }
        loop {
            read_item(self)?;
            if !self.accept(b',')? {
                return self.expect(close);
            }
        }
    }

    /// Reads the text of one value inside an object or array.
    pub fn value(&mut self) -> Result<Vec<u8>> {
        self.end_of_value(usize::MAX)
    }

    /// The same, but keeps only the last `limit` bytes.
    pub fn end_of_value(&mut self, limit: usize) -> Result<Vec<u8>> {
        let (mut text, mut position) = (Vec::new(), Position::default());
        loop {
            let bytes = self.0.fill_buf()?;
            if bytes.is_empty() {
                bail!("it ends in the middle");
            }
            let end = position.find_end(bytes);
            let length = end.unwrap_or(bytes.len());
            text.extend_from_slice(&bytes[length.saturating_sub(limit)..length]);
            text.drain(..text.len().saturating_sub(limit));
            self.0.consume(length);
            if end.is_some() {
                return Ok(text);
            }
        }
    }
}

/// Where the bytes so far have left off, within one value.
#[derive(Default)]
struct Position {
    depth: usize,
    in_string: bool,
    /// They ended in a backslash that escapes the next byte.
    is_escaped: bool,
}

impl Position {
    /// The offset of the comma, colon or bracket that follows the value, if that is in `bytes`.
    fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            if self.in_string {
                at += self.find_closing_quote(&bytes[at..])? + 1;
                self.in_string = false;
            }
            match bytes.get(at)? {
                b',' | b':' | b'}' | b']' if self.depth == 0 => return Some(at),
                b'"' => self.in_string = true,
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            at += 1;
        }
    }

    fn find_closing_quote(&mut self, bytes: &[u8]) -> Option<usize> {
        let is_escaped = |at: usize| {
            let backslashes = bytes[..at].iter().rev().take_while(|byte| **byte == b'\\').count();
            (backslashes % 2 == 1) != (backslashes == at && self.is_escaped)
        };
        let quote = memchr::memchr_iter(b'"', bytes).find(|at| !is_escaped(*at));
        self.is_escaped = quote.is_none() && is_escaped(bytes.len());
        quote
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use serde_json::{Map, Value, json};

    use super::JsonStream;

    fn random_value(random: &mut fastrand::Rng, depth: u8) -> Value {
        let text = |random: &mut fastrand::Rng| -> String {
            (0..random.u8(..6))
                .filter_map(|_| random.choice(b"\\\\\"\",:{}[] a\n".map(char::from)))
                .collect()
        };
        let length = random.u8(..4);
        match random.u8(..if depth == 0 { 2 } else { 4 }) {
            0 => text(random).into(),
            1 => json!(random.bool().then_some(-1.5)),
            2 => (0..length).map(|_| random_value(random, depth - 1)).collect(),
            _ => (0..length).map(|_| (text(random), random_value(random, depth - 1))).collect(),
        }
    }

    #[test]
    fn splits_an_object_as_a_parser_does_wherever_the_reads_end() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let object =
                json!({"a\\": random_value(&mut random, 3), "b": random_value(&mut random, 3)});
            let text = if random.bool() { format!("{object:#}") } else { object.to_string() };
            let split = |text: &str, read_size| {
                let mut fields = Map::new();
                let mut json = JsonStream(BufReader::with_capacity(read_size, text.as_bytes()));
                json.object(|json, key| {
                    fields.insert(key, serde_json::from_slice(&json.value()?)?);
                    Ok(())
                })?;
                anyhow::Ok(Value::Object(fields))
            };
            assert_eq!(split(&text, random.usize(1..20)).unwrap(), object, "{text}");
            assert!(split(&text[..random.usize(..text.len())], 7).is_err(), "{text}");
        }
    }
}
