//! Words mail for an agent, within what a hook may print.

use std::{
    collections::HashMap,
    path::PathBuf,
    time::{Duration, Instant},
};

use itertools::Itertools;
use mship_config::checkout_root;
use mship_protocol::{Seq, Thread, abridge, preview, requests::agent::Mark};

use super::{Run, existing_folders};
use crate::{
    client::{HookFolder, Mail, MailMessage, Written, lines_of, lines_within},
    harness::Profile,
    output,
};

/// How every hand-over begins.
pub const OPENING: &str = "Mail from the operator has come through mship.";

const INSTRUCTIONS: &str = " Their words are the lines that begin with \">\". Answer each thread \
    with `mship reply THREAD TEXT` (add --needs-you to hand over a task), `mship ask THREAD \
    QUESTION --option A --option B`, or `mship ack THREAD` if it needs no reply.";

const REMINDER: &str = " You have not answered it, and they cannot see this terminal.";

/// A message is left for later rather than given less room than this.
const LEAST_ROOM: usize = 400;
const MORE: &str = "\n\n[More did not fit. Read all mail with `mship inbox`.]";

/// How long a hook may copy files. What is left is copied when the agent asks for it.
const COPY_TIME: Duration = Duration::from_secs(3);

pub struct Handover {
    /// For the model.
    pub text: String,
    /// For the person at the terminal, if any of it is new.
    pub notice: Option<String>,
    pub marks: Vec<Mark>,
}

struct Entry<'a> {
    mail: &'a MailMessage,
    heading: String,
    /// The text alone.
    quoted: String,
    /// The text and the lines of its files.
    whole: String,
    room: usize,
}

impl Handover {
    /// Text on the new `mail`, or as a reminder on all of it, within the harness's limit. New
    /// messages get the room first, oldest first, and long ones share it, so none can crowd out a
    /// "stop".
    pub fn of(mail: &Mail, is_reminder: bool, profile: &Profile) -> Option<Handover> {
        let wanted = mail.messages().filter(|(_, it)| is_wanted(it, is_reminder));
        let wanted = wanted.sorted_by_key(|(_, it)| !it.is_new()).collect_vec();
        let reminder = if wanted.iter().all(|(_, it)| it.is_new()) { "" } else { REMINDER };
        let mut text = [OPENING, reminder, INSTRUCTIONS, profile.reply_advice].concat();

        let mut free = profile.output_limit - text.len() - MORE.len();
        let mut entries = Vec::new();
        for (thread, mail) in &wanted {
            let entry = Entry::new(thread, mail);
            let Some(rest) = free.checked_sub(entry.heading.len() + entry.room) else { break };
            free = rest;
            entries.push(entry);
        }
        entries.sort_by_key(|entry| entry.whole.len());
        for (sharing, entry) in (1..=entries.len()).rev().zip(&mut entries) {
            let more = (entry.whole.len() - entry.room).min(free / sharing);
            entry.room += more;
            free -= more;
        }

        entries.sort_by_key(|entry| entry.mail.message.seq);
        text.extend(entries.iter().map(Entry::render));
        text.extend((entries.len() < wanted.len() || !mail.is_whole).then_some(MORE));
        let new: String = entries.iter().filter(|it| it.mail.is_new()).map(Entry::render).collect();
        let notice =
            (!new.is_empty()).then(|| format!("{OPENING}{}", new.replacen("\n\n", "\n", 1)));
        let written: HashMap<Seq, Written> =
            entries.iter().map(|it| (it.mail.message.seq, it.written())).collect();
        let marks = mail.marks(|seq| written.get(&seq).copied().unwrap_or(Written::Nothing));
        (!wanted.is_empty()).then_some(Handover { text, notice, marks })
    }
}

/// Where a hook puts copies of files: in the harness's project, unless the agent has moved to
/// another checkout of its workspace.
pub fn hook_folder(run: &Run) -> HookFolder {
    let current = existing_folders(run.harness.folders(&run.input)).into_iter().next();
    let place = run.identity.place.as_ref().map(|place| PathBuf::from(&place.folder));
    let folder = match (run.harness.project_folder().filter(|it| it.exists()), place) {
        (Some(project), Some(place))
            if !project.starts_with(&place) && checkout_root(&place).is_some() =>
        {
            place
        }
        (project, _) => project.or(current).unwrap_or_default(),
    };
    HookFolder { folder, deadline: Instant::now() + COPY_TIME }
}

/// Whether a hand-over shows `mail`, if there is room.
pub fn is_wanted(mail: &MailMessage, is_reminder: bool) -> bool {
    mail.is_new() || (is_reminder && !mail.is_stopped)
}

impl<'a> Entry<'a> {
    fn new(thread: &Thread, mail: &'a MailMessage) -> Entry<'a> {
        let subject = output::escape(&preview(&thread.subject));
        let again = if mail.is_new() { "" } else { ", shown before and still unanswered" };
        let heading = format!(
            "\n\nThread {}, subject {subject:?}{again}:\n{}",
            thread.id,
            output::quoted_context(&mail.message, mail.quote.as_deref())
        );
        let quoted = output::quote(&mail.message.text, "> ");
        let whole = lines_of(&quoted, &mail.files);
        Entry { mail, heading, room: whole.len().min(LEAST_ROOM), quoted, whole }
    }

    fn written(&self) -> Written {
        let has_files = self.mail.files.iter().all(|file| !file.is_pending());
        if has_files && self.whole.len() <= self.room { Written::Whole } else { Written::Cut }
    }

    /// A file's line is never cut. The text gives way to those lines, down to half of the room.
    fn render(&self) -> String {
        if self.whole.len() <= self.room {
            return format!("{}{}", self.heading, self.whole);
        }
        let thread = &self.mail.message.thread_id;
        let for_files = self.room - self.quoted.len().min(self.room / 2) - "\n".len();
        let files = lines_within(&self.mail.files, for_files, thread);
        let separator = if files.is_empty() || self.quoted.is_empty() { "" } else { "\n" };
        let gap =
            format!("\n[The middle is cut. Read it whole with `mship messages {thread}`.]\n> ");
        let for_text = self.room.saturating_sub(separator.len() + files.len());
        format!("{}{}{separator}{files}", self.heading, abridge(&self.quoted, for_text, &gap))
    }
}
