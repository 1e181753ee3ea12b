//! Turns what was published to an inbox into a verdict.

use mship_protocol::{Malformed, MessageId, Submission, Verdict, WorkspaceId};

use crate::{Core, Refusal, Sender};

impl Core {
    /// Gives the id for the receipt, and the verdict. It fails, with no verdict on the message
    /// itself, if the sender has no such inbox or the store does not work.
    pub(crate) fn judge(
        &mut self,
        workspace: &WorkspaceId,
        sender: &Sender,
        submission: Result<Submission, Malformed>,
    ) -> (Option<MessageId>, Result<Verdict, Refusal>) {
        let (id, submission) = match submission {
            Ok(submission) => {
                let id = submission.id.clone().unwrap_or_else(MessageId::random);
                (Some(id.clone()), Ok(Submission { id: Some(id), ..submission }))
            }
            Err(malformed) => (malformed.id.clone(), Err(Refusal::from(malformed))),
        };
        if !sender.is_operator(Some(workspace)) {
            return (id, Err(Refusal::Forbidden));
        }
        let stored = self.mailbox(workspace).and_then(|mut it| it.receive(submission?, sender));
        let verdict = match stored {
            Ok((thread_id, seq)) => Ok(Verdict::Stored { thread_id, seq }),
            Err(refusal @ (Refusal::Store(_) | Refusal::NoWorkspace(_))) => Err(refusal),
            Err(refusal) => {
                tracing::warn!(%workspace, cause = ?refusal.cause(), "rejected a message");
                Ok(refusal.verdict())
            }
        };
        (id, verdict)
    }
}
