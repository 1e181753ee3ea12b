//! Follows an agent's turns through its hooks, and decides what each hook gives the model.

use std::mem;

use mship_os::Process;
use mship_protocol::{
    Activity, AgentId, Seq,
    requests::{
        agent::{Inbox, Scope, Select},
        hooks::{Directive, HookEvent, PromptSource},
    },
};

use super::{AgentView, Workspace};
use crate::{
    BridgeError,
    schema::{AgentRow, Cause, Digest, Turn},
};

impl AgentView<'_> {
    /// `hook` is the caller's process, if it can be seen.
    pub fn on_event(
        &mut self,
        event: HookEvent,
        hook: Option<Process>,
    ) -> Result<Directive, BridgeError> {
        let Some(id) = self.me.clone() else { return self.on_anonymous_event(event) };
        let agent = self.workspace.agent(&id)?;
        if !agent.is_live() {
            return Ok(Directive::Nothing);
        }
        agent.row.has_all_hooks |= !matches!(event, HookEvent::Drain { .. });
        let is_stopped = agent.row.is_stopped();
        if let HookEvent::FoundFailed { turn, .. } = &event
            && agent.row.turn.as_ref().is_none_or(|it| it.id.as_ref().is_some_and(|id| id != turn))
        {
            return Ok(Directive::Nothing);
        }
        if mem::take(&mut agent.is_unresponsive) {
            self.workspace.wake();
        }
        let directive = match event {
            HookEvent::Start => self.announce()?,
            HookEvent::Prompt { source, turn } => self.on_prompt(&id, source, turn, hook)?,
            HookEvent::ToolStart { .. } if is_stopped => Directive::Stop,
            HookEvent::ToolStart { call, tool, detail, in_subagent } => {
                let since = self.workspace.now.wall;
                let agent = self.workspace.agent(&id)?;
                agent.running.start(call, in_subagent, Activity { tool, detail, since });
                if !in_subagent {
                    agent.row.current_turn().ends_on_answer = false;
                }
                Directive::Nothing
            }
            HookEvent::ToolEnd { calls, have_run, takes_mail, in_subagent } => {
                self.workspace.on_calls_ended(&id, &calls, have_run, in_subagent)?;
                let agent = self.workspace.agent(&id)?;
                agent.running.end(&calls);
                // A batch that takes mail comes before the model's next request.
                if takes_mail && !have_run {
                    agent.running.end_own();
                }
                if !in_subagent && !is_stopped {
                    agent.row.current_turn();
                }
                match is_stopped {
                    true => Directive::Stop,
                    false if takes_mail => self.hand_over(Select::New, hook)?,
                    false => Directive::Nothing,
                }
            }
            HookEvent::Blocked { text, in_subagent } => {
                // Otherwise it is taken for the prompt that is known already.
                if !self.workspace.agent(&id)?.row.is_blocked {
                    self.workspace.leave_to_terminal(&id, None, in_subagent)?;
                    self.workspace.report_blocked(&id, self.request.clone().into(), &text)?;
                }
                Directive::Nothing
            }
            HookEvent::TurnEnd { text, tasks, schedules } => {
                self.workspace.agent(&id)?.row.schedules =
                    schedules.iter().map(|it| Digest::of(it)).collect();
                self.on_turn_end(&id, &text, tasks, hook)?
            }
            HookEvent::Drain { is_continuation } => {
                self.workspace.become_idle(&id)?;
                let select = if is_continuation { Select::New } else { Select::Unanswered };
                self.begin_turn_with_mail(&id, select, hook)?
            }
            HookEvent::Failed { error } | HookEvent::FoundFailed { error, .. } => {
                self.workspace.report_failed(Some(&id), self.request.clone().into(), &error)?;
                self.workspace.become_idle(&id)?;
                Directive::Nothing
            }
            HookEvent::Idle => {
                self.workspace.become_idle(&id)?;
                Directive::Nothing
            }
            HookEvent::IdleSince(time) => {
                let agent = self.workspace.agent(&id)?;
                if agent.row.turn.is_some() && agent.turn_began < Some(time) {
                    self.workspace.become_idle(&id)?;
                }
                Directive::Nothing
            }
            HookEvent::BusySince(time) => {
                self.workspace.on_prompts_answered(&id, time)?;
                Directive::Nothing
            }
            HookEvent::End { is_cleared: true } => {
                self.workspace.become_idle(&id)?;
                self.workspace.agent(&id)?.row.is_cleared = true;
                Directive::Nothing
            }
            HookEvent::End { is_cleared: false } => {
                self.workspace.end(&id)?;
                Directive::Nothing
            }
        };
        self.workspace.update_state(&id)?;
        Ok(directive)
    }

    /// Without an identity there is no turn to follow, but the lease's mail can be handed over.
    fn on_anonymous_event(&mut self, event: HookEvent) -> Result<Directive, BridgeError> {
        match event {
            HookEvent::Start => self.announce(),
            HookEvent::Drain { is_continuation: false } => self.hand_over(Select::Unanswered, None),
            HookEvent::Drain { .. }
            | HookEvent::TurnEnd { .. }
            | HookEvent::ToolEnd { takes_mail: true, .. }
            | HookEvent::Prompt { source: PromptSource::Ring, .. } => {
                self.hand_over(Select::New, None)
            }
            HookEvent::Failed { error } => {
                self.workspace.report_failed(None, self.request.clone().into(), &error)?;
                Ok(Directive::Nothing)
            }
            _ => Ok(Directive::Nothing),
        }
    }

    /// Gives a count and no text. The model reads this only with its first prompt, which may never
    /// come, so mail handed over here would count as shown and wake nobody.
    fn announce(&self) -> Result<Directive, BridgeError> {
        Ok(match self.workspace.mailbox.count_unanswered(self.reader())? {
            0 => Directive::Nothing,
            threads => Directive::Announce(threads),
        })
    }

    fn on_prompt(
        &mut self,
        id: &AgentId,
        mut source: PromptSource,
        turn_id: Option<String>,
        hook: Option<Process>,
    ) -> Result<Directive, BridgeError> {
        let row = &mut self.workspace.agent(id)?.row;
        row.can_stop = true;
        row.is_cleared = false;
        if matches!(&source, PromptSource::Typed(text) if row.schedules.contains(&Digest::of(text)))
        {
            source = PromptSource::Other;
        }
        // A turn that began with no hook has no id yet, and a ring need not have one.
        let is_same = |turn: &Turn| turn_id.is_some() && turn.id == turn_id;
        let is_mid_turn = row.turn.as_ref().is_some_and(is_same);

        let mut turn = match source {
            PromptSource::Ring => {
                self.workspace.agent(id)?.ring = None;
                if self.workspace.stays_stopped(id)? {
                    return Ok(Directive::Stop);
                }
                let directive = self.hand_over(Select::New, hook)?;
                if matches!(directive, Directive::Nothing) {
                    return Ok(Directive::CancelRing { is_mid_turn });
                }
                if !is_mid_turn {
                    self.workspace
                        .begin_turn(id, Turn { id: turn_id, ..Turn::new(Cause::Ring) })?;
                }
                return Ok(directive);
            }
            PromptSource::Typed(text) => {
                row.stopped_at = None;
                row.terminal_prompts.clear();
                if row.thread.is_none() {
                    row.title.get_or_insert(text);
                }
                self.workspace.on_typing(id)?;
                Turn::new(Cause::Typed)
            }
            _ if row.is_stopped() => return Ok(Directive::Stop),
            // A task that the running turn began itself is nothing that has come into it.
            PromptSource::Task(task) if is_mid_turn && !row.tasks.contains(&task) => {
                return Ok(Directive::Nothing);
            }
            PromptSource::Task(task) if !is_mid_turn => row.turn_continued_by(&task),
            PromptSource::Task(_) | PromptSource::Other => Turn::new(Cause::Other),
        };
        if is_mid_turn {
            // What a hook adds to such a prompt reaches the model only later, if at all.
            let running = self.workspace.agent(id)?.row.current_turn();
            running.is_mixed = true;
            if running.cause == Cause::Other {
                running.cause = turn.cause;
            }
            return Ok(Directive::Nothing);
        }
        turn.id = turn_id;
        self.workspace.begin_turn(id, turn)?;
        self.hand_over(Select::New, hook)
    }

    pub(super) fn begin_turn_with_mail(
        &mut self,
        id: &AgentId,
        select: Select,
        hook: Option<Process>,
    ) -> Result<Directive, BridgeError> {
        let directive = self.hand_over(select, hook)?;
        if !matches!(directive, Directive::Nothing) {
            self.workspace.begin_turn(id, Turn::new(Cause::Ring))?;
        }
        Ok(directive)
    }

    /// Hooks of one agent run side by side. The one that gets the mail keeps it from the others
    /// until it has marked it as shown, or has died.
    pub(super) fn hand_over(
        &mut self,
        select: Select,
        hook: Option<Process>,
    ) -> Result<Directive, BridgeError> {
        let is_taken = |other: Process| Some(other) != hook && other.is_alive();
        if self.agent().is_some_and(|agent| agent.row.handover.is_some_and(is_taken)) {
            return Ok(Directive::Nothing);
        }
        if let Some(id) = &self.me
            && self.workspace.stays_stopped(id)?
        {
            return Ok(Directive::Nothing);
        }
        let is_reminder = matches!(select, Select::Unanswered);
        let mut page = self.inbox(&Inbox { scope: Scope::Deliverable, select, after: Seq(0) })?;
        page.threads
            .retain(|it| it.deliveries.iter().any(|delivery| delivery.stopped < delivery.last));
        if page.threads.is_empty() && page.next.is_none() {
            return Ok(Directive::Nothing);
        }
        let now = self.workspace.now.uptime;
        if let Some(agent) = self.agent() {
            agent.row.handover = hook;
            agent.handover_since = Some(now);
        }
        let has_lease_mail =
            page.threads.iter().flat_map(|it| &it.deliveries).any(|it| it.recipient.is_none());
        if let Some(id) = self.me.as_ref().filter(|_| has_lease_mail) {
            self.workspace.lease.take_if_free(id);
            self.workspace.review_lease()?;
        }
        Ok(if is_reminder { Directive::Remind(page) } else { Directive::HandOver(page) })
    }
}

