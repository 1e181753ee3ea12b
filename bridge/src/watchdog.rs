//! The work that no request asks for: when a process exits, and when a deadline passes.

use std::time::Duration;

use mship_os::Process;
use mship_protocol::{AgentId, WorkspaceId};

use crate::{BridgeError, Core, agents::Agent, workspace::next_deadline};

impl Core {
    /// Notes the exit of an agent's process, or of a hook or command that waited on a card.
    pub(crate) fn process_exited(&mut self, process: Process) {
        let ids: Vec<_> = self.workspaces().cloned().collect();
        for id in ids {
            // If the store has failed, its recovery does this.
            self.transact(|core| core.end_processes(&id, |it| it == process)).ok();
        }
    }

    /// Deals with what has happened to a workspace's agents while nobody was watching.
    pub(crate) fn reconcile_agents(&mut self, id: &WorkspaceId) -> Result<(), BridgeError> {
        let waiting = self.end_processes(id, |process| !process.is_alive())?;
        self.agents.unwatched.extend(waiting);
        self.workspace(id)?.resume_watch()
    }

    /// Ends the agents, approvals and questions whose process `is_over`, and returns the processes
    /// that still wait on cards.
    fn end_processes(
        &mut self,
        id: &WorkspaceId,
        is_over: impl Fn(Process) -> bool,
    ) -> Result<Vec<Process>, BridgeError> {
        let mut workspace = self.workspace(id)?;
        for agent in workspace.agents.select(id, |agent| agent.row.process.is_some_and(&is_over)) {
            workspace.end(&agent)?;
        }
        let hooks = workspace.on_hooks_ended(&is_over)?;
        let commands = workspace.end_questions(|question| is_over(question.process))?;
        Ok(hooks.into_iter().chain(commands).collect())
    }

    /// Frees the lease if its holder has ended. A will or a watch reports that too, but may be
    /// overtaken by the next command. The `caller`, a PID and its agent, is known to be alive.
    pub(crate) fn reap(
        &mut self,
        id: &WorkspaceId,
        caller: Option<(u32, Option<&AgentId>)>,
    ) -> Result<(), BridgeError> {
        let (pid, agent) = caller.unzip();
        let mut workspace = self.workspace(id)?;
        let holder = workspace
            .lease
            .holding_agent()
            .filter(|holder| Some(*holder) != agent.flatten())
            .cloned();
        let has_ended = |id: &_| {
            workspace.agents.get(id).and_then(|it| it.row.process).is_some_and(|it| !it.is_alive())
        };
        if let Some(holder) = holder.filter(has_ended) {
            workspace.end(&holder)?;
        }
        match workspace.lease.listening().cloned() {
            Some(waiter) if pid != Some(waiter.pid) && Process::has_ended(waiter.pid) => {
                workspace.release(&waiter.id, true)
            }
            _ => Ok(()),
        }
    }

    fn served_agents(&self) -> impl Iterator<Item = &Agent> {
        self.agents.all().filter(|agent| self.workspaces.contains_key(&agent.row.workspace))
    }

    /// The uptime at which [`Core::on_deadlines`] or a commit next has work.
    pub(crate) fn deadline(&self) -> Option<Duration> {
        let pushes = self.presence.next_wait(self.now).map(|wait| self.now.uptime + wait);
        let activity = self.workspaces.values().filter_map(|served| served.deadline());
        self.served_agents().filter_map(next_deadline).chain(activity).chain(pushes).min()
    }

    pub(crate) fn on_deadlines(&mut self) {
        let is_due = |deadline: Option<Duration>| deadline.is_some_and(|it| it <= self.now.uptime);
        let stale = self.workspaces.iter().filter(|(_, served)| is_due(served.deadline()));
        self.touched.extend(stale.map(|(id, _)| id.clone()));
        let due = self.served_agents().filter(|agent| is_due(next_deadline(agent)));
        for (workspace, id) in
            due.map(|it| (it.row.workspace.clone(), it.row.id.clone())).collect::<Vec<_>>()
        {
            if let Err(error) = self.transact(|core| core.workspace(&workspace)?.on_deadline(&id)) {
                tracing::warn!("cannot check on agent {id}: {error}");
            }
        }
    }

    /// Pushes what has been held for long enough.
    pub(crate) fn release_pushes(&mut self) -> Result<(), BridgeError> {
        let mode = self.presence.mode();
        let due = self.presence.release(self.now);
        if self.presence.mode() != mode {
            self.touch_all();
        }
        for held in due
            .iter()
            .filter(|held| self.workspaces.contains_key(&held.workspace))
            .collect::<Vec<_>>()
        {
            self.mailbox(&held.workspace)?.alert(held.seq)?;
        }
        Ok(())
    }

    pub(crate) fn touch_all(&mut self) {
        self.touched.extend(self.workspaces.keys().cloned());
    }
}
