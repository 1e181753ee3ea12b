//! An operator's message comes in.

use mship_protocol::{MessageId, Role, Seq, Submission, ThreadId, check_text, limits, preview};

use super::Mailbox;
use crate::{
    BridgeError, Sender,
    schema::{Origin, ThreadRow},
};

impl Mailbox<'_> {
    /// Stores a message once, however often it is sent, and says where it is.
    pub fn receive(
        &mut self,
        submission: Submission,
        sender: &Sender,
    ) -> Result<(ThreadId, Seq), BridgeError> {
        let origin = Origin::Submitted(submission.fingerprint());
        if let Some(id) = &submission.id
            && let Some(used) = self.history().used(id)?
        {
            let is_resend = used.origin == origin || used.origin == Origin::Erased;
            return if is_resend {
                Ok((used.thread, used.seq))
            } else {
                Err(BridgeError::IdTaken(id.clone()))
            };
        }

        let Submission { id, thread_id, subject, text, after, answer, prev: _ } = submission;
        let id = id.unwrap_or_else(MessageId::random);
        let text = text.unwrap_or_default();
        if answer.is_none() || !text.trim().is_empty() {
            check_text(&text)?;
        }

        let (before, closing) = match (answer, thread_id) {
            (Some(answer), thread_id) => {
                let (thread, closing) = self.close_by_answer(answer, thread_id, &text, sender)?;
                (Some(thread), Some(closing))
            }
            (None, Some(thread_id)) => {
                let thread = self.history().thread(&thread_id)?;
                let closing = self.close_by_text(&thread, &text, after)?;
                (Some(thread), closing)
            }
            (None, None) => (None, None),
        };
        let mut thread = match &before {
            Some(thread) => thread.clone(),
            None => ThreadRow::new(id.clone().into(), subject_of(subject, &text)?, self.now),
        };

        let mut message = self.draft(&thread, id, Role::Human, text);
        if let Some(closing) = closing {
            message.text = closing.text;
            message.answer = Some(closing.answer);
            message.approval = closing.approval;
        }
        thread.see(after.unwrap_or(Seq::MAX));
        let place = (thread.id.clone(), message.seq);
        self.append(before.as_ref(), thread, message, origin);
        Ok(place)
    }
}

fn subject_of(given: Option<String>, text: &str) -> Result<String, BridgeError> {
    match given.as_deref().map(str::trim) {
        None | Some("") => Ok(preview(text)),
        Some(subject) if subject.chars().count() > limits::SUBJECT_CHARS => {
            Err(BridgeError::LongSubject)
        }
        Some(subject) => Ok(subject.to_owned()),
    }
}
