//! All that commands print goes through here, so no control character reaches a terminal raw.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::{Context, Result};
use itertools::Itertools;
use jiff::{Timestamp, tz::TimeZone};
use mship_protocol::{Activity, Kind, Message, Role};
use serde::Serialize;

/// Whoever read standard output has gone. That is normal for a pipe, but the text was not shown.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct Closed;

/// Prints one line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    // What `escape` replaces can stand only inside a string, where its escape means the same.
    text(&serde_json::to_string(value)?)
}

/// Prints `text` and a line break, and returns once both have left the process.
pub fn text(text: &str) -> Result<()> {
    write(escape(text))
}

/// Prints a picture made of characters, in the same colours whatever the terminal's theme.
pub fn black_on_white(picture: &str) -> Result<()> {
    write(
        escape(picture)
            .lines()
            .map(|line| format!("\x1b[38;5;16;48;5;231m{line}\x1b[0m"))
            .join("\n"),
    )
}

fn write(lines: String) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all((lines + "\n").as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn warn(message: impl Display) {
    writeln!(io::stderr(), "mship: {}", escape(message.to_string().trim_end())).ok();
}

/// Spells out every character that could move the cursor, end a line unseen or reorder text.
pub fn escape(text: &str) -> String {
    let is_unsafe = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let (mut escaped, mut done) = (String::with_capacity(text.len() + 1), 0);
    for (at, c) in text.char_indices().filter(|(_, c)| is_unsafe(*c)) {
        escaped += &text[done..at];
        escaped += &format!("\\u{:04x}", u32::from(c));
        done = at + c.len_utf8();
    }
    escaped + &text[done..]
}

/// Puts `prefix` before each line, so that none can pass for a line of ours.
pub fn quote(text: &str, prefix: &str) -> String {
    text.lines().map(|line| format!("{prefix}{}", escape(line))).join("\n")
}

/// Indents all lines but the first, to go after the status and name in `doctor` and `setup`.
pub fn hang(text: &str) -> String {
    quote(text, &" ".repeat(17)).trim_start().to_owned()
}

/// Text that has to stay on its line, such as a subject.
pub fn inline(text: &str) -> String {
    escape(&text.lines().join(" "))
}

pub fn local_time(time: Timestamp) -> String {
    TimeZone::system().to_datetime(time).strftime("%Y-%m-%d %H:%M").to_string()
}

/// A time of today to the second, or any other with its date.
pub fn clock_time(time: Timestamp) -> String {
    let [local, now] = [time, Timestamp::now()].map(|it| TimeZone::system().to_datetime(it));
    if local.date() == now.date() {
        local.strftime("%H:%M:%S").to_string()
    } else {
        local_time(time)
    }
}

/// A message for a terminal: who and when, then the text and any options.
pub fn message(message: &Message) -> String {
    let author = match (message.role, message.kind) {
        _ if message.report.is_some() => "report",
        (Role::Human, _) => "operator",
        (Role::Agent, Kind::Note) => "agent",
        (Role::Agent, Kind::NeedsYou) => "agent needs you",
        (Role::Agent, Kind::Decision) => "agent asks",
    };
    let mut lines = vec![format!("  {author}, {}", local_time(message.created_at))];
    lines.extend(Some(quote(&message.text, "  | ")).filter(|text| !text.is_empty()));
    lines.extend(message.files.iter().map(|file| format!("[Attached file {:?}]", file.name)));
    if let Some(decision) = &message.decision {
        for (index, option) in decision.options.iter().enumerate() {
            let mark = if decision.recommended == Some(index) { " (recommended)" } else { "" };
            lines.push(format!("    {index}. {}{mark}", inline(option)));
        }
    }
    lines.join("\n")
}

/// The tool that an agent is running, on one line.
pub fn activity(Activity { tool, detail, since }: &Activity) -> String {
    let detail = detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    inline(&format!("{tool} since {}{detail}", clock_time(*since)))
}

/// The lines that go before `message` if it has a `quote`.
pub fn quoted_context(message: &Message, quote: Option<&str>) -> String {
    let what = if message.answer.is_some() {
        "It answers this question"
    } else {
        "It follows this message"
    };
    quote.map(|text| format!("[{what}:]\n{}\n", self::quote(text, "| "))).unwrap_or_default()
}

/// `items` with `separator` between them, or `empty` if there are none.
pub fn list(items: impl IntoIterator<Item = String>, separator: &str, empty: &str) -> String {
    Some(items.into_iter().join(separator)).filter(|it| !it.is_empty()).unwrap_or(empty.into())
}
