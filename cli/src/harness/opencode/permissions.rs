//! What opencode's permission prompts ask for, and the options that they have.

use itertools::Itertools;
use mship_protocol::{FileChange, PermissionPart};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::harness::{
    Input,
    call::{Call, Summary},
    dialog::{Action, PromptOption},
};

/// The event `permission.asked`, which the plugin passes on beside the tool call that caused it.
#[derive(Default, Deserialize)]
struct Request {
    permission: String,
    patterns: Vec<String>,
    /// The patterns that the reply `always` allows.
    always: Vec<String>,
    metadata: Value,
}

pub fn summary(input: &Input, call: &mut Call) -> Option<Summary> {
    let request: Request = input.get("request")?;
    let summary = match call.tool.as_str() {
        "bash" => call.command(),
        "write" => {
            let (path, content) = (call.take("filePath")?, call.take("content")?);
            Some(call.write(path, &content))
        }
        "edit" | "apply_patch" if request.permission == "edit" => changes(&request.metadata, call),
        _ => None,
    };
    if request.permission != "external_directory" {
        return summary;
    }
    // There may be no second prompt for the call itself.
    let mut parts = summary.map(|it| it.parts).unwrap_or_default();
    let folders = request.patterns.join("\n");
    parts.push(PermissionPart::Field { name: request.permission, text: folders });
    Some(Summary::new("Access", request.patterns.join(", "), parts))
}

/// opencode also replaces text that only resembles the model's, so only its own diff is right.
fn changes(metadata: &Value, call: &mut Call) -> Option<Summary> {
    let part = |path: &Value, change, diff: &Value| {
        let lines = diff.as_str()?.split_terminator('\n');
        let diff = lines.skip_while(|line| !line.starts_with("@@")).join("\n");
        Some(PermissionPart::Diff { path: path.as_str()?.into(), change, diff })
    };
    let mut parts = Vec::new();
    for file in metadata["files"].as_array().into_iter().flatten() {
        let change = match file["type"].as_str()? {
            "add" => call.change_by_writing(file["filePath"].as_str()?),
            "delete" => FileChange::Delete,
            _ => FileChange::Edit,
        };
        parts.push(part(&file["filePath"], change, &file["patch"])?);
        let moved = |to: &str| PermissionPart::Field { name: "move to".into(), text: to.into() };
        parts.extend(file["movePath"].as_str().map(moved));
    }
    if parts.is_empty() {
        parts.push(part(&metadata["filepath"], FileChange::Edit, &metadata["diff"])?);
    }
    for shown in ["filePath", "oldString", "newString", "patchText"] {
        call.take(shown);
    }
    Some(call.changes(parts))
}

pub fn options(input: &Input) -> Vec<PromptOption> {
    let Request { permission, always, .. } = input.get("request").unwrap_or_default();
    let mut options =
        vec![PromptOption::allow(reply(json!({"reply": "once"}))), PromptOption::DENY];
    if !always.is_empty() {
        // opencode keeps these in memory, for all of its conversations.
        let grants = always.iter().map(|pattern| format!("{permission}: {pattern}")).collect();
        let action = Action::Allow { output: reply(json!({"reply": "always"})), grants };
        options.push(PromptOption { label: "Allow until opencode quits", action });
    }
    options
}

/// The output that makes the plugin send `body` as the reply to a prompt or question.
pub fn reply(body: Value) -> Value {
    json!({"reply": body})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_shows_each_file_and_each_move() {
        let patch = "Index: /w/a\n===\n--- /w/a\n+++ /w/a\n@@ -1 +1 @@\n-old\n+new\n";
        let metadata = json!({"files": [
            {"filePath": "/w/a", "type": "move", "movePath": "/w/b", "patch": patch},
            {"filePath": "/w/c", "type": "delete", "patch": "@@ -1 +0,0 @@\n-gone\n"},
        ]});
        let mut call = Call::new("apply_patch", &json!({"patchText": "…"}), "/w".into());
        let summary = changes(&metadata, &mut call).unwrap();
        let diff = |path: &str, change, diff: &str| PermissionPart::Diff {
            path: path.into(),
            change,
            diff: diff.into(),
        };
        let expected = [
            diff("/w/a", FileChange::Edit, "@@ -1 +1 @@\n-old\n+new"),
            PermissionPart::Field { name: "move to".into(), text: "/w/b".into() },
            diff("/w/c", FileChange::Delete, "@@ -1 +0,0 @@\n-gone"),
        ];
        assert_eq!(json!(summary.parts), json!(expected));
        assert_eq!((summary.object.as_str(), call.into_fields().count()), ("a, c", 0));
    }
}
