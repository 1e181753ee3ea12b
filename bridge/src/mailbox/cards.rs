//! Which card an operator's message closes, and what the agent then reads.

use itertools::Itertools;
use mship_protocol::{
    Answer, CardOutcome, Decision, Kind, Message, OutcomeStatus, Seq, ThreadId, headline,
};

use super::Mailbox;
use crate::{
    BridgeError, Sender,
    schema::{MESSAGES, ThreadRow},
};

/// The parts of a message that closes a card.
pub(super) struct Closing {
    pub card: Seq,
    pub answer: Answer,
    pub text: String,
    /// It goes to a waiting hook alone, and is no mail.
    pub approval: bool,
    pub outcome: Option<CardOutcome>,
}

impl Mailbox<'_> {
    /// An explicit answer closes the card that it names, or is refused.
    pub(super) fn close_by_answer(
        &self,
        answer: Answer,
        named_thread: Option<ThreadId>,
        comment: &str,
        sender: &Sender,
    ) -> Result<(ThreadRow, Closing), BridgeError> {
        let unknown = || BridgeError::NoCard(answer.card.clone());
        let seq = self.history().used(&answer.card)?.ok_or_else(unknown)?.seq;
        let card = self.store.get(MESSAGES.of(self.id), &seq)?;
        let card = card.filter(|card| card.kind != Kind::Note).ok_or_else(unknown)?;
        if let Some(named) = named_thread.filter(|named| *named != card.thread_id) {
            return Err(BridgeError::CardElsewhere(card.id, named));
        }
        let thread = self.history().thread(&card.thread_id)?;
        if !thread.cards.iter().any(|open| open.id == card.id) {
            return Err(BridgeError::CardClosed(card.id));
        }
        if card.approval && sender.device().is_none() {
            return Err(BridgeError::NeedsOperator);
        }
        Ok((thread, close(&card, answer, comment)?))
    }

    /// Typed text closes a card only when there is no doubt that it answers that card.
    pub(super) fn close_by_text(
        &self,
        thread: &ThreadRow,
        text: &str,
        after: Option<Seq>,
    ) -> Result<Option<Closing>, BridgeError> {
        let [open] = &thread.cards[..] else { return Ok(None) };
        let card = self.store.need(MESSAGES.of(self.id), &open.seq)?;
        if card.approval || after.is_some_and(|after| after < card.seq) {
            return Ok(None);
        }
        let picked = card.decision.as_ref().and_then(|decision| pick(decision, text));
        let is_answer = match &card.decision {
            Some(decision) => picked.is_some() || decision.allow_free_text,
            None => text.trim().trim_end_matches(['.', '!']).eq_ignore_ascii_case("done"),
        };
        if !is_answer {
            return Ok(None);
        }
        let options = picked.into_iter().collect();
        let answer = Answer { card: card.id.clone(), options, dismiss: false };
        close(&card, answer, if picked.is_some() { "" } else { text }).map(Some)
    }
}

/// The option that `text` spells. Phone keyboards add capitals and spaces of their own.
fn pick(decision: &Decision, text: &str) -> Option<usize> {
    let options = || decision.options.iter().map(|option| option.trim());
    let (text, lower) = (text.trim(), text.trim().to_lowercase());
    let loosely = || options().positions(|it| it.to_lowercase() == lower).exactly_one().ok();
    options().position(|option| option == text).or_else(loosely)
}

fn close(card: &Message, mut answer: Answer, comment: &str) -> Result<Closing, BridgeError> {
    answer.options = answer.options.into_iter().unique().collect();
    let comment = Some(comment).filter(|comment| !comment.trim().is_empty());
    let choice = match &card.decision {
        _ if answer.dismiss && !answer.options.is_empty() => {
            return Err(BridgeError::DismissedWithOptions);
        }
        _ if answer.dismiss => {
            Some(format!("Dismissed without an answer: {}", headline(&card.text, &card.files)))
        }
        Some(decision) => choose(decision, &answer.options, comment.is_some())?,
        None => match answer.options.first() {
            Some(index) => return Err(BridgeError::NoOption(*index)),
            None => comment.is_none().then(|| "Done".to_owned()),
        },
    };
    let text = choice.as_deref().into_iter().chain(comment).join("\n\n");
    let status = permission_status(card, &answer);
    // No harness passes a comment on to the model with an approval, so it goes as mail.
    let is_mail = status == Some(OutcomeStatus::Allowed) && comment.is_some();
    let outcome = status.map(|status| CardOutcome { card: card.id.clone(), status });
    Ok(Closing { card: card.seq, answer, text, approval: card.approval && !is_mail, outcome })
}

/// Whether `answer` allows or denies, if `card` asks for a permission.
fn permission_status(card: &Message, answer: &Answer) -> Option<OutcomeStatus> {
    let permission = card.permission.as_ref().filter(|_| !answer.dismiss)?;
    let effect = answer.options.first().and_then(|index| permission.effects.get(*index));
    let allows = effect.is_some_and(|effect| effect.allows);
    Some(if allows { OutcomeStatus::Allowed } else { OutcomeStatus::Denied })
}

/// The chosen options' own text, one a line.
fn choose(
    decision: &Decision,
    chosen: &[usize],
    typed: bool,
) -> Result<Option<String>, BridgeError> {
    let text = |index: &usize| decision.options.get(*index).ok_or(BridgeError::NoOption(*index));
    let texts: Vec<_> = chosen.iter().map(text).try_collect()?;
    match texts.len() {
        _ if typed && !decision.allow_free_text => {
            Err(BridgeError::NoFreeText(decision.options.clone()))
        }
        0 if typed => Ok(None),
        0 => Err(BridgeError::NoChoice(decision.options.clone())),
        2.. if !decision.multi => Err(BridgeError::OneOption),
        _ => Ok(Some(texts.into_iter().join("\n"))),
    }
}
