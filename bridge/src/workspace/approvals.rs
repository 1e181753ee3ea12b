//! An agent's permission prompts and questions: when they get cards, and how those end.
//!
//! Few harnesses report an answer at their terminal. With the others, only the tool's result or the
//! turn's end shows that a prompt has gone.

use jiff::Timestamp;
use mship_os::Process;
use mship_protocol::{
    AgentId, MessageId, OutcomeStatus, Seq, check_text,
    markdown::code_span,
    preview,
    requests::{
        hooks::{ApprovalCard, GiveUp, OpenApproval, Outcome, ReadApproval, ToolCall},
        presence::PresenceMode,
    },
};

use super::{AgentView, Workspace};
use crate::{
    BridgeError,
    mailbox::Answers,
    schema::{Approval, ApprovalStage},
};

impl AgentView<'_> {
    /// `hook` is the caller's process. Without `has_operator`, nobody could answer a card.
    pub(crate) fn open_approval(
        &mut self,
        call: OpenApproval,
        hook: Process,
        has_operator: bool,
    ) -> Result<Outcome, BridgeError> {
        let id = MessageId::from(self.request.clone());
        let is_stopped = self.agent().is_some_and(|agent| agent.row.is_stopped);
        if is_stopped || self.workspace.mailbox.history().has(&id)? {
            return self.read_approval(&ReadApproval { approval: id, give_up: None });
        }
        call.cards.iter().try_for_each(check)?;
        let no_card = || BridgeError::BadRequest("an approval needs a card".into());
        let first = call.cards.first().ok_or_else(no_card)?;
        let headline = first.text.lines().next().unwrap_or_default().to_owned();

        let (workspace, agent) = (&mut self.workspace, self.me.as_ref());
        let delays_prompt = call.delays_prompt;
        let is_in_the_way = delays_prompt && workspace.presence.has_just_typed(workspace.now);
        if has_operator && !is_in_the_way && workspace.post_cards(agent, &id, call, hook)? {
            return Ok(workspace.waiting(id));
        }
        // A harness that shows its prompt at once reports by itself if that stays unanswered.
        if let Some(agent) = agent.filter(|_| delays_prompt) {
            workspace.set_blocked(agent, true)?;
            workspace.report_blocked(agent, id, &headline)?;
        }
        Ok(Outcome::Undecided)
    }

    /// How an approval stands. Any process but its own hook learns nothing.
    pub fn read_approval(&mut self, call: &ReadApproval) -> Result<Outcome, BridgeError> {
        let is_stopped = self.agent().is_some_and(|agent| agent.row.is_stopped);
        let workspace = &mut self.workspace;
        let approval = workspace.mailbox.approval(&call.approval)?;
        let Some(mut approval) = approval.filter(|approval| approval.hook.pid == self.pid) else {
            return Ok(if is_stopped { Outcome::Stopped } else { Outcome::Undecided });
        };
        let (status, outcome) = match (workspace.mailbox.answers(&approval)?, call.give_up) {
            (_, Some(GiveUp::Cancelled)) => (approval.status_elsewhere(), Outcome::Undecided),
            _ if is_stopped => (OutcomeStatus::Denied, Outcome::Stopped),
            (Answers::Missing, None) => return Ok(workspace.waiting(approval.id)),
            (Answers::Given { choices, is_denial }, _) => {
                approval.stage =
                    if is_denial { ApprovalStage::Denied } else { ApprovalStage::Answered };
                workspace.mailbox.save_approval(&approval);
                workspace.review_blocked(approval.agent.as_ref())?;
                return Ok(Outcome::Answered(choices));
            }
            // In these two cases the prompt stays at the terminal, and the agent blocked.
            (Answers::Declined, _) => {
                workspace.mailbox.close_approval(&approval, None)?;
                return Ok(Outcome::Undecided);
            }
            (Answers::Missing, Some(GiveUp::TimedOut)) => {
                workspace.expire(&approval)?;
                return Ok(Outcome::Undecided);
            }
        };
        workspace.mailbox.close_approval(&approval, Some(status))?;
        workspace.review_blocked(approval.agent.as_ref())?;
        Ok(outcome)
    }
}

