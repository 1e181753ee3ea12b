//! Claude Code.

use std::env;

use anyhow::{Context as _, Result};
use itertools::Itertools;
use mship_protocol::{
    Decision,
    requests::hooks::{ApprovalCard, Choice},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{AllowList, Harness, Profile, permission_output};
use crate::hooks::{
    dialog::{Dialog, fence},
    input::Input,
};

pub struct Claude;

impl Harness for Claude {
    fn profile(&self) -> Profile {
        let rule = |command: &str| format!("Bash(mship {command} *)");
        Profile {
            name: "claude",
            settings: ".claude/settings.local.json",
            is_private: true,
            skills: ".claude/skills",
            hooks: &[
                ("SessionStart", &["_start", "_idle"]),
                // An interrupted turn has no `Stop`, so it needs an idle hook from its start.
                ("UserPromptSubmit", &["_settle", "_idle"]),
                ("PermissionRequest", &["_approve"]),
                ("PostToolUse", &["_settle"]),
                ("PostToolUseFailure", &["_settle"]),
                ("PostToolBatch", &["_steer"]),
                ("Stop", &["_drain", "_idle"]),
                ("StopFailure", &["_failed", "_idle"]),
                ("Notification", &["_settle", "_idle"]),
                ("SessionEnd", &["_settle"]),
            ],
            allow_list: Some(AllowList { object: "permissions", key: "allow", rule }),
            next_step: "Start Claude Code here, and mail will wake it.",
            output_limit: 10_000,
            pid_variable: Some("CLAUDE_PID"),
            ..Profile::default()
        }
    }

    fn handler(&self, hook: &str, command: &str, timeout_seconds: u64) -> Value {
        let mut handler =
            json!({"type": "command", "command": command, "timeout": timeout_seconds});
        if hook == "_idle" {
            // It runs in the background, and exit code 2 starts a turn with its standard error.
            handler["asyncRewake"] = true.into();
        }
        handler
    }

    fn entry(&self, event: &str, handlers: Vec<Value>) -> Value {
        match event {
            "Notification" => json!({"matcher": "idle_prompt", "hooks": handlers}),
            _ => json!({"hooks": handlers}),
        }
    }

    /// Only the environment marks a run such as `claude -p`. No hook's input does.
    fn is_unattended(&self) -> bool {
        let is_script = |entry: String| entry.starts_with("sdk-") || entry.ends_with("-action");
        env::var("CLAUDE_CODE_SESSION_ATTENDED").is_ok_and(|it| it == "0")
            || env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(is_script)
    }

    fn delays_prompt(&self, input: &Input) -> bool {
        input.is_subagent()
    }

    /// Claude Code adds to the input of these two tools before it reports their result.
    fn stable_input<'a>(&self, tool: &str, input: &'a Value) -> &'a Value {
        match tool {
            "AskUserQuestion" => &input["questions"],
            "ExitPlanMode" => &Value::Null,
            _ => input,
        }
    }

    fn questions<'a>(&self, tool: &str, input: &'a Value) -> Result<Option<Dialog<'a>>> {
        if tool != "AskUserQuestion" {
            return Ok(None);
        }
        let questions = Vec::<Question>::deserialize(&input["questions"]);
        let questions = questions.context("cannot read the questions")?;
        let subject = questions.first().context("there is no question")?.question.clone();
        let cards = questions.iter().map(Question::card).collect();
        let output = move |choices: &[Choice]| {
            let answers = questions.iter().zip(choices);
            let mut input = input.clone();
            input["answers"] =
                answers.map(|(it, choice)| (&it.question, it.answer(choice))).collect();
            Some(permission_output(json!({"behavior": "allow", "updatedInput": input}), None))
        };
        Ok(Some(Dialog { subject, cards, output: Box::new(output) }))
    }

    fn allow_output(&self, tool: &str, input: &Value, notice: Option<String>) -> Value {
        let mut decision = json!({"behavior": "allow"});
        // This tool is itself a dialog, and is only allowed together with its input.
        if tool == "ExitPlanMode" {
            decision["updatedInput"] = input.clone();
        }
        permission_output(decision, notice)
    }
}

/// One question of the `AskUserQuestion` tool.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Question {
    question: String,
    options: Vec<QuestionOption>,
    #[serde(default)]
    multi_select: bool,
}

#[derive(Deserialize)]
struct QuestionOption {
    label: String,
    description: Option<String>,
    preview: Option<String>,
}

impl Question {
    fn card(&self) -> ApprovalCard {
        let notes = self.options.iter().filter_map(QuestionOption::note);
        let decision = Decision {
            options: self.options.iter().map(|option| option.label.clone()).collect(),
            recommended: None,
            allow_free_text: true,
            multi: self.multi_select,
        };
        ApprovalCard {
            text: [self.question.clone()].into_iter().chain(notes).join("\n\n"),
            decision,
        }
    }

    fn answer(&self, choice: &Choice) -> String {
        let chosen = choice.options.iter().filter_map(|index| self.options.get(*index));
        let typed = Some(&choice.comment).filter(|comment| !comment.is_empty());
        chosen.map(|option| &option.label).chain(typed).join(", ")
    }
}

impl QuestionOption {
    /// What does not fit on the option's button.
    fn note(&self) -> Option<String> {
        let preview = self.preview.as_deref().map(|preview| format!("\n{}", fence(preview)));
        let note = self.description.iter().chain(&preview).join("");
        (!note.is_empty()).then(|| format!("**{}**: {note}", self.label.trim()))
    }
}
