//! Sends every reply from the store, so that none depends on the link having been up.

use mship_protocol::{Channel, Seq, WorkspaceId, to_json};

use super::outbound::Outbound;
use crate::{Bridge, Core, Refusal, store::Table};

/// The last reply that the broker is known to have taken.
const SENT: Table<WorkspaceId, Seq> = Table::new("sent");

pub struct Replies {
    bridge: Bridge,
    workspace: WorkspaceId,
    confirmed: Seq,
    queued: Seq,
    /// Which reply this connection has left retained, once it has.
    retained: Option<Option<Seq>>,
    /// The store may have more.
    pub is_behind: bool,
}

impl Replies {
    /// The history from before a workspace was first linked is not sent.
    pub async fn load(bridge: Bridge, workspace: WorkspaceId) -> Result<Replies, Refusal> {
        let id = workspace.clone();
        let read = move |core: &mut Core| {
            if let Some(sent) = core.store.get(SENT, &id)? {
                return Ok(sent);
            }
            let now = core.mailbox(&id)?.state().seq;
            core.store.put(SENT, &id, &now);
            Ok(now)
        };
        let sent = bridge.run(read).await?;
        let (confirmed, queued) = (sent, sent);
        Ok(Replies { bridge, workspace, confirmed, queued, retained: None, is_behind: true })
    }

    /// Queues the next page. After the last, sees to it that the latest reply is the retained one.
    pub async fn catch_up(&mut self, outbound: &mut Outbound) -> Result<(), Refusal> {
        let (id, after) = (self.workspace.clone(), self.queued);
        let read = move |core: &mut Core| {
            let mailbox = core.mailbox(&id)?;
            Ok((mailbox.replies(after)?, mailbox.latest_reply()?))
        };
        let ((replies, next), latest) = self.bridge.run(read).await?;
        for reply in replies {
            outbound.tell(Channel::Reply, to_json(&reply));
            (self.queued, self.retained) = (reply.message.seq, Some(Some(reply.message.seq)));
        }
        self.queued = next.unwrap_or(self.queued);
        self.is_behind = next.is_some();

        let wanted = Some(latest.as_ref().map(|reply| reply.message.seq));
        if !self.is_behind && self.retained != wanted {
            outbound.tell(Channel::Reply, latest.as_ref().map(to_json).unwrap_or_default());
            self.retained = wanted;
        }
        Ok(())
    }

    /// A mark for [`Replies::confirm`], if there is something to confirm.
    pub fn mark(&self) -> Option<Seq> {
        (self.queued > self.confirmed).then_some(self.queued)
    }

    /// The broker has seen all that was queued when `mark` was taken.
    pub async fn confirm(&mut self, mark: Seq) {
        self.confirmed = mark;
        let id = self.workspace.clone();
        let save = move |core: &mut Core| {
            core.store.put(SENT, &id, &mark);
            Ok(())
        };
        // If this is lost, the replies are only sent again.
        drop(self.bridge.queue(save).await);
    }
}
