//! opencode. It has no command hooks, so our plugin runs them, in the format of Claude Code.

mod permissions;

use anyhow::Result;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use mship_os::Process;
use mship_protocol::requests::hooks::HookEvent;
use serde_json::{Value, json};

use super::{
    Harness, Input, Profile, TurnEnd,
    call::{Call, Summary},
    cause,
    dialog::{Dialog, PromptOption},
    questions::{self, Answer},
    setup::{Content, File, Location, Target},
};
use crate::{exit::Exit, identity, output};

const PID_VARIABLE: &str = "OPENCODE_PID";

/// A pause before a retry that is worth a report.
const LONG_RETRY: SignedDuration = SignedDuration::from_secs(12);

pub struct Opencode;

impl Harness for Opencode {
    fn profile(&self) -> Profile {
        Profile {
            name: "opencode",
            next_step: "Start opencode in a workspace, and mail will wake it.",
            output_limit: 10_000,
            pid_variable: Some(PID_VARIABLE),
            // The plugin sets this one.
            session_variables: &["MSHIP_OPENCODE_SESSION"],
            marker_variable: PID_VARIABLE,
            mcp_session_key: Some("opencode_session"),
            mcp_session_is_argument: true,
            shares_process: true,
            rings_only_when_idle: true,
            ..Profile::default()
        }
    }

    fn files(&self, target: &Target) -> Vec<File> {
        let config =
            Location::in_variable("XDG_CONFIG_HOME").unwrap_or(target.home.join(".config"));
        let folder = target.folder(".opencode", config.join("opencode"));
        let plugin = Content::Whole(include_str!("../../../opencode/plugin.ts").to_owned());
        vec![File::new(folder.join("plugins/mship.ts"), plugin), File::skill(&folder)]
    }

    /// Before the first prompt, only the command line says which conversation the terminal shows.
    fn session(&self, input: &Input) -> Option<String> {
        input.get("session_id").or_else(|| {
            let words = Process::command_line(identity::pid_in(PID_VARIABLE)?);
            resumed_session(&words, input.get("latest_session_id"))
        })
    }

    fn is_one_shot(&self, pid: Option<u32>) -> bool {
        let pid = pid.or_else(|| identity::pid_in(PID_VARIABLE));
        pid.is_some_and(|pid| Process::command_line(pid).iter().skip(1).any(|word| word == "run"))
    }

    fn turn_id(&self, input: &Input) -> Option<String> {
        input.get("turn_id")
    }

    fn notice(&self, input: &Input) -> Option<HookEvent> {
        if let Some(time) = input.get("prompts_answered_at") {
            return Timestamp::from_millisecond(time).ok().map(HookEvent::BusySince);
        }
        // At a rate limit, the turn does not fail but waits, perhaps for hours.
        let retry = input.get::<Value>("retry")?;
        let next = Timestamp::from_millisecond(retry["next"].as_i64()?).ok()?;
        let cause = cause(retry["message"].as_str().map(String::from));
        let text = format!("opencode will try again after this error:\n\n{cause}");
        let is_long = Timestamp::now().duration_until(next) > LONG_RETRY;
        is_long.then(|| HookEvent::Blocked { text, in_subagent: input.is_subagent() })
    }

    fn turn_end(&self, input: &Input) -> TurnEnd {
        match input.get::<Value>("error") {
            Some(error) if error["name"] == "MessageAbortedError" => TurnEnd::Aborted,
            Some(_) => TurnEnd::Failed,
            None if input.get("message").is_some_and(|it| !is_answer(&it)) => TurnEnd::Aborted,
            None => TurnEnd::completed(false, input.text("last_assistant_message")),
        }
    }

    fn failure(&self, input: &Input) -> String {
        let error = input.get::<Value>("error").unwrap_or_default();
        let parts = [&error["name"], &error["data"]["message"]].map(Value::as_str);
        cause(parts.into_iter().flatten().filter(|it| *it != "UnknownError").map(String::from))
    }

    fn ring(&self, input: &Input, text: &str) -> Result<Exit> {
        output::json(&json!({"ring": text, "session_id": self.session(input)}))?;
        Ok(Exit::Success)
    }

    fn interrupt(&self, input: &Input, _turn: Option<&str>) -> Result<Option<Exit>> {
        output::json(&json!({"abort": true, "session_id": self.session(input)}))?;
        Ok(Some(Exit::Success))
    }

    fn delays_prompt(&self, _input: &Input) -> bool {
        false
    }

    fn questions<'a>(&self, tool: &str, input: &'a Value) -> Result<Option<Dialog<'a>>> {
        let output = |answers: Vec<Answer>| {
            permissions::reply(
                json!({"answers": answers.into_iter().map(|it| it.parts).collect_vec()}),
            )
        };
        (tool == "question").then(|| questions::dialog(input, output)).transpose()
    }

    fn summary(&self, input: &Input, call: &mut Call) -> Option<Summary> {
        permissions::summary(input, call)
    }

    fn prompt_options(&self, input: &Input, _tool: &str, _: &Value) -> Vec<PromptOption> {
        permissions::options(input)
    }

    fn deny_output(&self, message: &str) -> Value {
        permissions::reply(json!({"reply": "reject", "message": message}))
    }
}

/// Whether the model has ended its turn with this message. A turn also ends on a tool call that the
/// user rejects, on the summary of `/compact`, and with no `finish` on a `!command`.
fn is_answer(message: &Value) -> bool {
    message["summary"] != true && message["finish"].as_str().is_some_and(|it| it != "tool-calls")
}

/// The session that opencode opens at its start, given its command line and its `latest` session.
fn resumed_session(words: &[String], latest: Option<String>) -> Option<String> {
    let words = words.iter().flat_map(|word| word.splitn(2, '=')).collect_vec();
    let after = |flags: [&str; 2]| Some(words.iter().position(|it| flags.contains(it))? + 1);
    if words.contains(&"--fork") {
        return None;
    }
    match after(["--session", "-s"]) {
        Some(value) => words.get(value).map(|id| (*id).to_owned()),
        None => after(["--continue", "-c"]).and(latest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_names_the_resumed_session() {
        for (line, expected) in [
            ("opencode", None),
            ("opencode -c", Some("latest")),
            ("opencode --continue --fork", None),
            ("opencode --continue --session=named", Some("named")),
            ("opencode -s named", Some("named")),
            ("opencode -s", None),
        ] {
            let words = line.split(' ').map(String::from).collect_vec();
            assert_eq!(
                resumed_session(&words, Some("latest".into())).as_deref(),
                expected,
                "{line}"
            );
        }
    }
}
