//! Claude Code's `AskUserQuestion` as one decision card for each question.

use anyhow::{Context as _, Result};
use itertools::Itertools;
use mship_protocol::{
    Decision,
    calls::hooks::{ApprovalCard, Choice},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Ask, decided, fence};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Question {
    question: String,
    options: Vec<Offer>,
    #[serde(default)]
    multi_select: bool,
}

#[derive(Deserialize)]
struct Offer {
    label: String,
    description: Option<String>,
    preview: Option<String>,
}

/// The hook's output, if the operator answers every question.
pub(super) fn ask(input: &Value, ask: impl Ask) -> Result<Option<Value>> {
    let questions = Vec::<Question>::deserialize(&input["questions"]);
    let questions = questions.context("cannot read the questions")?;
    let subject = questions.first().context("there is no question")?.question.clone();
    let choices = ask(subject, questions.iter().map(Question::card).collect())?;
    Ok(choices.map(|choices| {
        let answers = questions.iter().zip(&choices);
        let mut input = input.clone();
        input["answers"] = answers.map(|(it, choice)| (&it.question, it.answer(choice))).collect();
        decided(json!({"behavior": "allow", "updatedInput": input}))
    }))
}

impl Question {
    fn card(&self) -> ApprovalCard {
        let notes = self.options.iter().filter_map(Offer::note);
        let decision = Decision {
            options: self.options.iter().map(|offer| offer.label.clone()).collect(),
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
        chosen.map(|offer| &offer.label).chain(typed).join(", ")
    }
}

impl Offer {
    /// What does not fit on the option's button.
    fn note(&self) -> Option<String> {
        let preview = self.preview.as_deref().map(|preview| format!("\n{}", fence(preview)));
        let note = self.description.iter().chain(&preview).join("");
        (!note.is_empty()).then(|| format!("**{}**: {note}", self.label.trim()))
    }
}
