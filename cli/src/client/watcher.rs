//! Follows a workspace's changes and agents, across restarts of `serve`. It marks nothing as shown.

use std::{collections::BTreeMap, mem, thread, time::Duration};

use anyhow::Result;
use mship_protocol::{
    AgentInfo, Change, Channel, Seq, Thread, Topic,
    requests::{
        agent::Agents,
        host::Status,
        operator::{Messages, Sync},
    },
};

use super::Client;
use crate::output::warn;

/// The pause between tries to connect while no `serve` runs.
const PAUSE: Duration = Duration::from_millis(250);

pub enum Update {
    /// In order.
    Changes(Vec<Change>),
    /// All agents, as they now are.
    Agents(Vec<AgentInfo>),
}

pub struct Watcher {
    client: Client,
    /// Everything up to here has been given out.
    seq: Seq,
    is_current: bool,
    follows_agents: bool,
    /// The agents have to be asked for, since `activity` has only changes.
    needs_agents: bool,
}

impl Watcher {
    /// Starts after `since`, or else from now.
    pub fn new(mut client: Client, since: Option<Seq>, follows_agents: bool) -> Result<Watcher> {
        client.connect_options.follow = vec![Channel::Change];
        client.connect_options.follow.extend(follows_agents.then_some(Channel::Activity));
        let now = client.call(&Status {})?.state.seq;
        client.close_store();
        if !client.has_serve() {
            warn("'mship serve' is not running; waiting for it");
        }
        Ok(Watcher {
            client,
            seq: since.unwrap_or(now),
            is_current: false,
            follows_agents,
            needs_agents: false,
        })
    }

    /// Blocks until there is an update.
    pub fn next(&mut self) -> Result<Update> {
        loop {
            if mem::take(&mut self.needs_agents)
                && let Some(agents) = self.client.call_serve(&Agents {})?
            {
                return Ok(Update::Agents(agents));
            }
            let Client { runtime, connection, .. } = &mut self.client;
            let Some(open) = connection.as_mut().filter(|_| self.is_current) else {
                match self.catch_up()? {
                    Some(changes) => {
                        self.needs_agents = self.follows_agents;
                        return Ok(Update::Changes(changes));
                    }
                    None => thread::sleep(PAUSE),
                }
                continue;
            };
            let Ok(publish) = runtime.block_on(open.followed()) else {
                *connection = None;
                warn("lost 'mship serve'; waiting for it");
                continue;
            };
            if Topic::parse(&publish.topic).is_some_and(|it| it.channel == Channel::Activity) {
                return Ok(Update::Agents(serde_json::from_slice(&publish.payload)?));
            }
            let change: Change = serde_json::from_slice(&publish.payload)?;
            if change.seq == self.seq.next() {
                self.seq = change.seq;
                return Ok(Update::Changes(vec![Change { run: None, ..change }]));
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
        let mut call = Sync { since: self.seq, ..Sync::default() };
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
                None if page.seq != began => Sync { since: began, ..Sync::default() },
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
                (seq, Change { seq, thread_id, thread, message: Some(message), run: None })
            }));
            through = page.next;
        }
        Ok(true)
    }
}
