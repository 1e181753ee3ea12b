//! The operator stops an agent. That lasts until a typed prompt, or mail that was sent later.

use mship_protocol::{
    AgentId,
    requests::agent::{Stop, StopStatus, Stopped},
};

use super::Workspace;
use crate::BridgeError;

impl Workspace<'_> {
    /// Asks an agent to end its turn, and to refuse tools until it has a prompt or new mail.
    pub fn stop(&mut self, call: &Stop) -> Result<Stopped, BridgeError> {
        let id = self.agents.named(self.mailbox.rows(), self.mailbox.id(), &call.agent)?;
        let name = self.name_of(&id)?;
        let Some(agent) = self.agents.get_mut(&id).filter(|agent| agent.is_live()) else {
            return Ok(Stopped { agent: id, name, status: StopStatus::NotRunning });
        };
        let status = match agent.row.turn {
            _ if !agent.row.can_stop
                && (agent.row.turn.is_some() || agent.row.idle_hook.is_none()) =>
            {
                return Err(BridgeError::CannotStop(name));
            }
            Some(_) => StopStatus::AfterStep,
            None => StopStatus::NotRunning,
        };
        agent.row.stopped_at = Some(self.mailbox.history().cursor().seq);
        agent.row.paused.clear();
        self.mailbox.stop_shown_mail(&id)?;
        // A step that waits for an answer would otherwise never end.
        self.end_questions(|question| question.agent.as_ref() == Some(&id))?;
        self.wake();
        Ok(Stopped { agent: id, name, status })
    }

    /// Whether an agent is stopped, and has no mail that would end that.
    pub(super) fn stays_stopped(&self, id: &AgentId) -> Result<bool, BridgeError> {
        let Some(agent) = self.agents.get(id).filter(|it| it.row.is_stopped()) else {
            return Ok(false);
        };
        let newest = self.mailbox.newest_unshown(self.reader(Some(id)))?;
        Ok(newest.is_none_or(|(seq, _)| agent.row.was_stopped_after(seq)))
    }
}
