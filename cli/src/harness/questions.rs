//! The question tools of Claude Code and opencode, whose inputs are nearly the same.

use anyhow::{Context as _, Result};
use itertools::Itertools;
use mship_protocol::{
    Decision,
    requests::hooks::{ApprovalCard, Choice},
};
use serde::Deserialize;
use serde_json::Value;

use super::dialog::{Dialog, fence};

pub struct Answer {
    pub question: String,
    /// The labels of the chosen options, and then the operator's own words.
    pub parts: Vec<String>,
}

/// One card for each question. `output` makes the hook's output from their answers.
pub fn dialog<'a>(
    input: &Value,
    output: impl FnOnce(Vec<Answer>) -> Value + 'a,
) -> Result<Dialog<'a>> {
    let questions = Vec::<Question>::deserialize(&input["questions"]);
    let questions = questions.context("cannot read the questions")?;
    let cards = questions.iter().map(Question::card).collect();
    let output = move |choices: &[Choice]| {
        Some(output(questions.iter().zip(choices).map(|(it, choice)| it.answer(choice)).collect()))
    };
    Ok(Dialog { cards, output: Box::new(output) })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Question {
    question: String,
    options: Vec<QuestionOption>,
    #[serde(default, alias = "multiple")]
    multi_select: bool,
    /// Whether the user may type an answer. The default is yes.
    custom: Option<bool>,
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
            allow_free_text: self.custom != Some(false),
            multi: self.multi_select,
        };
        ApprovalCard {
            text: [self.question.clone()].into_iter().chain(notes).join("\n\n"),
            decision,
            permission: None,
        }
    }

    fn answer(&self, choice: &Choice) -> Answer {
        let chosen = choice.options.iter().filter_map(|index| self.options.get(*index));
        let typed = Some(&choice.comment).filter(|comment| !comment.is_empty());
        let parts = chosen.map(|option| &option.label).chain(typed).cloned().collect();
        Answer { question: self.question.clone(), parts }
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
