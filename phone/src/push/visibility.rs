//! Whether a device has the app in view, and so needs no push.

use std::{collections::HashMap, time::Duration};

use mship_protocol::{Seq, WorkspaceId};
use tokio::{sync::watch, time::timeout};

/// How long a device in view has to confirm a message. It may have been suspended without a word.
const HOLD: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct Visibility(watch::Sender<View>);

#[derive(Default)]
struct View {
    visible: bool,
    confirmed: HashMap<WorkspaceId, Seq>,
}

impl Visibility {
    pub fn report(&self, visible: bool, confirmed: Option<(WorkspaceId, Seq)>) {
        self.0.send_modify(|view| {
            view.visible = visible;
            if let Some((workspace, seq)) = confirmed {
                let highest = view.confirmed.entry(workspace).or_default();
                *highest = seq.max(*highest);
            }
        });
    }

    /// Whether the app showed the message `seq`, which is `age` old. Waits while it yet may.
    pub async fn has_seen(&self, workspace: &WorkspaceId, seq: Seq, age: Duration) -> bool {
        let has_seen = |view: &View| view.confirmed.get(workspace).is_some_and(|it| *it >= seq);
        let mut view = self.0.subscribe();
        let decided = view.wait_for(|view| has_seen(view) || !view.visible);
        matches!(timeout(HOLD.saturating_sub(age), decided).await, Ok(Ok(view)) if has_seen(&view))
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_push_is_held_until_the_device_confirms_leaves_or_stays_silent() {
        let (second, workspace) = (Duration::from_secs(1), WorkspaceId::random());
        for (visible, confirmed, age, outcome) in [
            (true, Some((workspace.clone(), Seq(5))), Duration::ZERO, (true, second)),
            (true, Some((workspace.clone(), Seq(4))), Duration::ZERO, (false, HOLD)),
            (true, Some((WorkspaceId::random(), Seq(5))), Duration::ZERO, (false, HOLD)),
            (false, None, Duration::ZERO, (false, second)),
            (true, None, HOLD, (false, Duration::ZERO)),
        ] {
            let (visibility, began) = (Visibility::default(), Instant::now());
            visibility.report(true, None);
            let held =
                async { (visibility.has_seen(&workspace, Seq(5), age).await, began.elapsed()) };
            let report = async {
                sleep(second).await;
                visibility.report(visible, confirmed);
            };
            assert_eq!(tokio::join!(held, report).0, outcome);
        }
    }
}
