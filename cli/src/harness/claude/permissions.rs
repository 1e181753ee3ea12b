//! What Claude Code's permission prompts ask for, and the options that they have.

use mship_protocol::PermissionPart;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::harness::{
    Input,
    call::{Call, Summary},
    dialog::{Action, PromptOption},
    permission_output,
};

const PLAN_TOOL: &str = "ExitPlanMode";

pub fn summary(call: &mut Call) -> Option<Summary> {
    match call.tool.as_str() {
        "Bash" => call.command(),
        "Write" => {
            let (path, content) = (call.take("file_path")?, call.take("content")?);
            Some(call.write(path, &content))
        }
        "Edit" => {
            let (old, new) = (call.take("old_string")?, call.take("new_string")?);
            let (path, everywhere) = (call.take("file_path")?, call.is_set("replace_all"));
            Some(call.edit(path, &old, &new, everywhere))
        }
        PLAN_TOOL => Some(plan(call)),
        _ => None,
    }
}

/// Some requests have the plan only in its file.
fn plan(call: &mut Call) -> Summary {
    let file = call.take("planFilePath");
    let has_text = |text: &String| !text.trim().is_empty();
    let plan = call.take("plan").filter(has_text).or_else(|| call.read(&file?).filter(has_text));
    let first_line = plan.as_ref().and_then(|plan| plan.trim_start().lines().next());
    let heading = first_line.unwrap_or("(not found)").trim_start_matches(['#', ' ']).to_owned();
    let is_whole = plan.is_some();
    let parts = Vec::from_iter(plan.map(|text| PermissionPart::Plan { text }));
    Summary { verb: "Approve the plan", object: heading, parts, is_whole }
}

pub fn options(input: &Input, tool: &str, tool_input: &Value) -> Vec<PromptOption> {
    if tool == PLAN_TOOL {
        return plan_options(tool_input);
    }
    let allow = PromptOption::allow(permission_output(json!({"behavior": "allow"})));
    let mut options = vec![allow, PromptOption::DENY];
    let suggestions = input.get::<Vec<Value>>("permission_suggestions").unwrap_or_default();
    let updates: Vec<_> = suggestions.iter().flat_map(Update::deserialize).collect();
    let grants: Vec<_> = updates.iter().flat_map(Update::grants).collect();
    if !grants.is_empty() {
        let updates: Vec<_> = updates.iter().map(Update::for_session).collect();
        let output = permission_output(json!({"behavior": "allow", "updatedPermissions": updates}));
        options.push(PromptOption::allow_for_conversation(output, grants));
    }
    options
}

/// The tool is itself a dialog, and is only allowed together with its input.
fn plan_options(tool_input: &Value) -> Vec<PromptOption> {
    let approve = |label, mode| {
        let update = Update::SetMode { mode };
        let output = permission_output(json!({
            "behavior": "allow",
            "updatedInput": tool_input,
            "updatedPermissions": [update.for_session()],
        }));
        PromptOption { label, action: Action::Allow { output, grants: update.grants() } }
    };
    let message = "The operator has not approved this plan. Keep planning.";
    vec![
        approve("Yes, manually approve edits", Mode::Default),
        PromptOption { label: "No, keep planning", action: Action::Deny { message } },
        approve("Yes, auto-accept edits", Mode::AcceptEdits),
    ]
}

/// The changes of permissions that a card can spell out. No other suggestion is passed on.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Update {
    AddRules { rules: Vec<Rule>, behavior: Behavior },
    AddDirectories { directories: Vec<String> },
    SetMode { mode: Mode },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    tool_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule_content: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Behavior {
    Allow,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Mode {
    Default,
    AcceptEdits,
}

impl Update {
    fn grants(&self) -> Vec<String> {
        match self {
            Update::AddRules { rules, .. } => rules.iter().map(Rule::text).collect(),
            Update::AddDirectories { directories } => {
                directories.iter().map(|folder| format!("Access to the folder {folder}")).collect()
            }
            Update::SetMode { mode: Mode::AcceptEdits } => {
                vec!["All file edits (the mode acceptEdits)".to_owned()]
            }
            Update::SetMode { mode: Mode::Default } => Vec::new(),
        }
    }

    /// With any other destination, Claude Code would write a settings file.
    fn for_session(&self) -> Value {
        let mut update = json!(self);
        update["destination"] = "session".into();
        update
    }
}

impl Rule {
    fn text(&self) -> String {
        match &self.rule_content {
            Some(content) => format!("{}({content})", self.tool_name),
            None => format!("Every use of {}", self.tool_name),
        }
    }
}
