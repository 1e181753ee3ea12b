//! Gets a workspace's messages out of a damaged store, and names those that are lost.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use mship_protocol::{
    Message, MessageId, Seq, ThreadId, WorkspaceId, headline, requests::transfer::Record,
};

use crate::{
    mailbox::record_of,
    schema::{HEAD, IDS, MESSAGES, Origin, THREADS, ThreadRow},
    store::Remains,
};

pub struct Salvaged {
    /// Oldest first.
    pub records: Vec<Record>,
    pub losses: Vec<String>,
}

/// `file` is the bytes of the store.
pub fn salvage(file: &[u8], workspace: &WorkspaceId) -> Salvaged {
    let (mut remains, mut losses) = (Remains::of(file), Vec::new());
    if remains.get(HEAD.of(workspace), &()).is_empty()
        && let Ok(unchecked) = Remains::unchecked(file)
    {
        remains = unchecked;
        losses.push("any proof that the texts are unchanged, since 0.1.0 kept no checksums".into());
    }
    let origins = |id: &MessageId, seq: Seq| {
        let uses = remains.get(IDS.of(workspace), id).into_iter();
        uses.filter(move |used| used.seq == seq).map(|used| used.origin)
    };
    let is_deleted = |id: &MessageId, seq| origins(id, seq).contains(&Origin::Erased);

    // Of the versions of a thread, the map keeps the last.
    let threads = remains.all(THREADS.of(workspace), |thread| thread.id.clone());
    let threads = threads.into_iter().sorted_by_key(|it| it.seq).map(|it| (it.id.clone(), it));
    let mut threads: BTreeMap<ThreadId, ThreadRow> = threads.collect();
    threads.retain(|id, thread| !is_deleted(&id.clone().into(), thread.first));
    let mut messages: Vec<Message> = remains.all(MESSAGES.of(workspace), |message| message.seq);
    messages.retain(|message| !is_deleted(&message.id, message.seq));
    messages.sort_by_key(|message| message.seq);
    let messages = messages.into_iter().unique_by(|message| message.id.clone()).collect_vec();

    for message in &messages {
        threads.entry(message.thread_id.clone()).or_insert_with_key(|id| {
            losses
                .push(format!("the subject of thread {id}, and how far it was read and answered"));
            ThreadRow::new(id.clone(), headline(&message.text, &message.files), message.created_at)
        });
    }
    let found: BTreeSet<_> = messages.iter().map(|message| message.seq).chain([Seq(0)]).collect();
    let referred = messages.iter().map(|it| (&it.thread_id, it.follows));
    let referred = referred.chain(threads.values().map(|it| (&it.id, it.last)));
    for (id, seq) in referred.filter(|(_, seq)| !found.contains(seq)).sorted().dedup() {
        let subject = &threads[id].subject;
        losses.push(format!(
            "message {seq} in thread {id} ({subject:?}), and perhaps those just before it"
        ));
    }
    match remains.get(HEAD.of(workspace), &()).iter().max_by_key(|head| head.seq) {
        Some(head) => {
            let missing = head.counts.threads.saturating_sub(threads.len() as u64);
            losses.extend((missing > 0).then(|| format!("{missing} whole threads")));
        }
        None => losses.push("the count of threads, so whole ones may be missing".into()),
    }

    let record = |message: Message| {
        let thread = threads[&message.thread_id].clone();
        let origin = origins(&message.id, message.seq).next();
        let opening = (message.seq == thread.first).then(|| thread.opening.clone());
        record_of(origin.or(opening).unwrap_or(Origin::Imported), message, thread)
    };
    Salvaged { records: messages.into_iter().map(record).collect(), losses }
}
