//! What a notification shows of a message, and which buttons it may have.

use itertools::Itertools;
use mship_bridge::push::Item;
use mship_protocol::{
    Attachment, Decision, Kind, Message, Permission, PermissionPart, Reply, Report, preview,
    requests::push::PushAction,
};

use super::plain::plain;

/// At four bytes a character, these leave a push far below the 3,993 bytes that it may have.
const TITLE_CHARS: usize = 80;
const BODY_CHARS: usize = 400;

/// Phones cut a notification where they please. This much is taken to be shown in full.
const WHOLE_CHARS: usize = 200;
const WHOLE_LINES: usize = 5;
const LABEL_CHARS: usize = 20;

/// Browsers show this many buttons.
const BUTTONS: usize = 2;

pub struct Preview {
    pub title: String,
    pub body: String,
    pub actions: Vec<PushAction>,
}

impl Preview {
    /// The notification for `items`, which end with `last`. Only reports come several at a time.
    pub fn of_all(last: &Item, items: &[Item]) -> Preview {
        let headline = |Item { reply, agent_name, .. }: &Item| {
            Some(format!(
                "{} {}",
                agent_name.as_deref().unwrap_or("The agent"),
                verb(reply.message.report?)
            ))
        };
        if items.len() > 1 {
            let line = |it: &Item| {
                format!("{}: {}", headline(it).unwrap_or_default(), preview(&it.reply.subject))
            };
            let body = shown(&items.iter().map(line).join("\n"), BODY_CHARS);
            return Preview {
                title: format!("{} reports from your agents", items.len()),
                body,
                actions: Vec::new(),
            };
        }
        let mut preview = Preview::of(&last.reply);
        if let Some(headline) = headline(last) {
            preview.title = shown(&format!("{headline}: {}", last.reply.subject), TITLE_CHARS);
        } else if let Some(name) = last.agent_name.as_ref().filter(|_| is_question(&last.reply)) {
            preview.title = shown(&format!("{name}: {}", preview.title), TITLE_CHARS);
        }
        preview
    }

    fn of(Reply { message, subject }: &Reply) -> Preview {
        if let Some((permission, decision)) =
            message.permission.as_ref().zip(message.decision.as_ref())
        {
            return Preview::of_permission(permission, decision);
        }
        let source = message.text.trim().replace("\r\n", "\n");
        let mut text = plain(&source);
        if let Some(decision) = message.decision.as_ref().filter(|it| it.options.len() > BUTTONS) {
            text += &format!("\n{}", decision.options.join(" · "));
        }
        if !message.files.is_empty() {
            text = format!("{text}\nAttached: {}", Attachment::summary(&message.files));
            text = text.trim_start().to_owned();
        }
        let actions = if is_whole(&source) && is_whole(&text) && message.files.is_empty() {
            actions(message)
        } else {
            Vec::new()
        };
        // A subject is plain text, unless it was taken from the message.
        let title = if *subject == preview(&message.text) { &plain(subject) } else { subject };
        Preview { title: shown(title, TITLE_CHARS), body: shown(&text, BODY_CHARS), actions }
    }

    /// Only a command can be allowed from a notification, and only once.
    fn of_permission(permission: &Permission, decision: &Decision) -> Preview {
        let text = permission.parts.iter().filter_map(part_text).join("\n");
        let is_command = matches!(permission.parts.first(), Some(PermissionPart::Command { .. }));
        let has_buttons = is_command && permission.is_whole && is_whole(&text);
        let options = decision.options.iter().zip(&permission.effects).enumerate();
        let actions = options
            .filter(|(_, (_, effect))| has_buttons && effect.grants.is_empty())
            .map(|(index, (label, _))| PushAction { label: label.clone(), options: vec![index] });
        let body = if text.trim().is_empty() { &permission.title } else { &text };
        Preview {
            title: shown(&permission.title, TITLE_CHARS),
            body: shown(body, BODY_CHARS),
            actions: actions.take(BUTTONS).collect(),
        }
    }

    /// The least that still tells the operator, for a service that takes less than it should.
    pub fn shrunk(&self) -> Preview {
        let (title, body) = (shown(&self.title, LABEL_CHARS), shown(&self.body, TITLE_CHARS));
        Preview { title, body, actions: Vec::new() }
    }
}

fn is_question(Reply { message, .. }: &Reply) -> bool {
    message.approval && message.permission.is_none()
}

