//! An agent begins, moves, is cleared, ends and is resumed.

use std::mem;

use itertools::Itertools;
use mship_protocol::{AgentId, AgentState, Liveness, Place};

use super::Workspace;
use crate::{BridgeError, agents::Found, schema::AgentRow};

impl Workspace<'_> {
    /// Notes a request from `found`, which belongs to this workspace or is new. Returns the agent
    /// that answers for it, if the request shows that there is one.
    pub(crate) fn enter(
        &mut self,
        found: Found,
        place: Option<&Place>,
        liveness: Liveness,
    ) -> Result<Option<AgentId>, BridgeError> {
        let rows = self.mailbox.rows();
        let known = match liveness {
            Liveness::Unknown => return Ok(self.agents.get(&found.id).map(|_| found.id)),
            Liveness::Running => self.agents.resolve(rows, &found.id)?,
            Liveness::Opened | Liveness::Cleared => self.agents.row(rows, &found.id)?,
        };
        let id = known.as_ref().map_or(&found.id, |row| &row.id).clone();
        let is_elsewhere = |row: &AgentRow| {
            row.id == found.id && found.process.is_some() && row.process != found.process
        };
        match known {
            Some(row) if row.state == AgentState::Ended || row.workspace != *self.mailbox.id() => {
                self.end_bare_process(&found)?;
                self.begin(Some(row), &found, place)?;
            }
            // It was resumed before the end of its old process was noticed.
            Some(row) if is_elsewhere(&row) && row.process.is_some_and(|old| !old.is_alive()) => {
                self.end(&id)?;
                let ended = self.agent(&id)?.row.clone();
                self.begin(Some(ended), &found, place)?;
            }
            Some(row) if is_elsewhere(&row) => {
                self.agent(&id)?.row.process = found.process;
                self.agents.unwatched.extend(found.process);
            }
            Some(_) => {}
            None => match self.predecessor(&found, place, liveness) {
                Some(old) => self.succeed(&old, &found)?,
                None => self.begin(None, &found, place)?,
            },
        }

        // A command may run in any folder, but a hook reports the conversation's.
        let moved = place.filter(|place| {
            found.conversation.is_some()
                && self.agents.get(&id).is_some_and(|it| it.row.place != **place)
        });
        let name = moved.map(|place| self.agents.free_name(self.mailbox.id(), &id, place));
        let now = self.now.uptime;
        let agent = self.agent(&id)?;
        if let Some((place, name)) = moved.zip(name) {
            if place.branch.is_none() || place.branch != agent.row.place.branch {
                agent.row.name = name;
            }
            agent.row.place = place.clone();
        }
        agent.row.active = now;
        agent.is_quiet = false;
        Ok(Some(id))
    }

    /// A process that has listened before it had a conversation is no agent beside one that it resumes.
    fn end_bare_process(&mut self, found: &Found) -> Result<(), BridgeError> {
        match found.conversation.as_ref().and(found.process) {
            Some(process) => self.end(&AgentId::of_process(process.pid, process.started)),
            None => Ok(()),
        }
    }

    /// Starts a new agent, or one that `was` here before.
    fn begin(
        &mut self,
        was: Option<AgentRow>,
        found: &Found,
        place: Option<&Place>,
    ) -> Result<(), BridgeError> {
        let workspace = self.mailbox.id().clone();
        let mut row =
            was.unwrap_or_else(|| AgentRow::new(found.id.clone(), workspace.clone(), self.now));
        if let Some(conversation) = &found.conversation {
            row.harness = Some(conversation.harness.clone());
            row.shares_process = conversation.shares_process;
        } else if found.process.is_some() {
            let mut siblings = self.agents.all().filter(|it| it.row.process == found.process);
            row.shares_process = siblings.any(|it| it.row.shares_process);
        }
        row.process = found.process.or(row.process.filter(|it| it.is_alive()));
        row.is_one_shot = found.is_one_shot;
        row.place = place.cloned().unwrap_or(row.place);
        row.name = self.agents.free_name(&workspace, &row.id, &row.place);
        row.workspace = workspace;
        row.successor = None;
        row.state = AgentState::Idle;
        row.since = self.now.wall;
        let (id, thread) = (row.id.clone(), row.thread.clone());
        self.agents.insert(row, self.now);
        self.mailbox.set_archive_when_done(thread.as_ref(), false)?;
        self.update_state(&id)
    }

    /// The agent whose place a new conversation takes: the one that was cleared in its process, or
    /// that process itself, from before it had hooks.
    fn predecessor(
        &self,
        found: &Found,
        place: Option<&Place>,
        liveness: Liveness,
    ) -> Option<AgentId> {
        found.conversation.as_ref().and(found.process)?;
        let siblings = || {
            self.agents
                .of(self.mailbox.id())
                .filter(|it| it.is_listed() && it.row.process == found.process)
        };
        let certain = siblings().find(|it| it.awaits_successor());
        // Not every harness says which conversation it has cleared. With two to choose from, or one
        // that is in a turn, a guess could give this conversation another's mail.
        let only = || {
            let here = siblings()
                .filter(|it| place.is_none_or(|place| it.row.place.folder == place.folder));
            here.exactly_one().ok().filter(|it| {
                liveness == Liveness::Cleared && !(it.row.shares_process && it.row.turn.is_some())
            })
        };
        certain.or_else(only).map(|agent| agent.row.id.clone())
    }

    fn succeed(&mut self, old: &AgentId, found: &Found) -> Result<(), BridgeError> {
        let (new, now) = (&found.id, self.now);
        let agent = self.agent(old)?;
        // A process that gets hooks is still the conversation that has read its mail.
        let (keeps_shown, has_held_lease) = (agent.row.harness.is_none(), agent.has_held_lease);
        let mut row = AgentRow { id: new.clone(), ..agent.row.clone() };
        agent.row.successor = Some(new.clone());
        agent.row.state = AgentState::Ended;
        agent.row.thread = None;
        agent.row.title = None;
        agent.row.forget_turns();
        row.forget_turns();

        let name = mem::take(&mut row.name);
        self.begin(Some(row), found, None)?;
        let is_free = self.agents.select(self.mailbox.id(), |it| it.row.name == name).is_empty();
        let agent = self.agent(new)?;
        if is_free {
            agent.row.name = name;
        }
        agent.has_held_lease = has_held_lease;
        agent.row.active = now.uptime;
        self.lease.rename(old, new);
        self.mailbox.move_mail(old, new, keeps_shown)?;
        self.end_approvals_of(old)?;
        self.wake();
        Ok(())
    }

    /// Deletes some of the history, and returns how many threads are left. An agent that has no
    /// thread yet holds its first prompt as a title, which goes too.
    pub fn purge(&mut self) -> Result<u64, BridgeError> {
        for id in self.agents.select(self.mailbox.id(), |it| it.row.title.is_some()) {
            self.agent(&id)?.row.title = None;
        }
        self.mailbox.purge()
    }

    /// Frees all that an agent holds, and tells the operator if it leaves work undone.
    pub(crate) fn end(&mut self, id: &AgentId) -> Result<(), BridgeError> {
        let Some(agent) = self.agents.get(id).filter(|agent| agent.is_live()) else {
            return Ok(());
        };
        let (turn, was_rung) = (agent.row.turn.clone(), agent.ring.is_some());
        let rung_for = self.newest_unshown(id)?.filter(|_| was_rung).map(|(_, thread)| thread);
        self.lease.agent_ended(id);
        let mut given_back = self.give_back(id)?;
        let kept = self.mailbox.move_mail(id, id, false)?;
        given_back.extend(rung_for.filter(|it| !kept.contains(it) && !given_back.contains(it)));
        self.end_approvals_of(id)?;
        self.report_end(id, turn.as_ref(), &kept, &given_back)?;

        let now = self.now.wall;
        let agent = self.agent(id)?;
        agent.row.state = AgentState::Ended;
        agent.row.since = now;
        agent.row.idle_hook = None;
        agent.row.forget_turns();
        agent.row.title = None;
        agent.running.clear();
        let thread = agent.row.thread.clone();
        self.mailbox.set_archive_when_done(thread.as_ref(), true)?;
        self.wake();
        Ok(())
    }
}
