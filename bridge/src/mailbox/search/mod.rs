//! Finds the threads that have all the words of a query, in their subject or any of their messages.
//!
//! A page scans the messages that may have the query's longest word, which is likely the rarest,
//! and looks for the other words only in the threads that have it.

mod fold;
mod index;
mod query;

use std::{cell::Cell, collections::HashSet};

use itertools::Itertools;
use memchr::memmem::Finder;
use mship_protocol::{
    Message, Seq, Thread, ThreadId,
    requests::operator::{Match, ThreadPage},
};

use super::{History, page};
use crate::{
    BridgeError,
    schema::{MESSAGES, THREADS, ThreadRow},
    store::{Order, StoreError},
};
use query::{Query, WordSet};

/// The most messages that one page passes over: a few tenths of a second of work.
const PASSED_ROWS: usize = 1_000_000;

/// After this many look-ups of a subject, it is quicker to read all threads in order.
const SUBJECT_LOOK_UPS: usize = 1000;

/// The state of one page of a search.
struct Search<'a> {
    history: History<'a>,
    query: Query,
    found: HashSet<ThreadId>,
    /// The threads whose other messages were read.
    walked: HashSet<ThreadId>,
    /// How many messages those walks have read, and how many others had the longest word.
    examined_rows: &'a Cell<usize>,
    subject_look_ups: usize,
    /// The threads whose subject may have the longest word, once all have been read.
    likely_subjects: Option<HashSet<ThreadId>>,
}

impl History<'_> {
    pub(super) fn search(
        &self,
        query: &str,
        through: Option<Seq>,
        limit: Option<usize>,
    ) -> Result<ThreadPage, BridgeError> {
        let (passed_rows, examined_rows) = (&Cell::new(0), &Cell::new(0));
        let is_over_budget =
            || passed_rows.get() > PASSED_ROWS || examined_rows.get() > page::SCAN_ROWS;
        let mut search = Search {
            history: *self,
            query: Query::new(query)?,
            found: HashSet::new(),
            walked: HashSet::new(),
            examined_rows,
            subject_look_ups: 0,
            likely_subjects: None,
        };

        let (filter, opening) = (search.query.row_filter(), &Finder::new(r#""follows":0"#));
        let scan = |range| {
            let mut filter = filter.clone();
            let is_wanted = move |json: &[u8]| {
                passed_rows.update(|rows| rows + 1);
                // The message at which a page ends is parsed for its position.
                is_over_budget()
                    || opening.find(json).is_some()
                    || filter.may_have_longest_word(json)
            };
            self.store.scan_where(MESSAGES.of(self.id), range, Order::Descending, is_wanted)
        };
        let word = search.query.longest_word().to_vec();
        let ranges = self.ranges_that_may_have(word, through.unwrap_or(Seq::MAX))?;
        let rows = ranges.map(|range| scan(range?)).flatten_ok();
        let rows = rows.map(|row| {
            let message = with_file_names(row??);
            Ok((message.seq, search.try_message(message)?))
        });
        let (results, next) = page::fill_until(rows, limit, |_| is_over_budget())?;
        let (threads, matches) = results.into_iter().unzip();
        Ok(ThreadPage { threads, matches, next })
    }
}

/// The names of a message's files are searched as part of its text.
fn with_file_names(mut message: Message) -> Message {
    message.text.extend(message.files.iter().flat_map(|file| ["\n", &file.name]));
    message
}

impl Search<'_> {
    /// Returns the thread of `message` if it is a new result.
    fn try_message(&mut self, message: Message) -> Result<Option<(Thread, Match)>, StoreError> {
        let has_longest = self.query.has_longest_word(&message.text);
        // The subject is searched together with the opening message.
        let is_likely = has_longest
            || message.follows == Seq(0) && self.subject_may_match(&message.thread_id)?;
        self.examined_rows.update(|rows| rows + usize::from(has_longest));
        if !is_likely || self.found.contains(&message.thread_id) {
            return Ok(None);
        }
        let History { store, id, .. } = self.history;
        let thread = store.need(THREADS.of(id), &message.thread_id)?;
        if !has_longest && !self.query.has_longest_word(&thread.subject) {
            return Ok(None);
        }
        let Some(messages) = self.messages_with_all_words(&thread, message)? else {
            return Ok(None);
        };
        self.found.insert(thread.id.clone());
        let found = Match {
            thread_id: thread.id.clone(),
            seq: messages.first().map(|message| message.seq),
            excerpt: self.query.excerpt(messages.iter().map(|message| message.text.as_str())),
        };
        Ok(Some((thread.into(), found)))
    }

    fn subject_may_match(&mut self, thread: &ThreadId) -> Result<bool, StoreError> {
        self.subject_look_ups += 1;
        if self.subject_look_ups == SUBJECT_LOOK_UPS {
            let (History { store, id, .. }, mut filter) = (self.history, self.query.row_filter());
            let is_wanted = |json: &[u8]| filter.may_have_longest_word(json);
            let threads = store.scan_where(THREADS.of(id), .., Order::Ascending, is_wanted)?;
            self.likely_subjects = Some(threads.map_ok(|thread| thread.id).try_collect()?);
        }
        Ok(self.likely_subjects.as_ref().is_none_or(|threads| threads.contains(thread)))
    }

    /// Returns messages that have all the words that the subject lacks: one, if one has them all.
    fn messages_with_all_words(
        &mut self,
        thread: &ThreadRow,
        first: Message,
    ) -> Result<Option<Vec<Message>>, StoreError> {
        let in_subject = self.query.words_in(&thread.subject);
        let in_first = self.query.words_in(&first.text);
        let mut words: WordSet = in_subject | in_first;
        let mut messages = if in_first == 0 { Vec::new() } else { vec![first] };
        if !self.query.is_all(words) && self.walked.insert(thread.id.clone()) {
            for message in self.history.walk_back(thread.last, Seq(0)).take(page::SCAN_ROWS) {
                let message = with_file_names(message?);
                self.examined_rows.update(|rows| rows + 1);
                let in_message = self.query.words_in(&message.text);
                if self.query.is_all(in_subject | in_message) {
                    return Ok(Some(vec![message]));
                }
                if in_message & !words != 0 {
                    words |= in_message;
                    messages.push(message);
                }
            }
        }
        Ok(self.query.is_all(words).then_some(messages))
    }
}
