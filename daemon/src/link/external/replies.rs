//! Sends every reply from the store, so that none depends on the link having been up.

use mship_bridge::{Bridge, BridgeError};
use mship_protocol::{Channel, Seq, WorkspaceId, to_json};

use super::outbound::Outbound;
use crate::link::replies_after;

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
    pub async fn load(bridge: Bridge, workspace: WorkspaceId) -> Result<Replies, BridgeError> {
        let id = workspace.clone();
        let sent = bridge.run(move |core| core.last_sent(&id)).await?;
        let (confirmed, queued) = (sent, sent);
        Ok(Replies { bridge, workspace, confirmed, queued, retained: None, is_behind: true })
    }

    /// Queues the next page. After the last, sees to it that the latest reply is the retained one.
    pub async fn catch_up(&mut self, outbound: &mut Outbound) -> Result<(), BridgeError> {
        // Read first, so that a reply written in between is in the page.
        let latest =
            self.bridge.read(self.workspace.clone(), |history| Ok(history.latest_reply()?)).await?;
        let replies = replies_after(&self.bridge, &self.workspace, self.queued).await?;
        self.is_behind = !replies.is_empty();
        for reply in replies {
            outbound.tell(Channel::Reply, to_json(&reply));
            (self.queued, self.retained) = (reply.message.seq, Some(Some(reply.message.seq)));
        }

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
        // If this is lost, the replies are only sent again.
        self.bridge.spawn(move |core| core.save_last_sent(&id, mark)).await;
    }
}