impl Workspace<'_> {
    fn begin_turn(&mut self, id: &AgentId, turn: Turn) -> Result<(), BridgeError> {
        self.withdraw_approvals(id)?;
        let now = self.now.wall;
        let agent = self.agent(id)?;
        agent.row.turn = Some(turn);
        agent.turn_began = Some(now);
        agent.running.clear();
        Ok(())
    }

    pub(super) fn become_idle(&mut self, id: &AgentId) -> Result<(), BridgeError> {
        self.withdraw_approvals(id)?;
        let (has_mail, now) = (self.newest_unshown(id)?.is_some(), self.now.uptime);
        let agent = self.agent(id)?;
        let turn = agent.row.turn.take();
        agent.running.clear();
        agent.unshown_since = (has_mail && agent.row.has_all_hooks).then_some(now);
        // `stop` waits for the end of the turn, and so may an idle hook that has mail to ring for.
        let is_awaited = turn.is_some() && (agent.row.is_stopped() || has_mail);
        agent.row.last_cause = turn.map(|turn| turn.cause).or(agent.row.last_cause.take());
        if is_awaited {
            self.wake();
        }
        self.update_state(id)
    }

    pub(crate) fn set_blocked(
        &mut self,
        id: &AgentId,
        is_blocked: bool,
    ) -> Result<(), BridgeError> {
        if mem::replace(&mut self.agent(id)?.row.is_blocked, is_blocked) && !is_blocked {
            self.presence.drop_held(id, |held| held.is_blocked);
        }
        self.update_state(id)
    }
}

impl AgentRow {
    /// The running turn. A prompt that was typed ahead begins one with no hook.
    pub(super) fn current_turn(&mut self) -> &mut Turn {
        self.turn.get_or_insert_with(|| Turn::new(Cause::Typed))
    }

    /// The turn that began `task`. A task that ended just before its turn did is the last turn's.
    fn turn_continued_by(&mut self, task: &String) -> Turn {
        match self.paused.iter().position(|turn| turn.tasks.contains(task)) {
            Some(at) => self.paused.remove(at),
            None => Turn::new(self.last_cause.clone().unwrap_or(Cause::Other)),
        }
    }
}