/// A description is left out: it would pass for part of the command.
fn part_text(part: &PermissionPart) -> Option<String> {
    match part {
        PermissionPart::Command { text } => Some(text.clone()),
        PermissionPart::Diff { diff, .. } => {
            Some(diff.lines().filter(|line| line.starts_with(['+', '-'])).join("\n"))
        }
        PermissionPart::Plan { text } => Some(plain(text)),
        PermissionPart::Description { .. } => None,
        PermissionPart::Field { name, text } => Some(format!("{name}: {text}")),
    }
}

fn is_whole(text: &str) -> bool {
    shown(text, WHOLE_CHARS) == text && text.lines().count() <= WHOLE_LINES
}

/// What a report says of its agent.
pub fn verb(report: Report) -> &'static str {
    match report {
        Report::Finished => "has finished",
        Report::Failed => "has failed",
        Report::Blocked => "is blocked",
        Report::Ended => "has ended",
    }
}

fn actions(message: &Message) -> Vec<PushAction> {
    let fits = |label: &String| shown(label, LABEL_CHARS) == *label && !label.contains('\n');
    match (message.kind, &message.decision) {
        (Kind::NeedsYou, _) => vec![PushAction { label: "Done".into(), options: Vec::new() }],
        (Kind::Decision, Some(decision))
            if !decision.multi && decision.options.iter().all(fits) =>
        {
            let labels = decision.options.iter().cloned().enumerate().take(BUTTONS);
            labels.map(|(index, label)| PushAction { label, options: vec![index] }).collect()
        }
        _ => Vec::new(),
    }
}

/// At most `limit` characters of `text`, with a mark for each that would hide or reorder others.
fn shown(text: &str, limit: usize) -> String {
    let mut chars = text.chars().map(|c| if hides(c) { char::REPLACEMENT_CHARACTER } else { c });
    let mut shown: String = chars.by_ref().take(limit).collect();
    if chars.next().is_some() {
        shown.pop();
        shown.push('…');
    }
    shown
}

fn hides(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn card(text: &str, options: &[&str], multi: bool) -> Preview {
        let reply = json!({
            "id": "c", "seq": 2, "thread_id": "t", "role": "agent", "kind": "decision", "follows": 1,
            "text": text, "subject": "Run?", "created_at": "2027-01-01T00:00:00Z", "approval": true,
            "decision": {"options": options, "allow_free_text": false, "multi": multi},
        });
        Preview::of(&serde_json::from_value(reply).unwrap())
    }

    #[test]
    fn only_a_card_that_is_shown_whole_has_buttons() {
        let choice = ["Allow", "Deny"];
        assert_eq!(card("```\nmake test\n```", &choice, false).actions.len(), 2);
        assert_eq!(card(&"x".repeat(WHOLE_CHARS), &choice, false).actions.len(), 2);
        for text in [
            &"x".repeat(WHOLE_CHARS + 1),
            &format!("ls{}rm -r .", "\n".repeat(WHOLE_LINES)),
            "ls\rrm -r .",
            "ls \u{202e}. r- mr",
            "ls\u{e0041}",
        ] {
            assert_eq!(card(text, &choice, false).actions, [], "{text:?}");
        }
        assert_eq!(card("Run?", &["Allow, and drop every table", "Deny"], false).actions, []);
        assert_eq!(card("Which?", &choice, true).actions, []);
    }

    #[test]
    fn files_are_named_as_plain_text_and_their_card_has_no_buttons() {
        for (text, body) in [("", "Attached: *a*.png"), ("**Look**", "Look\nAttached: *a*.png")] {
            let reply = json!({
                "id": "c", "seq": 2, "thread_id": "t", "role": "agent", "kind": "needs_you",
                "follows": 1, "text": text, "subject": "*a*.png", "created_at": "2027-01-01T00:00:00Z",
                "files": [{"id": "f", "name": "*a*.png", "size": 1}],
            });
            let preview = Preview::of(&serde_json::from_value(reply).unwrap());
            assert_eq!((&*preview.title, &*preview.body), ("*a*.png", body));
            assert_eq!(preview.actions, []);
        }
    }

    #[test]
    fn options_without_a_button_are_in_the_body() {
        let preview = card("Which?", &["a", "b", "c"], false);
        assert_eq!((&*preview.body, preview.actions.len()), ("Which?\na · b · c", BUTTONS));
    }
}
