//! The card for a permission prompt: its structure, and the same as text.

use itertools::Itertools;
use mship_protocol::{
    Decision, OptionEffect, Permission, PermissionPart, abridge, limits,
    markdown::{code_block, code_span},
    preview,
    requests::hooks::{ApprovalCard, Choice},
    to_json,
};
use serde_json::Value;

use super::Run;
use crate::{
    harness::{
        call::{self, Call, Summary},
        dialog::{Action, DENIED, Dialog, PromptOption, fence},
    },
    output,
};

/// A card with its structure stays within the limit for a text, with room for the agent's name.
const CARD_BYTES: usize = limits::TEXT_BYTES - 4096;
/// How much a title shows of the command or file.
const OBJECT_BYTES: usize = 80;
/// How much is shown of a call that is too large.
const EXCERPT_PARTS: usize = 8;
const EXCERPT_BYTES: usize = 1000;

pub fn dialog<'a>(run: &'a Run, tool: &str, input: &Value) -> Dialog<'a> {
    let mut summary = summarize(run, tool, input);
    let mut options = run.harness.prompt_options(&run.input, tool, input);
    let whole = summary.is_whole.then(|| card(run, tool, &summary, &options));
    let card = whole.filter(|card| to_json(card).len() <= CARD_BYTES).unwrap_or_else(|| {
        summary.is_whole = false;
        summary.parts.truncate(EXCERPT_PARTS);
        summary.parts.iter_mut().for_each(cut);
        options = vec![PromptOption::DENY];
        card(run, tool, &summary, &options)
    });

    let output = move |choices: &[Choice]| {
        let Choice { options: chosen, comment } = choices.first()?;
        let message = match chosen.first().and_then(|index| options.get(*index)) {
            Some(PromptOption { action: Action::Allow { output, .. }, .. }) => {
                return Some(output.clone());
            }
            Some(PromptOption { action: Action::Deny { message }, .. }) => message,
            None => DENIED,
        };
        let reason = if comment.is_empty() { "" } else { " Their reason: " };
        Some(run.harness.deny_output(&format!("{message}{reason}{comment}")))
    };
    Dialog { cards: vec![card], output: Box::new(output) }
}

fn summarize(run: &Run, tool: &str, input: &Value) -> Summary {
    let whole = Call::new(tool, input, run.input.text("cwd").into());
    let mut rest = whole.clone();
    let mut summary = run.harness.summary(&run.input, &mut rest).unwrap_or_else(|| {
        rest = whole;
        let detail = run.harness.tool_detail(tool, input);
        Summary::new("Use", [tool].into_iter().chain(detail.as_deref()).join(": "), Vec::new())
    });
    summary.parts.extend(rest.into_fields());
    summary
}

fn cut(part: &mut PermissionPart) {
    use PermissionPart::*;
    let texts = match part {
        Command { text } | Plan { text } | Description { text } => vec![text],
        Diff { path: name, diff: text, .. } | Field { name, text } => vec![name, text],
    };
    for text in texts.into_iter().filter(|text| text.len() > EXCERPT_BYTES) {
        *text = format!("{}…", text[..text.floor_char_boundary(EXCERPT_BYTES)].trim_end());
    }
}

fn card(run: &Run, tool: &str, summary: &Summary, options: &[PromptOption]) -> ApprovalCard {
    let effect = |option: &PromptOption| match &option.action {
        Action::Allow { grants, .. } => OptionEffect { allows: true, grants: grants.clone() },
        Action::Deny { .. } => OptionEffect { allows: false, grants: Vec::new() },
    };
    let object = output::inline(&abridge(summary.object.trim(), OBJECT_BYTES, " … "));
    let permission = Permission {
        title: format!("{} {object}", summary.verb),
        tool: preview(tool),
        parts: summary.parts.clone(),
        effects: options.iter().map(effect).collect(),
        folder: run.input.text("cwd"),
        in_subagent: run.input.is_subagent(),
        is_whole: summary.is_whole,
    };
    let decision = Decision {
        options: options.iter().map(|option| option.label.to_owned()).collect(),
        recommended: None,
        allow_free_text: true,
        multi: false,
    };
    let headline = format!("{} {}", summary.verb, span(&object));
    let text = text(headline, &permission, &decision);
    ApprovalCard { text, decision, permission: Some(permission) }
}

/// All outside text is in code, but for a plan. That comes last, where it can hide nothing else.
fn text(headline: String, permission: &Permission, decision: &Decision) -> String {
    let is_plan = |part: &&PermissionPart| matches!(part, PermissionPart::Plan { .. });
    let (plans, others): (Vec<_>, Vec<_>) = permission.parts.iter().partition(is_plan);
    let mut blocks = vec![headline];
    if !permission.is_whole {
        blocks.push("This cannot be shown whole, so only the terminal can allow it.".to_owned());
    }
    blocks.extend(others.into_iter().map(part_text));
    for (label, effect) in decision.options.iter().zip(&permission.effects) {
        if !effect.grants.is_empty() {
            blocks.push(format!("\"{label}\" also grants:\n{}", fence(&effect.grants.join("\n"))));
        }
    }
    let asker = if permission.in_subagent { "A subagent" } else { "The agent" };
    blocks.push(format!(
        "{asker} uses {} in {}.",
        span(&permission.tool),
        span(&permission.folder)
    ));
    blocks.extend(plans.into_iter().map(part_text));
    blocks.join("\n\n")
}

fn part_text(part: &PermissionPart) -> String {
    match part {
        PermissionPart::Command { text } => fence(text),
        PermissionPart::Diff { path, change, diff } => {
            let diff = code_block("diff", &output::escape(diff));
            format!("{} {}\n{diff}", call::verb(*change), span(path))
        }
        PermissionPart::Plan { text } => output::escape(text),
        PermissionPart::Description { text } => format!("Its own description:\n{}", fence(text)),
        PermissionPart::Field { name, text } => format!("{}\n{}", span(name), fence(text)),
    }
}

fn span(text: &str) -> String {
    code_span(&output::escape(text).replace('\n', "\\n"))
}
