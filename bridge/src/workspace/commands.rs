//! What an agent's commands may read, wait for and answer.

use mship_protocol::{
    ThreadId,
    requests::agent::{
        Ack, Answered, Claim, ClaimMode, Claimed, Inbox, InboxPage, Mark, MarkShown, Release,
        Respond, Scope, ShownBy,
    },
};

use super::AgentView;
use crate::{
    BridgeError,
    lease::{Denied, Waiter},
    mailbox::Purpose,
    schema::Cause,
};

/// How many of the threads that came into a turn are remembered.
const TURN_THREADS: usize = 16;

impl AgentView<'_> {
    pub fn inbox(&self, call: &Inbox) -> Result<InboxPage, BridgeError> {
        Ok(self.workspace.mailbox.inbox(self.reader(), call)?)
    }

    pub fn claim(&mut self, call: Claim) -> Result<Claimed, BridgeError> {
        let waiter = Waiter { id: call.waiter, pid: self.pid, agent: self.me.clone() };
        let claimed = match call.inbox.scope {
            _ if self.agent().is_some_and(|agent| !agent.is_live()) => Err(Denied::AgentGone),
            Scope::Own => self.claim_own(waiter, call.mode)?,
            Scope::Deliverable | Scope::Visible => self.claim_lease(waiter, call.mode)?,
        };
        let (holder_pid, holder_is_you) = match claimed {
            Ok(()) => return Ok(Claimed::Mail(self.inbox(&call.inbox)?)),
            Err(Denied::AgentGone) => return Ok(Claimed::AgentGone),
            Err(Denied::Taken { waiter_pid, by_own_agent }) => {
                (waiter_pid.or(self.holder_pid()).unwrap_or(0), by_own_agent)
            }
        };
        // An agent's own mail needs no lease, but is left to a wait of its own that is running.
        let own = self.inbox(&Inbox { scope: Scope::Own, ..call.inbox })?;
        Ok(match own.threads.is_empty() || holder_is_you {
            true => Claimed::StandDown { holder_pid, holder_is_you, cursor: own.cursor },
            false => Claimed::Mail(own),
        })
    }

    pub(super) fn claim_lease(
        &mut self,
        waiter: Waiter,
        mode: ClaimMode,
    ) -> Result<Result<(), Denied>, BridgeError> {
        let workspace = &mut self.workspace;
        let claimed = workspace.lease.claim(waiter, mode);
        if claimed.is_ok() && mode == ClaimMode::Takeover {
            for other in workspace
                .agents
                .select(workspace.mailbox.id(), |it| Some(&it.row.id) != self.me.as_ref())
            {
                workspace.give_back(&other)?;
            }
        }
        self.after_wait_changed()?;
        Ok(claimed)
    }

    fn claim_own(
        &mut self,
        waiter: Waiter,
        mode: ClaimMode,
    ) -> Result<Result<(), Denied>, BridgeError> {
        let Some(agent) = self.agent() else {
            // A waiter that has claimed before had an agent then.
            return if mode == ClaimMode::Resume {
                Ok(Err(Denied::AgentGone))
            } else {
                Err(BridgeError::Anonymous)
            };
        };
        if let Some((_, pid)) = agent.own_waiter.as_ref().filter(|(id, _)| *id != waiter.id) {
            return Ok(Err(Denied::Taken { waiter_pid: Some(*pid), by_own_agent: true }));
        }
        agent.own_waiter = Some((waiter.id, waiter.pid));
        self.after_wait_changed()?;
        Ok(Ok(()))
    }

    fn after_wait_changed(&mut self) -> Result<(), BridgeError> {
        self.me.iter().try_for_each(|id| self.workspace.update_state(id))?;
        self.workspace.review_lease()
    }

    pub fn release(&mut self, call: &Release) -> Result<(), BridgeError> {
        self.record_shown(&call.shown, true)?;
        self.workspace.release(&call.waiter, call.died)
    }

    pub fn mark_shown(&mut self, call: &MarkShown) -> Result<(), BridgeError> {
        self.record_shown(call, false)
    }

    /// Whether the agent is still at work on `thread`, though it may have replied "on it". A
    /// command that prints more of that thread may then be a subagent's, or run in the background.
    fn is_busy_with(&self, thread: &ThreadId, is_wait: bool) -> bool {
        let Some(agent) = self.me.as_ref().and_then(|id| self.workspace.agents.get(id)) else {
            return false;
        };
        let row = &agent.row;
        // An agent that no hook can wake takes all its mail from waits, in one long turn.
        let is_own_wait = is_wait && row.idle_hook.is_none();
        row.can_stop
            && !is_own_wait
            && row.turn.iter().chain(&row.paused).any(|turn| turn.threads.contains(thread))
    }

    fn record_shown(&mut self, call: &MarkShown, is_wait: bool) -> Result<(), BridgeError> {
        let reader = self.workspace.reader(self.me.as_ref());
        let mut newly_shown = Vec::new();
        let mut took_thread = false;
        for mark in &call.marks {
            let is_busy = self.is_busy_with(&mark.thread, is_wait);
            let marked = self.workspace.mailbox.show(reader, mark, call.by, is_busy)?;
            took_thread |= marked.took_thread;
            newly_shown.extend(marked.is_new.then_some(mark));
        }
        let is_hook = matches!(call.by, ShownBy::Hook | ShownBy::Reminder);
        let Some(id) = self.me.clone().filter(|_| is_hook || !call.marks.is_empty()) else {
            return Ok(());
        };

        let has_more = self.workspace.newest_unshown(&id)?.is_some();
        let agent = self.workspace.agent(&id)?;
        agent.row.has_lease_threads |= took_thread;
        if is_hook || !has_more {
            agent.ring = None;
            agent.unshown_since = None;
        }
        if is_hook {
            agent.row.handover = None;
            agent.handover_since = None;
        }
        // A hook also hands over mail that a command has only printed.
        let has_news = call.by == ShownBy::Hook || !newly_shown.is_empty();
        if has_news && call.marks.iter().any(|mark| !agent.row.was_stopped_after(mark.through)) {
            agent.row.stopped_at = None;
        }
        let is_stopped = agent.row.is_stopped();
        if let Some(turn) = &mut agent.row.turn {
            turn.is_reminded |= call.by == ShownBy::Reminder;
            for Mark { thread, .. } in newly_shown {
                match turn.cause {
                    Cause::Ring => turn.cause = Cause::Mail(thread.clone()),
                    _ => turn.is_mixed = true,
                }
                if turn.threads.len() < TURN_THREADS && !turn.threads.contains(thread) {
                    turn.threads.push(thread.clone());
                }
            }
        }
        if is_hook && (has_more || is_stopped) {
            self.workspace.wake();
        }
        Ok(())
    }

    pub fn respond(&mut self, call: Respond) -> Result<Answered, BridgeError> {
        self.respond_for(call, Purpose::Answer)
    }

    pub(super) fn respond_for(
        &mut self,
        call: Respond,
        purpose: Purpose,
    ) -> Result<Answered, BridgeError> {
        let reader = self.workspace.reader(self.me.as_ref());
        let (thread, took_thread) =
            self.workspace.mailbox.respond(self.request.clone().into(), call, reader, purpose)?;
        if let Some(agent) = self.agent() {
            agent.row.has_lease_threads |= took_thread;
        }
        self.answered(thread)
    }

    pub fn ack(&mut self, call: &Ack) -> Result<Answered, BridgeError> {
        let reader = self.workspace.reader(self.me.as_ref());
        let thread = self.workspace.mailbox.ack(&call.thread, reader)?;
        self.answered(thread)
    }

    fn answered(&mut self, thread: ThreadId) -> Result<Answered, BridgeError> {
        if let Some(turn) = self.agent().and_then(|agent| agent.row.turn.as_mut()) {
            turn.ends_on_answer = true;
            turn.has_answer |= turn.cause == Cause::Mail(thread.clone());
        }
        let left = self.workspace.mailbox.left_unanswered(&thread, self.reader())?;
        Ok(Answered {
            thread,
            waiting: left.is_waiting,
            other_holder: self.holder_pid().filter(|_| left.is_for_holder),
            other_agent: left.other_agent.map(|id| self.workspace.name_of(&id)).transpose()?,
            has_unshown: left.has_unshown,
            unread: left.unread,
        })
    }

    fn holder_pid(&self) -> Option<u32> {
        self.workspace.lease.state(self.workspace.agents).1
    }
}
