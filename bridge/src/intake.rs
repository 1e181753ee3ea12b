//! Turns what was published to an inbox into a stored message or a rejection.

use mship_protocol::{
    ErrorCode, Malformed, MessageId, ReceiptStatus, Seq, Submission, ThreadId, WorkspaceId,
    requests::Access,
};

use crate::{BridgeError, Core, Sender, schema::REJECTED};

impl Core {
    /// Returns the id for the receipt, and the status. The status is an error, which says nothing of the
    /// message itself, if the sender has no such inbox or the store does not work.
    pub(crate) fn accept(
        &mut self,
        workspace: &WorkspaceId,
        sender: &Sender,
        submission: Result<Submission, Malformed>,
    ) -> (Option<MessageId>, Result<ReceiptStatus, BridgeError>) {
        let (id, submission) = match submission {
            Ok(submission) => {
                let id = submission.id.clone().unwrap_or_else(|| self.id_stem.sibling());
                (Some(id.clone()), Ok(Submission { id: Some(id), ..submission }))
            }
            Err(malformed) => (malformed.id.clone(), Err(BridgeError::from(malformed))),
        };
        if !sender.has(Access::Operator, Some(workspace)) {
            return (id, Err(BridgeError::Forbidden));
        }
        let stored = self
            .check_not_revoked(sender)
            .and_then(|()| self.receive(workspace, sender, submission));
        let status = match stored {
            Ok((thread_id, seq)) => {
                if !matches!(sender, Sender::Local { .. }) {
                    self.presence.on_phone_message();
                }
                Ok(ReceiptStatus::Stored { thread_id, seq })
            }
            Err(
                error
                @ (BridgeError::Store(_) | BridgeError::NoWorkspace(_) | BridgeError::Revoked),
            ) => Err(error),
            Err(error) => {
                tracing::warn!(%workspace, cause = ?error.text(), "rejected a message");
                Ok(error.receipt_status())
            }
        };
        (id, status)
    }

    /// A message can wait for its `prev` long after its link has checked the sender.
    fn check_not_revoked(&self, sender: &Sender) -> Result<(), BridgeError> {
        let Some(device) = sender.device() else { return Ok(()) };
        let current = self.device(&device.name)?;
        if current.as_ref() == Some(device) { Ok(()) } else { Err(BridgeError::Revoked) }
    }

    fn receive(
        &mut self,
        workspace: &WorkspaceId,
        sender: &Sender,
        submission: Result<Submission, BridgeError>,
    ) -> Result<(ThreadId, Seq), BridgeError> {
        self.check_served(workspace)?;
        let submission = submission?;
        let has_files = submission.files.as_ref().is_some_and(|files| !files.is_empty());
        if has_files && !sender.has(Access::Trusted, Some(workspace)) {
            return Err(BridgeError::Forbidden);
        }
        let id = submission.id.clone();
        if submission.withdraw == Some(true) {
            // Only a device's ids are checked against the rejected ones.
            let id = id.filter(|_| sender.device().is_some()).ok_or(BridgeError::Forbidden)?;
            return self.withdraw(workspace, &id);
        }
        let store = |core: &mut Core| core.workspace(workspace)?.receive(submission, sender);
        let (Some(device), Some(id)) = (sender.device(), id) else {
            return self.transact(store);
        };
        if let Some(cause) = self.store.get(REJECTED.of(workspace), &id)? {
            return Err(BridgeError::RejectedBefore(cause));
        }
        let stored = self.transact(store);
        if let Err(error) = &stored
            && !matches!(
                error,
                BridgeError::Store(_) | BridgeError::IdTaken(_) | BridgeError::NoFile(_)
            )
            && self.keyring.has_key(device)
        {
            self.store.put(REJECTED.of(workspace), &id, &error.code());
        }
        stored
    }

    /// Returns where the message is if it is stored already. Otherwise its id is rejected from now on.
    fn withdraw(
        &mut self,
        workspace: &WorkspaceId,
        id: &MessageId,
    ) -> Result<(ThreadId, Seq), BridgeError> {
        if let Some(used) = self.mailbox(workspace)?.history().used(id)? {
            return Ok((used.thread, used.seq));
        }
        self.store.put(REJECTED.of(workspace), id, &ErrorCode::Withdrawn);
        Err(BridgeError::Withdrawn)
    }
}
