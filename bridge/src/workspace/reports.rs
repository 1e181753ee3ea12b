//! Tells the operator when an agent finishes, fails, is blocked or ends, and decides when that is
//! pushed.

use mship_protocol::{AgentId, Message, MessageId, Report, Role, Seq, ThreadId, fit_text};

use super::Workspace;
use crate::{
    BridgeError,
    schema::{Held, Turn},
};

/// An agent that ends with more threads unanswered is reported in the newest of them.
const REPORTED_THREADS: usize = 20;

/// How many threads with unread reports an agent remembers.
const UNREAD_THREADS: usize = 8;

impl Workspace<'_> {
    /// `unanswered` is a thread whose mail came into the turn and got no answer.
    pub(super) fn report_finished(
        &mut self,
        agent: &AgentId,
        id: MessageId,
        turn: &Turn,
        unanswered: Option<ThreadId>,
        text: &str,
    ) -> Result<(), BridgeError> {
        let text = if text.is_empty() { "mship: the turn has ended." } else { text };
        let thread = unanswered.or(turn.mail_thread().cloned());
        self.report(Some(agent), id, thread, Report::Finished, text)
    }

    /// Reports in the thread of the turn's newest unanswered mail, if it has any.
    pub(super) fn report_failed(
        &mut self,
        agent: Option<&AgentId>,
        id: MessageId,
        error: &str,
    ) -> Result<(), BridgeError> {
        let row = agent.and_then(|id| self.agents.get(id)).map(|it| &it.row);
        let turn = row.and_then(|row| row.turn.as_ref());
        let unanswered = match agent.zip(turn) {
            Some((agent, turn)) => self.mailbox.newest_unanswered_in(agent, &turn.threads)?,
            None => self.mailbox.newest_unanswered(self.reader(agent))?,
        };
        let text = format!("mship: the agent's turn ended on an error.\n\n{error}");
        let Some((mail, thread)) = unanswered else {
            let thread = turn.and_then(|it| it.mail_thread().cloned());
            return self.report(agent, id, thread, Report::Failed, &text);
        };
        // Where no hook tells of turns, a failure is reported once for the same mail.
        let knows_turns = turn.is_some() || row.is_some_and(|row| row.can_stop);
        let first = once("stall", mail);
        let id = if knows_turns && self.mailbox.history().has(&first)? { id } else { first };
        let text = format!("{text}\n\nYour message is still unanswered.");
        self.report(agent, id, Some(thread), Report::Failed, &text)
    }

    /// Reports a turn that has given no sign for long, if it has left mail unanswered.
    pub(super) fn report_quiet(&mut self, agent: &AgentId) -> Result<(), BridgeError> {
        let row = self.agents.get(agent).map(|it| &it.row).filter(|row| row.has_all_hooks);
        let Some(turn) = row.and_then(|row| row.turn.as_ref()) else { return Ok(()) };
        let Some((mail, thread)) = self.mailbox.newest_unanswered_in(agent, &turn.threads)? else {
            return Ok(());
        };
        let text = format!(
            "mship: {} has gone quiet without answering. Its turn may have been interrupted at its \
            terminal.",
            self.name_of(agent)?
        );
        let id = once(&format!("quiet-{agent}"), mail);
        self.report(Some(agent), id, Some(thread), Report::Blocked, &text)
    }

    pub(super) fn report_stopped_before(
        &mut self,
        agent: &AgentId,
        thread: &ThreadId,
        mail: Seq,
    ) -> Result<(), BridgeError> {
        let text = format!(
            "mship: {} was stopped before it had read this. It gets this with your next message \
            or prompt.",
            self.name_of(agent)?
        );
        let id = once(&format!("stopped-{agent}"), mail);
        self.report(Some(agent), id, Some(thread.clone()), Report::Blocked, &text)
    }

    /// `prompt` is what the terminal shows, for which no card stands.
    pub(crate) fn report_blocked(
        &mut self,
        agent: &AgentId,
        id: MessageId,
        prompt: &str,
    ) -> Result<(), BridgeError> {
        let text =
            format!("mship: {} is waiting at its terminal.\n\n{prompt}", self.name_of(agent)?);
        let thread =
            self.agents.get(agent).and_then(|it| it.row.turn.as_ref()?.mail_thread().cloned());
        self.report(Some(agent), id, thread, Report::Blocked, text.trim_end())
    }

    pub(super) fn report_unshown(
        &mut self,
        agent: &AgentId,
        thread: &ThreadId,
        mail: Seq,
        was_rung: bool,
    ) -> Result<(), BridgeError> {
        let name = self.name_of(agent)?;
        let cause = if was_rung { "did not wake up" } else { "is idle and cannot be woken" };
        let text = format!(
            "mship: {name} {cause}, so it has not read this. It gets its own mail with its next \
            turn, and other mail goes to the next agent that listens."
        );
        self.report(
            Some(agent),
            once(&format!("unshown-{agent}"), mail),
            Some(thread.clone()),
            Report::Blocked,
            &text,
        )
    }

    pub(super) fn report_waits_for_resume(
        &mut self,
        agent: &AgentId,
        thread: &ThreadId,
    ) -> Result<(), BridgeError> {
        let text = format!(
            "mship: {} has ended. Your message waits until it is resumed, or until you assign this \
            thread to another agent.",
            self.name_of(agent)?
        );
        self.report(Some(agent), MessageId::random(), Some(thread.clone()), Report::Ended, &text)
    }

    /// `kept` and `given_back` are the threads with unanswered mail that stay the agent's, and that
    /// have gone back to the lease.
    pub(super) fn report_end(
        &mut self,
        agent: &AgentId,
        turn: Option<&Turn>,
        kept: &[ThreadId],
        given_back: &[ThreadId],
    ) -> Result<(), BridgeError> {
        for thread in kept.iter().rev().take(REPORTED_THREADS) {
            self.report_waits_for_resume(agent, thread)?;
        }
        // In the plain loop, an agent's successor takes its mail without a word.
        if !self.agent(agent)?.row.has_all_hooks {
            return Ok(());
        }
        let name = self.name_of(agent)?;
        for thread in given_back.iter().rev().take(REPORTED_THREADS) {
            let text = format!(
                "mship: {name} has ended without answering. Your message goes to the next agent that listens."
            );
            self.report(
                Some(agent),
                MessageId::random(),
                Some(thread.clone()),
                Report::Ended,
                &text,
            )?;
        }
        let is_stopped = self.agent(agent)?.row.is_stopped();
        match turn.filter(|_| kept.is_empty() && given_back.is_empty() && !is_stopped) {
            Some(turn) => {
                let text = format!("mship: {name} has ended in the middle of a turn.");
                self.report(
                    Some(agent),
                    MessageId::random(),
                    turn.mail_thread().cloned(),
                    Report::Ended,
                    &text,
                )
            }
            None => Ok(()),
        }
    }

    /// Writes a report in the thread of the operator's `mail`, where it is pushed at once, or with
    /// none in the agent's own thread.
    fn report(
        &mut self,
        agent: Option<&AgentId>,
        id: MessageId,
        mail: Option<ThreadId>,
        report: Report,
        text: &str,
    ) -> Result<(), BridgeError> {
        if !self.presence.reports() || self.mailbox.history().has(&id)? {
            return Ok(());
        }
        // The operator may have deleted the thread.
        let mail = mail.map(|thread| self.mailbox.existing(thread)).transpose()?.flatten();
        let is_urgent = mail.is_some();
        let (thread, subject) = match (mail, agent) {
            (Some(thread), _) => (thread, String::new()),
            (None, Some(agent)) => self.own_thread(agent, &id)?,
            (None, None) => return Ok(()),
        };
        let text = fit_text(text);
        let note = Message::note(id, thread.clone(), Role::Agent, text, self.now.wall);
        let seq = self
            .mailbox
            .post(Message { agent: agent.cloned(), report: Some(report), ..note }, subject)?;

        if let Some(unread) =
            agent.and_then(|id| self.agents.get_mut(id)).map(|it| &mut it.row.reported_in)
        {
            unread.retain(|other| *other != thread);
            unread.truncate(UNREAD_THREADS - 1);
            unread.insert(0, thread);
        }
        match agent.filter(|_| !is_urgent) {
            Some(agent) => self.push_or_hold(agent, seq, false, report == Report::Blocked),
            None => Ok(self.mailbox.alert(seq)?),
        }
    }

    /// The id and subject of an agent's own thread. If it has none, the message `opening` opens it.
    pub(crate) fn own_thread(
        &mut self,
        id: &AgentId,
        opening: &MessageId,
    ) -> Result<(ThreadId, String), BridgeError> {
        let known = self.agent(id)?.row.thread.clone();
        if let Some(thread) =
            known.map(|thread| self.mailbox.existing(thread)).transpose()?.flatten()
        {
            return Ok((thread, String::new()));
        }
        let row = &mut self.agent(id)?.row;
        let thread = row.thread.insert(opening.clone().into()).clone();
        // The title is the user's text, which must go when the thread is deleted.
        Ok((thread, row.title.take().filter(|it| !it.is_empty()).unwrap_or(row.name.clone())))
    }

    /// Pushes the message `seq` of `agent`, unless the operator is at the desk.
    pub(crate) fn push_or_hold(
        &mut self,
        agent: &AgentId,
        seq: Seq,
        is_card: bool,
        is_blocked: bool,
    ) -> Result<(), BridgeError> {
        let (workspace, agent) = (self.mailbox.id().clone(), agent.clone());
        if !self.presence.hold(Held { workspace, seq, agent, at: self.now, is_card, is_blocked }) {
            self.mailbox.alert(seq)?;
        }
        Ok(())
    }

    /// Whoever types a prompt is at the desk, and has seen what that agent has reported.
    pub(super) fn on_typing(&mut self, id: &AgentId) -> Result<(), BridgeError> {
        self.presence.on_typing(self.now);
        self.presence.drop_held(id, |held| !held.is_card);
        for thread in std::mem::take(&mut self.agent(id)?.row.reported_in) {
            self.mailbox.see_reports(&thread)?;
        }
        Ok(())
    }
}

/// An id that keeps a report of this kind from being written twice for the same mail.
fn once(kind: &str, mail: Seq) -> MessageId {
    format!("{kind}-{mail}").parse().unwrap_or_else(|_| MessageId::random())
}
