//! Follows a workspace's changes, across restarts of `serve`, without marking anything as shown.

use std::{collections::BTreeMap, thread, time::Duration};

use anyhow::Result;
use mship_protocol::{
    Change, Channel, Seq, Thread,
    requests::{
        host::Status,
        operator::{Messages, Sync},
    },
};

use super::Client;
use crate::output::warn;

/// The pause between tries to connect while no `serve` runs.
const PAUSE: Duration = Duration::from_millis(250);

pub struct Watcher {
    client: Client,
    /// Everything up to here has been given out.
    seq: Seq,
    is_current: bool,
}

impl Watcher {
    /// Starts after `since`, or else from now.
    pub fn new(mut client: Client, since: Option<Seq>) -> Result<Watcher> {
        client.connect_options.follow = vec![Channel::Change];
        let now = client.call(&Status {})?.state.seq;
        client.close_store();
        if client.connection.is_none() {
            warn("'mship serve' is not running; waiting for it");
        }
        Ok(Watcher { client, seq: since.unwrap_or(now), is_current: false })
    }

    /// Blocks until there are changes, and gives them in order.
    pub fn next(&mut self) -> Result<Vec<Change>> {
        loop {
            let Client { runtime, connection, .. } = &mut self.client;
            let Some(open) = connection.as_mut().filter(|_| self.is_current) else {
                match self.catch_up()? {
                    Some(changes) => return Ok(changes),
                    None => thread::sleep(PAUSE),
                }
                continue;
            };
            let Ok(publish) = runtime.block_on(open.followed()) else {
                *connection = None;
                warn("lost 'mship serve'; waiting for it");
                continue;
            };
            let change: Change = serde_json::from_slice(&publish.payload)?;
            if change.seq == self.seq.next() {
                self.seq = change.seq;
                return Ok(vec![change]);
            }
            self.is_current = change.seq <= self.seq;
        }
    }

    /// Every message that was missed, and each thread's latest change. None with no `serve`.
    fn catch_up(&mut self) -> Result<Option<Vec<Change>>> {
        let Some((seq, latest)) = self.latest_changes()? else { return Ok(None) };
        let mut changes = BTreeMap::new();
        for change in latest {
            if let Some(thread) = &change.thread {
                match self.add_messages(thread, &mut changes) {
                    Ok(true) => {}
                    Ok(false) => return Ok(None),
                    // The thread may have been deleted meanwhile, and the next try will see that.
                    Err(error) => match self.client.call_serve(&Status {})? {
                        Some(status) if status.state.seq == seq => return Err(error),
                        _ => return Ok(None),
                    },
                }
            }
            changes.entry(change.seq).or_insert(change);
        }
        (self.seq, self.is_current) = (seq, true);
        Ok(Some(changes.into_values().collect()))
    }

    /// The workspace's sequence number, and each changed thread's latest change up to there.
    fn latest_changes(&mut self) -> Result<Option<(Seq, Vec<Change>)>> {
        let mut latest = BTreeMap::new();
        let mut call = Sync { since: self.seq, through: None };
        let mut began = self.seq;
        loop {
            let Some(page) = self.client.call_serve(&call)? else { return Ok(None) };
            latest.extend(page.changes.into_iter().map(|it| (it.thread_id.clone(), it)));
            if call.through.is_none() {
                began = page.seq;
            }
            call = match page.next {
                Some(_) => Sync { through: page.next, ..call },
                // A thread that changed between two pages has moved out of their range.
                None if page.seq != began => Sync { since: began, through: None },
                None => return Ok(Some((page.seq, latest.into_values().collect()))),
            };
        }
    }

    /// Returns false with no `serve`.
    fn add_messages(
        &mut self,
        thread: &Thread,
        changes: &mut BTreeMap<Seq, Change>,
    ) -> Result<bool> {
        let mut through = Some(thread.last).filter(|last| *last > self.seq);
        while through.is_some() {
            let call =
                Messages { thread: thread.id.to_string(), through, after: self.seq, limit: None };
            let Some(page) = self.client.call_serve(&call)? else { return Ok(false) };
            changes.extend(page.messages.into_iter().map(|message| {
                let (seq, thread_id, thread) =
                    (message.seq, thread.id.clone(), Some(thread.clone()));
                (seq, Change { seq, thread_id, thread, message: Some(message) })
            }));
            through = page.next;
        }
        Ok(true)
    }
}
