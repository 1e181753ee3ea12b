//! A turn ends: its last text becomes the reply or a report, or the model is reminded of its mail.

use std::hash::{DefaultHasher, Hash, Hasher};

use mship_os::Process;
use mship_protocol::{
    AgentId, Kind,
    requests::{
        agent::{Respond, Select},
        hooks::Directive,
    },
};

use super::AgentView;
use crate::{
    BridgeError,
    mailbox::Purpose,
    schema::{Cause, Turn},
};

/// How many turns can wait for their background tasks at once.
const PAUSED_TURNS: usize = 16;

impl AgentView<'_> {
    pub(super) fn on_turn_end(
        &mut self,
        id: &AgentId,
        whole_text: String,
        tasks: Vec<String>,
        hook: Option<Process>,
    ) -> Result<Directive, BridgeError> {
        let row = &mut self.workspace.agent(id)?.row;
        let mut turn = row.current_turn().clone();
        let text = without_repeat(&whole_text, turn.earlier_text).trim().to_owned();
        let is_stopped = row.is_stopped;
        turn.tasks.extend(tasks.iter().filter(|task| !row.tasks.contains(task)).cloned());
        turn.tasks.retain(|task| tasks.contains(task));
        row.paused.retain(|paused| paused.tasks.iter().any(|task| tasks.contains(task)));
        row.tasks = tasks;

        let mut owed = self.workspace.mailbox.owed_by(id)?;
        let is_alone = !(turn.is_mixed
            || turn.has_answer
            || turn.is_reminded
            || is_stopped
            || text.is_empty());
        let replies_to = turn
            .mail_thread()
            .filter(|thread| is_alone && owed.iter().any(|it| it.thread == **thread && it.is_read))
            .cloned();
        if let Some(thread) = &replies_to {
            // A turn that will report back has not answered yet.
            let mut reader = self.workspace.reader(Some(id));
            reader.has_lease = false;
            let note = Respond {
                thread: thread.to_string(),
                text: text.clone(),
                kind: Kind::Note,
                decision: None,
                files: Vec::new(),
            };
            self.workspace.mailbox.respond(
                self.request.clone().into(),
                note,
                reader,
                if turn.tasks.is_empty() { Purpose::Answer } else { Purpose::Interim },
            )?;
        }
        let row = &mut self.workspace.agent(id)?.row;
        // Mail that waits for a background task is not overdue.
        owed.retain(|it| {
            !row.paused
                .iter()
                .any(|paused| !paused.is_reminded && paused.mail_thread() == Some(&it.thread))
        });
        let left_in_turn =
            turn.threads.iter().find(|thread| owed.iter().any(|it| it.thread == **thread)).cloned();
        let reminds = replies_to.is_none() && !turn.is_reminded && !owed.is_empty();

        // The text of a turn whose own mail is unanswered waits for what the reminder brings.
        let is_reported =
            replies_to.is_some() || turn.is_reported || (reminds && left_in_turn.is_some());
        let is_news =
            left_in_turn.is_some() || (turn.cause != Cause::Other && !turn.ends_on_answer);
        if !is_reported && is_news {
            self.workspace.report_finished(
                id,
                self.request.clone().into(),
                &turn,
                left_in_turn,
                &text,
            )?;
            turn.is_reported = true;
        }

        let earlier_text = Some(digest(&whole_text));
        if reminds {
            self.workspace.withdraw_approvals(id)?;
            self.workspace.agent(id)?.row.turn = Some(Turn { earlier_text, ..turn });
            let directive = self.hand_over(Select::Unanswered, hook)?;
            if matches!(directive, Directive::Nothing) {
                self.workspace.become_idle(id)?;
            }
            return Ok(directive);
        }
        let row = &mut self.workspace.agent(id)?.row;
        let turn_id = turn.id.clone();
        if !turn.tasks.is_empty() {
            row.paused.truncate(PAUSED_TURNS - 1);
            row.paused.insert(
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

fn digest(text: &str) -> (usize, u64) {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    (text.len(), hasher.finish())
}

/// When a hook has continued a turn, Gemini CLI puts the text from before that first.
fn without_repeat(text: &str, earlier: Option<(usize, u64)>) -> &str {
    let parts = earlier.and_then(|(length, _)| text.split_at_checked(length));
    match parts {
        Some((first, rest)) if Some(digest(first)) == earlier && rest.starts_with('\n') => rest,
        _ => text,
    }
}
