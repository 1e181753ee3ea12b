//! A permission prompt as a card with Allow and Deny.

use anyhow::{Context as _, Result};
use itertools::Itertools;
use mship_protocol::{Decision, calls::hooks::ApprovalCard, check_text};
use serde_json::{Value, json};

use super::{Ask, decided, fence};
use crate::hooks::{Harness, Run};

const OPTIONS: [&str; 2] = ["Allow", "Deny"];
const ALLOW: usize = 0;

/// The hook's output, if the operator decides.
pub(super) fn ask(run: &Run, tool: &str, input: &Value, ask: impl Ask) -> Result<Option<Value>> {
    let text = card_text(run, tool, input);
    check_text(&text).context("no card was sent, since none could show the whole input")?;
    let decision = Decision {
        options: OPTIONS.map(String::from).into(),
        recommended: None,
        allow_free_text: true,
        multi: false,
    };
    let subject = format!("Allow {}?", if is_plain(tool) { tool } else { "a tool" });
    let choices = ask(subject, vec![ApprovalCard { text, decision }])?;
    let Some(choice) = choices.into_iter().flatten().next() else { return Ok(None) };

    let reason = Some(choice.comment).filter(|comment| !comment.is_empty());
    if choice.options != [ALLOW] {
        let reason = reason.map(|reason| format!(" Their reason: {reason}")).unwrap_or_default();
        let message = format!("The operator denied this.{reason}");
        return Ok(Some(decided(json!({"behavior": "deny", "message": message}))));
    }
    let mut decision = json!({"behavior": "allow"});
    // A tool that is itself a dialog takes a hook's yes only together with its input.
    if (run.harness, tool) == (Harness::Claude, "ExitPlanMode") {
        decision["updatedInput"] = input.clone();
    }
    let mut output = decided(decision);
    // A yes has no field for the model, so its comment goes to the terminal.
    if let Some(comment) = reason {
        output["systemMessage"] = format!("The operator allowed this and wrote: {comment}").into();
    }
    Ok(Some(output))
}

/// Every field under its name, text as it would be run or written. Only plain names stand outside
/// a code block; with any other, the call is shown as JSON.
fn card_text(run: &Run, tool: &str, input: &Value) -> String {
    let fields =
        input.as_object().filter(|it| is_plain(tool) && it.keys().all(|key| is_plain(key)));
    let mut parts = match fields {
        Some(fields) => {
            let fields = fields.iter().map(|(name, value)| match value {
                Value::String(text) => format!("`{name}`\n{}", fence(text)),
                other => format!("`{name}` (JSON)\n{}", fence(&format!("{other:#}"))),
            });
            [format!("Allow `{tool}`?")].into_iter().chain(fields).collect_vec()
        }
        None => {
            let call = json!({"tool": tool, "input": input});
            vec!["Allow this tool call?".to_owned(), fence(&format!("{call:#}"))]
        }
    };
    let asker = if run.input.agent_id.is_some() { "a subagent" } else { "the agent" };
    let folder = run.input.cwd.as_ref().unwrap_or(&run.workspace.path);
    parts.push(format!("Asked by {asker} in\n{}", fence(&folder.to_string_lossy())));
    parts.join("\n\n")
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-.:".contains(&it))
}
