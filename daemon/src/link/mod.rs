//! A link carries messages and requests from one broker to the bridge, and its events back.
//! What both links need is here.

pub mod embedded;
pub mod external;
mod home_assistant;

use mship_bridge::{Bridge, BridgeError};
use mship_protocol::{Channel, Reply, Seq, WorkspaceId};

/// The channels to clear when a workspace is served no longer.
fn retained_channels() -> impl Iterator<Item = Channel<'static>> {
    Channel::OUTGOING.into_iter().filter(|channel| channel.spec().retained)
}

/// The next page of replies after `after`, for whoever missed them. It is empty only if there are
/// no more.
async fn replies_after(
    bridge: &Bridge,
    workspace: &WorkspaceId,
    mut after: Seq,
) -> Result<Vec<Reply>, BridgeError> {
    loop {
        match bridge.read(workspace.clone(), move |history| Ok(history.replies(after)?)).await? {
            (replies, Some(next)) if replies.is_empty() => after = next,
            (replies, _) => return Ok(replies),
        }
    }
}
