//! A turn ends: its last text becomes the reply or a report, or the model is reminded of its mail.

use mship_os::Process;
use mship_protocol::{
    AgentId, Kind, ThreadId,
    requests::{
        agent::{Respond, Select},
        hooks::Directive,
    },
};

use super::AgentView;
use crate::{
    BridgeError,
    mailbox::{Purpose, Reader},
    schema::{AgentRow, Cause, Digest, Turn},
};

/// How many turns can wait for their background tasks at once.
const PAUSED_TURNS: usize = 16;

/// What becomes of a turn's last text.
enum TurnOutcome {
    /// It is the reply in this thread.
    Reply(ThreadId),
    /// It is a report, in the thread of mail that came into the turn and is `unanswered`, if any.
    Report { unanswered: Option<ThreadId> },
    /// The model is reminded of its mail. The text `is_report` unless that mail came into this turn.
    Remind { is_report: bool },
    /// The operator needs no word of it.
    Nothing,
}

impl AgentView<'_> {
    /// `tasks` are the background tasks that still run.
    pub(super) fn on_turn_end(
        &mut self,
        id: &AgentId,
        whole_text: &str,
        tasks: Vec<String>,
        hook: Option<Process>,
    ) -> Result<Directive, BridgeError> {
        let mut turn = self.workspace.agent(id)?.row.update_tasks(tasks);
        let text = without_repeat(whole_text, turn.earlier_text).trim();
        turn.earlier_text = Some(Digest::of(whole_text));

        let report_id = self.request.clone().into();
        match self.outcome_of(id, &turn, text)? {
            TurnOutcome::Reply(thread) => self.reply_with(id, &turn, &thread, text)?,
            TurnOutcome::Report { unanswered } => {
                self.workspace.report_finished(id, report_id, &turn, unanswered, text)?;
            }
            TurnOutcome::Remind { is_report } => {
                if is_report {
                    self.workspace.report_finished(id, report_id, &turn, None, text)?;
                    turn.is_reported = true;
                }
                return self.remind(id, turn, hook);
            }
            TurnOutcome::Nothing => {}
        }
        self.end_turn(id, turn, hook)
    }

    fn outcome_of(
        &mut self,
        id: &AgentId,
        turn: &Turn,
        text: &str,
    ) -> Result<TurnOutcome, BridgeError> {
        let mut owed = self.workspace.mailbox.owed_by(id)?;
        let row = &self.workspace.agent(id)?.row;
        let may_continue = !turn.is_reminded && !row.is_stopped();
        if let Some(thread) = turn.mail_thread()
            && may_continue
            && !(turn.is_mixed || turn.has_answer || text.is_empty())
            && owed.iter().any(|it| it.thread == *thread && it.is_read)
        {
            return Ok(TurnOutcome::Reply(thread.clone()));
        }

        // Mail that waits for a background task is not overdue.
        let waiting = || row.paused.iter().filter(|it| !it.is_reminded);
        owed.retain(|it| waiting().all(|paused| paused.mail_thread() != Some(&it.thread)));
        let is_owed = |thread: &&ThreadId| owed.iter().any(|it| it.thread == **thread);
        let unanswered = turn.threads.iter().find(is_owed).cloned();
        let is_news = unanswered.is_some() || (turn.cause != Cause::Other && !turn.ends_on_answer);
        let is_report = is_news && !turn.is_reported;
        Ok(if may_continue && !owed.is_empty() {
            TurnOutcome::Remind { is_report: is_report && unanswered.is_none() }
        } else if is_report {
            TurnOutcome::Report { unanswered }
        } else {
            TurnOutcome::Nothing
        })
    }

    fn reply_with(
        &mut self,
        id: &AgentId,
        turn: &Turn,
        thread: &ThreadId,
        text: &str,
    ) -> Result<(), BridgeError> {
        let reader = Reader { has_lease: false, ..self.workspace.reader(Some(id)) };
        let note = Respond {
            thread: thread.to_string(),
            text: text.to_owned(),
            kind: Kind::Note,
            decision: None,
            files: Vec::new(),
        };
        // A turn that will report back has not answered yet.
        let purpose = if turn.tasks.is_empty() { Purpose::Answer } else { Purpose::Interim };
        self.workspace.mailbox.respond(self.request.clone().into(), note, reader, purpose).map(drop)
    }

    fn remind(
        &mut self,
        id: &AgentId,
        turn: Turn,
        hook: Option<Process>,
    ) -> Result<Directive, BridgeError> {
        self.workspace.withdraw_approvals(id)?;
        self.workspace.agent(id)?.row.turn = Some(turn);
        let directive = self.hand_over(Select::Unanswered, hook)?;
        if matches!(directive, Directive::Nothing) {
            self.workspace.become_idle(id)?;
        }
        Ok(directive)
    }

    /// Keeps the turn for its background tasks, and begins the next if there is new mail.
    fn end_turn(
        &mut self,
        id: &AgentId,
        turn: Turn,
        hook: Option<Process>,
    ) -> Result<Directive, BridgeError> {
        let (turn_id, earlier_text) = (turn.id.clone(), turn.earlier_text);
        if !turn.tasks.is_empty() {
            let paused = &mut self.workspace.agent(id)?.row.paused;
            paused.truncate(PAUSED_TURNS - 1);
            paused.insert(
                0,
                Turn { is_reported: false, ends_on_answer: false, earlier_text: None, ..turn },
            );
        }
        self.workspace.become_idle(id)?;
        // The ring begins the next turn. Claude Code drops the ninth continuation in a row, whose
        // mail would count as shown.
        if self.workspace.agent(id)?.ring.is_some() {
            return Ok(Directive::Nothing);
        }
        let directive = self.begin_turn_with_mail(id, Select::New, hook)?;
        if let Some(next) = &mut self.workspace.agent(id)?.row.turn {
            next.id = turn_id;
            next.earlier_text = earlier_text;
        }
        Ok(directive)
    }
}

impl AgentRow {
    /// Notes which background `tasks` still run, and returns the running turn with those it began.
    fn update_tasks(&mut self, tasks: Vec<String>) -> Turn {
        let mut turn = self.current_turn().clone();
        turn.tasks.extend(tasks.iter().filter(|task| !self.tasks.contains(task)).cloned());
        turn.tasks.retain(|task| tasks.contains(task));
        self.paused.retain(|paused| paused.tasks.iter().any(|task| tasks.contains(task)));
        self.tasks = tasks;
        turn
    }
}

/// When a hook has continued a turn, Gemini CLI puts the text from before that first.
fn without_repeat(text: &str, earlier: Option<Digest>) -> &str {
    match earlier.and_then(|it| text.split_at_checked(it.length)) {
        Some((first, rest)) if Some(Digest::of(first)) == earlier && rest.starts_with('\n') => rest,
        _ => text,
    }
}
