//! The mail that waits for a reader, from the indexes of unanswered threads.

use itertools::Itertools;
use mship_protocol::{
    AgentId, Attachment, Delivery, Message, Role, Seq, ThreadId, abridge,
    requests::agent::{Inbox, InboxPage, Scope, Select, Unanswered},
};

use super::{Mailbox, page};
use crate::{
    schema::{LEASE_MAIL, MESSAGES, OWN_MAIL, OwnIndex, THREADS, ThreadRow, UNSHOWN},
    store::{Order, StoreError},
};

/// How much of an earlier message is quoted.
const QUOTE_BYTES: usize = 600;

/// The most threads that are counted, or looked at for one decision.
const CONSIDERED_THREADS: usize = 1000;

/// Who reads or answers mail.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    /// None is the anonymous caller.
    pub agent: Option<&'a AgentId>,
    pub lease_term: u32,
    /// No other agent holds the lease.
    pub has_lease: bool,
}

impl Reader<'_> {
    /// Whether the reader may mark `delivery` as shown, and answer it.
    pub(super) fn receives(self, delivery: &Delivery) -> bool {
        delivery
            .recipient
            .as_ref()
            .map_or(self.has_lease, |recipient| Some(recipient) == self.agent)
    }
}

/// A thread in which an agent has been shown mail that it has not answered.
pub struct Owed {
    pub thread: ThreadId,
    /// A reply would answer all that it was shown.
    pub is_read: bool,
}

/// A thread, under the newest of the mail that one recipient has in it.
type Entry = Result<(Seq, ThreadRow), StoreError>;

