//! Formats mail for an agent, within the harness's limit on a hook's output.

use itertools::Itertools;
use mship_protocol::{Message, Seq, Thread, ThreadId, preview};

use super::Run;
use crate::{client::Mail, output};

const INTRODUCTION: &str = "Mail from the operator is waiting in mship. Their words are the lines \
    that begin with \">\". Answer each thread with `mship reply THREAD TEXT` (add --needs-you to \
    hand over a task), `mship ask THREAD QUESTION --option A --option B`, or `mship ack THREAD` \
    if it needs no reply.";

/// A message is left for later rather than given less room than this.
const MIN_ROOM: usize = 400;
/// Room kept for each of our notes on what was cut or left out.
const NOTE_ROOM: usize = 140;

pub struct Handover {
    pub text: String,
    /// The messages that `text` shows for the first time.
    pub marks: Vec<(ThreadId, Seq)>,
}

struct Entry<'a> {
    thread: &'a Thread,
    message: &'a Message,
    heading: String,
    quoted: String,
    room: usize,
}

impl Handover {
    /// Formats `mail`, or only its new messages. New messages get room first, oldest first, and
    /// long ones share what is left, so that a long one cannot displace a short "stop".
    pub fn of(mail: &Mail, only_new: bool, run: &Run) -> Option<Handover> {
        let all = mail.threads.iter().flat_map(|it| {
            it.messages.iter().map(|message| (message.seq <= it.shown_to_you, &it.thread, message))
        });
        let wanted = all.filter(|(was_shown, ..)| !(only_new && *was_shown));
        let wanted = wanted.sorted_by_key(|(was_shown, _, it)| (*was_shown, it.seq)).collect_vec();

        let mut text = INTRODUCTION.to_owned();
        text.extend(
            run.is_outside_workspace
                .then(|| format!(" Add `--workspace={}` to each.", run.workspace.id)),
        );
        text += run.harness.profile().reply_advice;
        let mut free = run.harness.profile().output_limit - text.len() - NOTE_ROOM;
        let (mut entries, mut marks) = (Vec::new(), Vec::new());
        for &(was_shown, thread, message) in &wanted {
            let entry = Entry::new(thread, message, was_shown);
            let Some(rest) = free.checked_sub(entry.heading.len() + entry.room) else { break };
            free = rest;
            entries.push(entry);
            marks.extend((!was_shown).then(|| (thread.id.clone(), message.seq)));
        }

        entries.sort_by_key(|entry| entry.quoted.len());
        for (sharing, entry) in (1..=entries.len()).rev().zip(&mut entries) {
            let more = (entry.quoted.len() - entry.room).min(free / sharing);
            entry.room += more;
            free -= more;
        }

        entries.sort_by_key(|entry| entry.message.seq);
        text.extend(entries.iter().map(Entry::render));
        if entries.len() < wanted.len() || !mail.is_whole {
            text += "\n\n[More did not fit. Read all mail with `mship inbox`.]";
        }
        (!wanted.is_empty()).then_some(Handover { text, marks })
    }
}

impl<'a> Entry<'a> {
    fn new(thread: &'a Thread, message: &'a Message, was_shown: bool) -> Entry<'a> {
        let subject = output::escape(&preview(&thread.subject));
        let again = if was_shown { ", shown before and still unanswered" } else { "" };
        let heading = format!("\n\nThread {}, subject {subject:?}{again}:\n", thread.id);
        let quoted = output::quote(&message.text, "> ");
        Entry { thread, message, heading, room: quoted.len().min(MIN_ROOM), quoted }
    }

    fn render(&self) -> String {
        let Entry { heading, quoted, .. } = self;
        if quoted.len() <= self.room {
            return format!("{heading}{quoted}");
        }
        let beginning = &quoted[..quoted.floor_char_boundary(self.room - NOTE_ROOM)];
        let thread = &self.thread.id;
        format!("{heading}{beginning}\n[Cut short. Read the rest with `mship messages {thread}`.]")
    }
}
