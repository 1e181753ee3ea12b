//! Turns what was published to an inbox into a verdict.

use mship_protocol::{Malformed, MessageId, Seq, Submission, ThreadId, Verdict, WorkspaceId};

use crate::{Core, Refusal, Sender, store::Table};

/// Why sealed messages were rejected. A broker can replay one when the cause has gone, and it
/// must not then be stored behind its sender's back.
const REJECTED: Table<MessageId, String> = Table::new("rejected");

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
                let id = submission.id.clone().unwrap_or_else(|| self.id_stem.sibling());
                (Some(id.clone()), Ok(Submission { id: Some(id), ..submission }))
            }
            Err(malformed) => (malformed.id.clone(), Err(Refusal::from(malformed))),
        };
        if !sender.is_operator(Some(workspace)) {
            return (id, Err(Refusal::Forbidden));
        }
        let stored = self.receive(workspace, sender, submission);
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

    fn receive(
        &mut self,
        workspace: &WorkspaceId,
        sender: &Sender,
        submission: Result<Submission, Refusal>,
    ) -> Result<(ThreadId, Seq), Refusal> {
        self.check_served(workspace)?;
        let submission = submission?;
        let (Some(device), Some(id)) = (sender.device(), submission.id.clone()) else {
            return self.mailbox(workspace)?.receive(submission, sender);
        };
        if let Some(cause) = self.store.get(REJECTED.of(workspace), &id)? {
            return Err(Refusal::RejectedBefore(cause));
        }
        let stored = self.mailbox(workspace)?.receive(submission, sender);
        if let Err(refusal) = &stored
            && !matches!(refusal, Refusal::Store(_) | Refusal::IdTaken(_))
            && self.seals(device)?
        {
            self.store.put(REJECTED.of(workspace), &id, &refusal.cause());
        }
        stored
    }
}