impl Mailbox<'_> {
    /// One page of the selected threads whose newest mail is past `after`.
    pub(crate) fn inbox(&self, reader: Reader, call: &Inbox) -> Result<InboxPage, StoreError> {
        let Inbox { scope, select, after } = call;
        let sees_all = *scope == Scope::Visible && reader.agent.is_none();
        let sees_lease =
            *scope == Scope::Visible || (*scope == Scope::Deliverable && reader.has_lease);
        let index = if matches!(select, Select::New) { UNSHOWN } else { OWN_MAIL };
        let mut others = if sees_all { self.store.all(OWN_MAIL.of(self.id))? } else { Vec::new() };
        others.retain(|(seq, _)| seq > after);
        others.sort_unstable();

        let own = self.own_entries(index, reader.agent, *after, Order::Ascending)?;
        let lease = self.lease_entries(sees_lease, *after, Order::Ascending)?;
        let entries = own.chain(others.into_iter().map(|entry| self.entry(entry)));
        let entries = entries.merge_by(lease, |a, b| {
            a.as_ref().ok().map(|it| it.0) <= b.as_ref().ok().map(|it| it.0)
        });
        let rows = entries.map(|entry| {
            let (position, thread) = entry?;
            let is_seen = |it: &&Delivery| {
                it.recipient.as_ref().map_or(sees_lease, |to| sees_all || Some(to) == reader.agent)
            };
            let deliveries = thread.deliveries.iter().filter(is_seen);
            let deliveries = deliveries
                .map(|it| Delivery { shown: it.shown_to(reader.agent), ..it.clone() })
                .collect_vec();
            let is_selected = deliveries
                .iter()
                .map(|it| self.is_selected(it, select))
                .fold_ok(false, |a, b| a || b)?;
            Ok((
                position,
                is_selected.then(|| self.unanswered(thread, deliveries, reader)).transpose()?,
            ))
        });
        let (threads, next) = page::fill_forward(rows, None)?;
        Ok(InboxPage { threads, next, cursor: self.history().cursor() })
    }

    /// Only mail that the reader was shown is compared with its cursor, so a wrong cursor or clock
    /// can repeat a message but never hide one.
    fn is_selected(&self, delivery: &Delivery, select: &Select) -> Result<bool, StoreError> {
        let Delivery { last, shown, stopped, .. } = delivery;
        Ok(match select {
            Select::Unanswered => true,
            Select::New => shown.handed < *last,
            Select::NewOrSince(_) if shown.printed < *last || stopped >= last => stopped < last,
            Select::NewOrSince(since) => !since
                .covers(&self.store.need(MESSAGES.of(self.id), last)?, &self.history().cursor()),
        })
    }

    fn unanswered(
        &self,
        thread: ThreadRow,
        deliveries: Vec<Delivery>,
        reader: Reader,
    ) -> Result<Unanswered, StoreError> {
        let after = deliveries.iter().map(|it| it.answered).min().unwrap_or_default();
        let through = deliveries.iter().map(|it| it.last).max().unwrap_or_default();
        let is_owned = thread.owner.is_some();
        let page = self.history().page_of(thread, through, after, None)?;

        let mut quotes = Vec::new();
        let mut quote = |message: &Message| -> Result<(), StoreError> {
            let Some(delivery) = deliveries.iter().find(|it| it.contains(message)) else {
                return Ok(());
            };
            let quoted = match &message.answer {
                Some(answer) => self.history().used(&answer.card)?.map_or(Seq(0), |card| card.seq),
                None => message.follows,
            };
            // The reader knows its own words, and what it is shown beside this message.
            let is_needed = |it: &Message| match it.role {
                Role::Agent => {
                    message.answer.is_some()
                        || it.agent.as_ref() != reader.agent
                        || (it.agent.is_none() && it.report.is_none())
                }
                Role::Human => !is_owned && !delivery.contains(it),
            };
            let quoted = (quoted != Seq(0))
                .then(|| self.store.get(MESSAGES.of(self.id), &quoted))
                .transpose()?;
            quotes
                .extend(quoted.flatten().filter(is_needed).map(|it| (message.seq, quote_of(&it))));
            Ok(())
        };
        page.messages.iter().try_for_each(&mut quote)?;
        let older = self.history().walk_back(page.next.unwrap_or_default(), after);
        older.take(CONSIDERED_THREADS).try_for_each(|message| quote(&message?))?;
        Ok(Unanswered { page, deliveries, quotes })
    }

    pub(crate) fn count_unanswered(&self, reader: Reader) -> Result<usize, StoreError> {
        let own = self.own_entries(OWN_MAIL, reader.agent, Seq(0), Order::Ascending)?;
        let all = own.chain(self.lease_entries(reader.has_lease, Seq(0), Order::Ascending)?);
        Ok(all
            .take(CONSIDERED_THREADS)
            .map_ok(|(_, thread)| thread.id)
            .try_collect::<_, Vec<_>, _>()?
            .into_iter()
            .unique()
            .count())
    }

    pub(crate) fn newest_unanswered(
        &self,
        reader: Reader,
    ) -> Result<Option<(Seq, ThreadId)>, StoreError> {
        self.newest(OWN_MAIL, reader, |_| true)
    }

    /// The newest mail that a hook has yet to hand to the reader.
    pub(crate) fn newest_unshown(
        &self,
        reader: Reader,
    ) -> Result<Option<(Seq, ThreadId)>, StoreError> {
        self.newest(UNSHOWN, reader, |it| it.shown_to(reader.agent).handed < it.last)
    }

    fn newest(
        &self,
        index: OwnIndex,
        reader: Reader,
        is_wanted: impl Fn(&Delivery) -> bool,
    ) -> Result<Option<(Seq, ThreadId)>, StoreError> {
        let own = self.own_entries(index, reader.agent, Seq(0), Order::Descending)?.next();
        let has_wanted = |(_, thread): &(_, ThreadRow)| {
            thread.deliveries.iter().any(|it| it.recipient.is_none() && is_wanted(it))
        };
        let lease = self
            .lease_entries(reader.has_lease, Seq(0), Order::Descending)?
            .filter_ok(has_wanted)
            .next();
        let newest =
            own.transpose()?.into_iter().chain(lease.transpose()?).max_by_key(|(seq, _)| *seq);
        Ok(newest.map(|(seq, thread)| (seq, thread.id)))
    }

    /// Newest first.
    pub(crate) fn owed_by(&self, agent: &AgentId) -> Result<Vec<Owed>, StoreError> {
        let owed = |(_, thread): (_, ThreadRow)| {
            let own = thread.deliveries.iter().filter(|it| it.recipient.as_ref() == Some(agent));
            let shown = own.map(|it| (it.answered.max(it.stopped), it.shown_to(Some(agent))));
            let shown = shown.filter(|(done, it)| it.handed.max(it.printed) > *done).collect_vec();
            let is_read = shown.iter().all(|(_, it)| it.read >= it.handed.max(it.printed));
            (!shown.is_empty()).then_some(Owed { thread: thread.id, is_read })
        };
        self.own_entries(OWN_MAIL, Some(agent), Seq(0), Order::Descending)?
            .take(CONSIDERED_THREADS)
            .filter_map_ok(owed)
            .collect()
    }

    /// The threads in which `agent` has unanswered mail, oldest first.
    pub(super) fn threads_of(&self, agent: &AgentId) -> Result<Vec<ThreadRow>, StoreError> {
        self.own_entries(OWN_MAIL, Some(agent), Seq(0), Order::Ascending)?
            .map_ok(|(_, thread)| thread)
            .collect()
    }

    fn own_entries(
        &self,
        index: OwnIndex,
        agent: Option<&AgentId>,
        after: Seq,
        order: Order,
    ) -> Result<impl Iterator<Item = Entry>, StoreError> {
        let scan = |agent: &AgentId| {
            self.store.scan(
                index.of(self.id),
                (agent.clone(), after.next())..=(agent.clone(), Seq::MAX),
                order,
            )
        };
        Ok(agent.map(scan).transpose()?.into_iter().flatten().map(|entry| self.entry(entry?)))
    }

    fn lease_entries(
        &self,
        is_wanted: bool,
        after: Seq,
        order: Order,
    ) -> Result<impl Iterator<Item = Entry>, StoreError> {
        let ids = is_wanted
            .then(|| self.store.scan(LEASE_MAIL.of(self.id), after.next().., order))
            .transpose()?;
        Ok(ids.into_iter().flatten().map(|id| {
            let thread = self.store.need(THREADS.of(self.id), &id?)?;
            let for_lease = thread.deliveries.iter().filter(|it| it.recipient.is_none());
            Ok((for_lease.map(|it| it.last).max().unwrap_or(thread.last_mail), thread))
        }))
    }

    fn entry(&self, (seq, id): (Seq, ThreadId)) -> Entry {
        Ok((seq, self.store.need(THREADS.of(self.id), &id)?))
    }
}

/// The agent knows its own tool call, so a permission card's first line is enough.
fn quote_of(message: &Message) -> String {
    if message.text.trim().is_empty() {
        return Attachment::summary(&message.files);
    }
    let headline = message.text.lines().next().filter(|_| message.permission.is_some());
    abridge(headline.unwrap_or(&message.text), QUOTE_BYTES, " […] ")
}
