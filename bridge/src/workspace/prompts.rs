//! Notices when an agent's prompts have gone, closes their cards, and keeps it `blocked` until then.
//!
//! Few harnesses report an answer at their terminal. With the others, only the tool's result or the
//! turn's end shows that a prompt has gone.

use jiff::Timestamp;
use mship_os::Process;
use mship_protocol::{AgentId, OutcomeStatus, requests::hooks::ToolCall};

use super::Workspace;
use crate::{
    BridgeError,
    schema::{Approval, ApprovalStage, TerminalPrompt},
};

/// How many prompts without a card an agent remembers.
const TERMINAL_PROMPTS: usize = 16;

impl Workspace<'_> {
    /// Notes a prompt for which no card stands.
    pub(super) fn leave_to_terminal(
        &mut self,
        agent: &AgentId,
        call: Option<ToolCall>,
        in_subagent: bool,
    ) -> Result<(), BridgeError> {
        let since = self.now.wall;
        let prompts = &mut self.agent(agent)?.row.terminal_prompts;
        prompts.truncate(TERMINAL_PROMPTS - 1);
        prompts.insert(0, TerminalPrompt { call, in_subagent, since });
        self.set_blocked(agent, true)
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
        let row = &mut self.agent(agent)?.row;
        row.terminal_prompts.retain(|prompt| prompt.since >= time);
        if row.since < time { self.review_blocked(agent) } else { Ok(()) }
    }

    /// Ends the prompts of tool calls that have ended.
    pub(super) fn on_calls_ended(
        &mut self,
        agent: &AgentId,
        calls: &[ToolCall],
        have_run: bool,
        in_subagent: bool,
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
                _ => None,
            };
            self.mailbox.close_approval(&approval, status)?;
        }
        self.agent(agent)?.row.terminal_prompts.retain(|prompt| match prompt.call {
            // A call that was refused need not have a result, so the agent's next result counts too.
            Some(call) => !calls.contains(&call) && (prompt.in_subagent || in_subagent),
            // A subagent works on while its agent waits.
            None => in_subagent && !prompt.in_subagent,
        });
        self.review_blocked(agent)
    }

    /// Between turns no prompt is open but a subagent's, since that can outlive a turn.
    pub(super) fn withdraw_approvals(&mut self, agent: &AgentId) -> Result<(), BridgeError> {
        self.end_approvals(|it| it.is_of(agent) && !(it.in_subagent && it.is_waiting()))?;
        self.agent(agent)?.row.terminal_prompts.retain(|it| it.in_subagent && it.call.is_some());
        self.review_blocked(agent)
    }

    /// Ends all approvals of an agent that has ended. A harness that quits cancels its hooks first,
    /// just as it does when a prompt is refused at the terminal.
    pub(super) fn end_approvals_of(&mut self, agent: &AgentId) -> Result<(), BridgeError> {
        for approval in self.mailbox.approvals()?.iter().filter(|it| it.is_of(agent)) {
            let has_gone = approval.is_waiting() || approval.stage == ApprovalStage::Cancelled;
            self.mailbox.close_approval(approval, has_gone.then_some(OutcomeStatus::Gone))?;
        }
        Ok(())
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
                    approval.agent.iter().try_for_each(|agent| self.review_blocked(agent))?;
                }
                // What its agent does next may yet change the outcome.
                ApprovalStage::Denied | ApprovalStage::Cancelled if approval.agent.is_some() => {}
                _ => self.mailbox.close_approval(&approval, None)?,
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

    /// After one of an agent's prompts has gone, it is blocked only if it has another.
    pub(super) fn review_blocked(&mut self, id: &AgentId) -> Result<(), BridgeError> {
        let Some(agent) = self.agents.get(id) else { return Ok(()) };
        let is_blocked = !agent.row.terminal_prompts.is_empty()
            || self.mailbox.approvals()?.iter().any(|it| it.is_of(id) && it.is_waiting());
        self.set_blocked(id, is_blocked)
    }
}

impl Approval {
    pub(super) fn is_of(&self, agent: &AgentId) -> bool {
        self.agent.as_ref() == Some(agent)
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.stage == ApprovalStage::Waiting
    }

    /// How it has ended if the harness has gone on without the hook's answer.
    pub(super) fn status_elsewhere(&self) -> OutcomeStatus {
        if self.delays_prompt { OutcomeStatus::Gone } else { OutcomeStatus::Terminal }
    }
}
