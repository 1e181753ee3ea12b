//! What `setup` prints and asks.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    str::FromStr,
};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use crate::output;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Planned,
    Waiting,
    Ok,
    Warning,
    Failure,
}

pub struct Dialogue {
    pub is_json: bool,
    pub can_ask: bool,
    pub has_failed: bool,
    pub has_warned: bool,
}

impl Dialogue {
    pub fn new(is_json: bool, must_not_ask: bool) -> Dialogue {
        let can_ask = !must_not_ask && !is_json && io::stdin().is_terminal();
        Dialogue { is_json, can_ask, has_failed: false, has_warned: false }
    }

    pub fn say(&mut self, step: &str, status: Status, detail: impl Display) -> Result<()> {
        self.has_failed |= status == Status::Failure;
        self.has_warned |= status == Status::Warning;
        let detail = detail.to_string();
        if self.is_json {
            return output::json(&json!({"step": step, "status": status, "detail": detail}));
        }
        let mark = match status {
            Status::Planned => "will",
            Status::Waiting => "...",
            Status::Ok => "ok",
            Status::Warning => "warn",
            Status::Failure => "FAIL",
        };
        output::text(&format!("{mark:4}  {step:9}  {}", output::hang(&detail)))
    }

    pub fn report(&mut self, step: &str, outcome: Result<String>) -> Result<()> {
        match outcome {
            Ok(text) => self.say(step, Status::Ok, text),
            Err(error) => self.say(step, Status::Failure, format_args!("{error:#}")),
        }
    }

    /// Prints text that a program has no use for.
    pub fn remark(&self, text: &str) -> Result<()> {
        if self.is_json { Ok(()) } else { output::text(text) }
    }

    pub fn confirm(&self, question: &str) -> Result<bool> {
        let answer = read_answer(&format!("\n{question} [Y/n]"))?.to_lowercase();
        output::text("")?;
        Ok(matches!(answer.as_str(), "" | "y" | "yes"))
    }

    /// Asks until the answer is valid. An empty answer stands for `default`.
    pub fn ask<T: FromStr<Err: Display>>(&self, question: &str, default: &str) -> Result<T> {
        let hint = if default.is_empty() { String::new() } else { format!(" [{default}]") };
        loop {
            let answer = read_answer(&format!("{question}{hint}:"))?;
            match if answer.is_empty() { default.parse() } else { answer.parse() } {
                Ok(value) => return Ok(value),
                Err(error) => output::warn(error),
            }
        }
    }

    pub fn ask_secret(&self, question: &str) -> Result<String> {
        prompt(&format!("{question}:"))?;
        Ok(console::Term::stdout().read_secure_line()?)
    }
}

fn read_answer(question: &str) -> Result<String> {
    prompt(question)?;
    let mut answer = String::new();
    ensure!(io::stdin().read_line(&mut answer)? > 0, "there was no answer");
    Ok(answer.trim().to_owned())
}

fn prompt(question: &str) -> io::Result<()> {
    write!(io::stdout(), "{question} ")?;
    io::stdout().flush()
}
