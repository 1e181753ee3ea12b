//! The questions of Claude Code's tool `AskUserQuestion`.

use anyhow::{Context as _, Result};
use itertools::Itertools;
use mship_protocol::{
    Decision,
    requests::hooks::{ApprovalCard, Choice},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::harness::{
    dialog::{Dialog, fence},
    permission_output,
};

/// One card for each question.
pub fn dialog(input: &Value) -> Result<Dialog<'_>> {
    let questions = Vec::<Question>::deserialize(&input["questions"]);
    let questions = questions.context("cannot read the questions")?;
    let cards = questions.iter().map(Question::card).collect();
    let output = move |choices: &[Choice]| {
        let answers = questions.iter().zip(choices);
        let mut input = input.clone();
        input["answers"] = answers.map(|(it, choice)| (&it.question, it.answer(choice))).collect();
        Some(permission_output(json!({"behavior": "allow", "updatedInput": input})))
    };
    Ok(Dialog { cards, output: Box::new(output) })
}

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
            permission: None,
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
