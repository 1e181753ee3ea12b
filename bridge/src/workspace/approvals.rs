//! Puts an agent's permission prompts and questions to the operator, and gives its hook the answer.

use mship_os::Process;
use mship_protocol::{
    AgentId, MessageId, OutcomeStatus, Seq, check_text,
    markdown::code_span,
    preview,
    requests::{
        hooks::{ApprovalCard, GiveUp, OpenApproval, Outcome, ReadApproval},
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
        let is_stopped = self.agent().is_some_and(|agent| agent.row.is_stopped());
        if is_stopped || self.workspace.mailbox.history().has(&id)? {
            return self.read_approval(&ReadApproval { approval: id, give_up: None });
        }
        call.cards.iter().try_for_each(check)?;
        let no_card = || BridgeError::BadRequest("an approval needs a card".into());
        let first = call.cards.first().ok_or_else(no_card)?;
        let headline = first.text.lines().next().unwrap_or_default().to_owned();

        let (workspace, agent) = (&mut self.workspace, self.me.as_ref());
        let (tool_call, in_subagent) = (call.call, call.in_subagent);
        let has_notice = call.has_notice;
        // A card would keep the prompt from someone who sits at the terminal.
        let is_for_terminal =
            call.delays_prompt && workspace.presence.has_just_typed(workspace.now);
        if has_operator && !is_for_terminal && workspace.post_cards(agent, &id, call, hook)? {
            return Ok(workspace.waiting(id));
        }
        if let Some(agent) = agent.filter(|_| !has_notice) {
            workspace.leave_to_terminal(agent, Some(tool_call), in_subagent)?;
            workspace.report_blocked(agent, id, &headline)?;
        }
        Ok(Outcome::Undecided)
    }

    /// How an approval stands. Any process but its own hook learns nothing.
    pub fn read_approval(&mut self, call: &ReadApproval) -> Result<Outcome, BridgeError> {
        let is_stopped = self.agent().is_some_and(|agent| agent.row.is_stopped());
        let workspace = &mut self.workspace;
        let approval = workspace.mailbox.approval(&call.approval)?;
        let Some(mut approval) = approval.filter(|approval| approval.hook.pid == self.pid) else {
            return Ok(if is_stopped { Outcome::Stopped } else { Outcome::Undecided });
        };
        let agent = approval.agent.clone();
        let outcome = match (workspace.mailbox.answers(&approval)?, call.give_up) {
            (_, Some(GiveUp::Cancelled)) => {
                workspace.mailbox.close_approval(&approval, Some(approval.status_elsewhere()))?;
                if !approval.delays_prompt {
                    approval.stage = ApprovalStage::Cancelled;
                    workspace.mailbox.save_approval(&approval);
                }
                Outcome::Undecided
            }
            _ if is_stopped => {
                workspace.mailbox.close_approval(&approval, Some(OutcomeStatus::Denied))?;
                Outcome::Stopped
            }
            (Answers::Missing, None) => return Ok(workspace.waiting(approval.id)),
            (Answers::Given { choices, is_denial }, _) => {
                approval.stage =
                    if is_denial { ApprovalStage::Denied } else { ApprovalStage::Answered };
                workspace.mailbox.save_approval(&approval);
                Outcome::Answered(choices)
            }
            (Answers::Declined, _) => workspace.close_cards_only(&approval, None)?,
            (Answers::Missing, Some(GiveUp::TimedOut)) => {
                workspace.close_cards_only(&approval, Some(OutcomeStatus::Expired))?
            }
        };
        agent.iter().try_for_each(|agent| workspace.review_blocked(agent))?;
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
        let OpenApproval { mut cards, call, in_subagent, delays_prompt, .. } = call;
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

    /// Closes the cards of a prompt that stays. With no `status` the operator has closed them, and
    /// so needs no report.
    fn close_cards_only(
        &mut self,
        approval: &Approval,
        status: Option<OutcomeStatus>,
    ) -> Result<Outcome, BridgeError> {
        self.mailbox.close_approval(approval, status)?;
        if let Some(agent) = &approval.agent {
            self.leave_to_terminal(agent, Some(approval.call), approval.in_subagent)?;
            if status.is_some() {
                let headline = self.mailbox.headline(&approval.id)?.unwrap_or_default();
                self.report_blocked(agent, MessageId::random(), &headline)?;
            }
        }
        Ok(Outcome::Undecided)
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
