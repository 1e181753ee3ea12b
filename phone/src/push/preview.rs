//! What a notification shows of a message, and which buttons it may have.

use itertools::Itertools;
use mship_bridge::push::Item;
use mship_protocol::{Kind, Message, Reply, Report, preview};
use serde::Serialize;

/// At four bytes a character, these leave a push far below the 3,993 bytes that it may have.
const TITLE_CHARS: usize = 80;
const BODY_CHARS: usize = 400;

/// Phones cut a notification where they please. This much is taken to be shown in full.
const WHOLE_CHARS: usize = 200;
const WHOLE_LINES: usize = 5;
const LABEL_CHARS: usize = 20;

/// Browsers show this many buttons.
const BUTTONS: usize = 2;

#[derive(Serialize)]
pub struct Preview {
    pub title: String,
    pub body: String,
    pub actions: Vec<Action>,
}

/// A button, and the answer that it sends.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Action {
    label: String,
    options: Vec<usize>,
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
        }
        preview
    }

    fn of(Reply { message, subject }: &Reply) -> Preview {
        let mut text = message.text.trim().replace("\r\n", "\n");
        if let Some(decision) = message.decision.as_ref().filter(|it| it.options.len() > BUTTONS) {
            text += &format!("\n{}", decision.options.join(" · "));
        }
        let body = shown(&text, BODY_CHARS);
        let is_whole = shown(&text, WHOLE_CHARS) == text && text.lines().count() <= WHOLE_LINES;
        let actions = if is_whole { actions(message) } else { Vec::new() };
        Preview { title: shown(subject, TITLE_CHARS), body, actions }
    }

    /// The least that still tells the operator, for a service that takes less than it should.
    pub fn shrunk(&self) -> Preview {
        let (title, body) = (shown(&self.title, LABEL_CHARS), shown(&self.body, TITLE_CHARS));
        Preview { title, body, actions: Vec::new() }
    }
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

fn actions(message: &Message) -> Vec<Action> {
    let fits = |label: &String| shown(label, LABEL_CHARS) == *label && !label.contains('\n');
    match (message.kind, &message.decision) {
        (Kind::NeedsYou, _) => vec![Action { label: "Done".into(), options: Vec::new() }],
        (Kind::Decision, Some(decision))
            if !decision.multi && decision.options.iter().all(fits) =>
        {
            let labels = decision.options.iter().cloned().enumerate().take(BUTTONS);
            labels.map(|(index, label)| Action { label, options: vec![index] }).collect()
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
    fn options_without_a_button_are_in_the_body() {
        let preview = card("Which?", &["a", "b", "c"], false);
        assert_eq!((&*preview.body, preview.actions.len()), ("Which?\na · b · c", BUTTONS));
    }
}
