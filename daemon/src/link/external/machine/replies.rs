//! Publishes every reply from the store, a page at a time, so that none depends on the link having
//! been up. A reply counts as sent only once the broker has sent it back.

use std::{collections::BTreeSet, mem};

use bytes::Bytes;
use mship_protocol::{Channel, Message, Reply, Seq, to_json};

use super::{Action, ReplyPage, output::Output, send_queue::OutgoingPublish};

/// Stands in for a reply that cannot reach a reader. No part of the text or of a card is kept, so
/// nobody answers what they have not read.
const TOO_LARGE: &str = "**This message is too large for the broker.** \
    Read it in the app, or with `mship messages` on the host.";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Idle,
    Reading,
    /// The replies up to here have yet to come back.
    Publishing(Seq),
}

pub struct Replies {
    step: Step,
    last_sent: Seq,
    /// The reply that this session has left retained, or 0 for none. It is unknown at first.
    retained: Option<Seq>,
    /// The topics of those who do not read replies, once this session has cleared them.
    cleared: BTreeSet<String>,
    is_due: bool,
    /// The first page has come back, so the broker carries replies.
    pub is_proven: bool,
}

impl Replies {
    pub fn new(last_sent: Seq) -> Replies {
        Replies {
            step: Step::Idle,
            last_sent,
            retained: None,
            cleared: BTreeSet::new(),
            is_due: true,
            is_proven: false,
        }
    }

    /// The store's replies, or their readers, have changed.
    pub fn refresh(&mut self) {
        self.is_due = true;
    }

    pub fn advance(&mut self, out: &mut Output) {
        if let Step::Publishing(through) = self.step
            && !out.echoes.is_awaiting(is_reply_topic(out))
        {
            if mem::replace(&mut self.last_sent, through) != through {
                out.actions.push_back(Action::SaveLastSent(through));
            }
            self.step = Step::Idle;
            self.is_proven = true;
        }
        if self.step == Step::Idle && mem::take(&mut self.is_due) {
            self.step = Step::Reading;
            out.actions.push_back(Action::ReadReplies { after: self.last_sent });
        }
    }

    /// After the last page, sees to it that the latest reply is the retained one.
    pub fn handle_page(&mut self, ReplyPage { replies, latest }: ReplyPage, out: &mut Output) {
        self.clear_unread_topics(out);
        let through = replies.last().map(|reply| reply.message.seq);
        self.step = Step::Publishing(through.unwrap_or(self.last_sent));
        for reply in &replies {
            publish(Some(reply), out);
        }
        let wanted = latest.as_ref().map_or(Seq(0), |reply| reply.message.seq);
        if through.is_some() {
            self.retained = through;
            self.is_due = true;
        } else if self.retained.replace(wanted) != Some(wanted) {
            publish(latest.as_ref(), out);
        }
    }

    /// Gives up the page that is in flight and starts it again, since a size was found too large.
    pub fn restart(&mut self, out: &mut Output) {
        out.echoes.forget(is_reply_topic(out));
        self.step = Step::Idle;
        self.retained = None;
        self.is_due = true;
    }

    /// Clears what is retained for those who may not read replies, or do not want to.
    fn clear_unread_topics(&mut self, out: &mut Output) {
        let config = &out.link.config;
        let keys = [config.keyring.revoked(), config.keyring.readers(&config.workspace)].concat();
        let readers = keys.iter().map(Some).chain([None]);
        let mut unread: BTreeSet<_> = readers.map(|it| out.topic_for(Channel::Reply, it)).collect();
        for (topic, _) in out.destinations(Channel::Reply) {
            unread.remove(&topic);
        }
        for topic in unread.difference(&self.cleared) {
            out.send(OutgoingPublish::retained(topic.clone(), ""));
        }
        self.cleared = unread;
    }
}

fn is_reply_topic(out: &Output) -> impl Fn(&str) -> bool + use<> {
    let prefix = out.topic(Channel::Reply);
    move |topic| topic.starts_with(&prefix)
}

/// With no reply, clears the topics. So does a reply in chunks, as a topic retains only one publish.
fn publish(reply: Option<&Reply>, out: &mut Output) {
    let payload = Bytes::from(reply.map(to_json).unwrap_or_default());
    for (topic, reader) in out.destinations(Channel::Reply) {
        let encoded = reply.and_then(|reply| {
            out.encode(&topic, reader.as_ref(), &payload)
                .or_else(|| out.encode(&topic, reader.as_ref(), &stand_in(reply)))
        });
        let mut publishes = encoded.unwrap_or_default();
        match &mut publishes[..] {
            [whole] => whole.retain = true,
            _ => publishes.insert(0, OutgoingPublish::retained(topic, "")),
        }
        for publish in publishes {
            out.send_confirmed(publish);
        }
    }
}

fn stand_in(Reply { message, subject }: &Reply) -> Bytes {
    let (id, thread) = (message.id.clone(), message.thread_id.clone());
    let note = Message::note(id, thread, message.role, TOO_LARGE.into(), message.created_at);
    to_json(&Reply { message: Message { seq: message.seq, ..note }, subject: subject.clone() })
        .into()
}