impl Workspace<'_> {
    /// Posts and pushes the cards, and returns false if the agent's thread has no room for them.
    fn post_cards(
        &mut self,
        agent: Option<&AgentId>,
        id: &MessageId,
        call: OpenApproval,
        hook: Process,
    ) -> Result<bool, BridgeError> {
        let OpenApproval { mut cards, call, in_subagent, delays_prompt } = call;
        let (thread, subject) = match agent {
            Some(agent) => {
                // The result of this call must not be taken for that of an earlier one like it.
                self.end_approvals(|it| it.is_of(agent) && it.call == call && !it.is_waiting())?;
                let name = self.name_of(agent)?;
                cards.iter_mut().for_each(|card| prefix_name(card, &name));
                self.own_thread(agent, id)?
            }
            None => (id.clone().into(), cards.first().map(subject_of).unwrap_or_default()),
        };
        let mut ids = vec![id.clone()];
        ids.resize_with(cards.len(), MessageId::random);
        let approval = Approval {
            id: id.clone(),
            thread,
            cards: ids,
            after: Seq(0),
            opened: self.now.wall,
            hook,
            agent: agent.cloned(),
            call,
            in_subagent,
            delays_prompt,
            stage: ApprovalStage::Waiting,
        };
        let Some(posted) = self.mailbox.open_approval(approval, cards, &subject)? else {
            return Ok(false);
        };
        self.agents.unwatched.push(hook);
        agent.iter().try_for_each(|agent| self.set_blocked(agent, true))?;

        let turn = agent.and_then(|id| self.agents.get(id)?.row.turn.as_ref());
        let is_for_mail = turn.is_some_and(|turn| turn.mail_thread().is_some());
        for seq in posted {
            match agent.filter(|_| !is_for_mail) {
                Some(agent) => self.push_or_hold(agent, seq, true, false)?,
                None => self.mailbox.alert(seq)?,
            }
        }
        Ok(true)
    }

    fn waiting(&self, approval: MessageId) -> Outcome {
        Outcome::Waiting { approval, is_away: self.presence.mode() == PresenceMode::Away }
    }

    /// The hook has waited long enough, and the prompt outlives its cards.
    fn expire(&mut self, approval: &Approval) -> Result<(), BridgeError> {
        self.mailbox.close_approval(approval, Some(OutcomeStatus::Expired))?;
        let Some(agent) = &approval.agent else { return Ok(()) };
        let headline = self.mailbox.headline(&approval.id)?.unwrap_or_default();
        self.report_blocked(agent, MessageId::random(), &headline)
    }

    /// The prompts that the terminal has shown before `time` have all been answered.
    pub(super) fn on_prompts_answered(
        &mut self,
        agent: &AgentId,
        time: Timestamp,
    ) -> Result<(), BridgeError> {
        for approval in self.mailbox.approvals()? {
            let was_shown = !approval.delays_prompt && approval.opened < time;
            if approval.is_of(agent) && approval.is_waiting() && was_shown {
                self.mailbox.close_approval(&approval, Some(OutcomeStatus::Terminal))?;
            }
        }
        let was_blocked_before = self.agent(agent)?.row.since < time;
        self.review_blocked(Some(agent).filter(|_| was_blocked_before))
    }

    /// Ends the approvals of tool calls that have ended.
    pub(super) fn on_calls_ended(
        &mut self,
        agent: &AgentId,
        calls: &[ToolCall],
        have_run: bool,
    ) -> Result<(), BridgeError> {
        for approval in self.mailbox.approvals()? {
            if !(approval.is_of(agent) && calls.contains(&approval.call)) {
                continue;
            }
            let status = match approval.stage {
                ApprovalStage::Waiting => Some(approval.status_elsewhere()),
                // Someone had said yes at the terminal before the operator said no.
                ApprovalStage::Denied if have_run && !approval.delays_prompt => {
                    Some(OutcomeStatus::Terminal)
                }
                ApprovalStage::Denied | ApprovalStage::Answered => None,
            };
            self.mailbox.close_approval(&approval, status)?;
        }
        self.review_blocked(Some(agent))
    }

    /// Between turns no prompt is open but a subagent's, since that can outlive a turn.
    pub(super) fn withdraw_approvals(&mut self, agent: &AgentId) -> Result<(), BridgeError> {
        self.end_approvals(|it| it.is_of(agent) && !(it.in_subagent && it.is_waiting()))?;
        self.review_blocked(Some(agent))
    }

    /// Ends the approvals whose hook `has_ended`, and returns the other hooks.
    pub(crate) fn on_hooks_ended(
        &mut self,
        has_ended: impl Fn(Process) -> bool,
    ) -> Result<Vec<Process>, BridgeError> {
        let mut hooks = Vec::new();
        for approval in self.mailbox.approvals()? {
            match approval.stage {
                _ if !has_ended(approval.hook) => hooks.push(approval.hook),
                ApprovalStage::Waiting => {
                    self.mailbox.close_approval(&approval, Some(OutcomeStatus::Gone))?;
                    self.review_blocked(approval.agent.as_ref())?;
                }
                // The tool's result may yet show that the denial came too late.
                ApprovalStage::Denied if approval.agent.is_some() => {}
                ApprovalStage::Denied | ApprovalStage::Answered => {
                    self.mailbox.close_approval(&approval, None)?;
                }
            }
        }
        Ok(hooks)
    }

    /// Ends the approvals that `is_over` picks. The cards of those that still wait have gone.
    pub(super) fn end_approvals(
        &mut self,
        is_over: impl Fn(&Approval) -> bool,
    ) -> Result<(), BridgeError> {
        for approval in self.mailbox.approvals()?.iter().filter(|it| is_over(it)) {
            let status = approval.is_waiting().then_some(OutcomeStatus::Gone);
            self.mailbox.close_approval(approval, status)?;
        }
        Ok(())
    }

    /// After one of an agent's prompts has gone, it is blocked only if another has a card.
    fn review_blocked(&mut self, agent: Option<&AgentId>) -> Result<(), BridgeError> {
        let Some(agent) = agent.filter(|id| self.agents.get(id).is_some()) else { return Ok(()) };
        let approvals = self.mailbox.approvals()?;
        self.set_blocked(agent, approvals.iter().any(|it| it.is_of(agent) && it.is_waiting()))
    }
}

impl Approval {
    pub(super) fn is_of(&self, agent: &AgentId) -> bool {
        self.agent.as_ref() == Some(agent)
    }

    fn is_waiting(&self) -> bool {
        self.stage == ApprovalStage::Waiting
    }

    /// How it has ended if the harness has gone on without the hook's answer.
    fn status_elsewhere(&self) -> OutcomeStatus {
        if self.delays_prompt { OutcomeStatus::Gone } else { OutcomeStatus::Terminal }
    }
}

fn prefix_name(card: &mut ApprovalCard, name: &str) {
    card.text = format!("{}: {}", code_span(name), card.text);
    if let Some(permission) = &mut card.permission {
        permission.title = format!("{name}: {}", permission.title);
    }
}

fn subject_of(card: &ApprovalCard) -> String {
    preview(card.permission.as_ref().map_or(&card.text, |permission| &permission.title))
}

fn check(card: &ApprovalCard) -> Result<(), BridgeError> {
    check_text(&card.text)?;
    match &card.permission {
        // Its one option denies.
        Some(permission) if !permission.is_whole => Ok(()),
        _ => Ok(card.decision.check()?),
    }
}
