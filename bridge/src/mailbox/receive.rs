//! An operator's message comes in.

use mship_protocol::{
    AgentId, Attachment, Message, MessageId, Role, Seq, Submission, ThreadId, check_text_or_files,
    headline, limits,
};

use super::Mailbox;
use crate::{
    BridgeError, Sender,
    agents::Agents,
    schema::{Origin, Owner, ThreadRow},
};

pub struct Received {
    pub thread: ThreadId,
    pub seq: Seq,
    /// It is no resend, and no answer that goes to a waiting process.
    pub is_new_mail: bool,
    /// None is the lease.
    pub recipient: Option<AgentId>,
}

impl Mailbox<'_> {
    /// Stores a message once, however often it is sent.
    pub(crate) fn receive(
        &mut self,
        submission: Submission,
        sender: &Sender,
        agents: &Agents,
    ) -> Result<Received, BridgeError> {
        let origin = Origin::Submitted(submission.fingerprint());
        if let Some(id) = &submission.id
            && let Some(used) = self.history().used(id)?
        {
            return if used.origin == Origin::Erased {
                Err(BridgeError::Deleted(id.clone()))
            } else if used.origin == origin {
                Ok(Received {
                    thread: used.thread,
                    seq: used.seq,
                    is_new_mail: false,
                    recipient: None,
                })
            } else {
                Err(BridgeError::IdTaken(id.clone()))
            };
        }

        let Submission {
            id, thread_id, subject, text, files, after, answer, to, no_answer, ..
        } = submission;
        let id = id.unwrap_or_else(MessageId::random);
        let text = text.unwrap_or_default();
        let (files, has_text) = (files.unwrap_or_default(), !text.trim().is_empty());
        Attachment::check_all(&files)?;
        if answer.is_none() || has_text {
            check_text_or_files(&text, files.len())?;
        }

        let (before, closing) = match (answer, thread_id) {
            (Some(answer), thread_id) => {
                let (thread, closing) = self.close_by_answer(answer, thread_id, &text, sender)?;
                (Some(thread), Some(closing))
            }
            (None, Some(thread_id)) => {
                let thread = self.history().thread(&thread_id)?;
                let may_close = has_text && no_answer != Some(true);
                let closing =
                    may_close.then(|| self.close_by_text(&thread, &text, after)).transpose()?;
                (Some(thread), closing.flatten())
            }
            (None, None) => (None, None),
        };
        let mut thread = match &before {
            Some(thread) => thread.clone(),
            None => {
                ThreadRow::new(id.clone().into(), subject_of(subject, &text, &files)?, self.now)
            }
        };

        let to = to
            .filter(|name| !name.trim().is_empty())
            .map(|name| agents.named(self.store, self.id, &name))
            .transpose()?;
        thread.owner = match (&before, to) {
            (None, to) => to.map(|agent| Owner { agent, lease_term: None }),
            (Some(_), to) => {
                let owner = thread
                    .owner
                    .map(|owner| agents.current_owner(self.store, &owner))
                    .transpose()?
                    .flatten();
                if to.is_some() && to.as_ref() != owner.as_ref().map(|owner| &owner.agent) {
                    return Err(BridgeError::NotItsThread(thread.id));
                }
                owner
            }
        };

        let mut message = Message { files, ..self.draft(&thread, id, Role::Human, text) };
        if let Some(closing) = closing {
            let asker = thread
                .askers
                .iter()
                .find(|(card, _)| *card == closing.card)
                .filter(|_| !closing.approval);
            let asker = asker.map(|(_, id)| agents.resolve(self.store, id)).transpose()?.flatten();
            // A one-shot run gets no mail of its own.
            let asker = asker.filter(|row| !row.is_one_shot);
            message.to = asker.map(|row| row.id).filter(|asker| Some(asker) != thread.agent());
            message.text = closing.text;
            message.answer = Some(closing.answer);
            message.approval = closing.approval;
            message.outcome = closing.outcome;
        }
        if message.approval && !message.files.is_empty() {
            return Err(BridgeError::FilesOnApproval);
        }
        self.attach_files(&message)?;
        thread.see(after.unwrap_or(Seq::MAX));
        thread.push(&message);
        self.list_on_top(&mut thread);
        let recipient = thread
            .deliveries
            .iter()
            .find(|it| it.contains(&message))
            .and_then(|it| it.recipient.clone());
        let received = Received {
            thread: thread.id.clone(),
            seq: message.seq,
            is_new_mail: message.is_mail(),
            recipient,
        };
        self.store_message(before.as_ref(), thread, message, origin);
        Ok(received)
    }
}

pub(super) fn subject_of(
    given: Option<String>,
    text: &str,
    files: &[Attachment],
) -> Result<String, BridgeError> {
    match given.as_deref().map(str::trim) {
        None | Some("") => Ok(headline(text, files)),
        Some(subject) if subject.chars().count() > limits::SUBJECT_CHARS => {
            Err(BridgeError::LongSubject)
        }
        Some(subject) => Ok(subject.to_owned()),
    }
}
