//! Stands in for the bridge: it does a session's actions at once, and remembers them.

use std::sync::Arc;

use jiff::Timestamp;
use mship_bridge::{BridgeError, Holder, Keyring, Reader, WorkspaceEvent};
use mship_protocol::{
    Device, DeviceRole, Listener, ListenerState, Malformed, Message, Receipt, ReceiptStatus, Reply,
    Request, Response, Role, Seq, State, Submission, limits::BODY_BYTES, requests::link::LinkError,
    seal::Key, to_raw_json,
};

use super::super::{Action, Completion, ReplyPage, Saved};
use crate::link::external::event_queue::EventQueue;

#[derive(Default)]
pub struct Mailbox {
    pub keyring: Arc<Keyring>,
    pub events: EventQueue,
    pub saved: Saved,
    pub stored: Vec<Submission>,
    pub replies: Vec<Reply>,
    /// The id of each request that was applied.
    pub applied: Vec<String>,
    pub is_up: bool,
    pub errors: Vec<LinkError>,
}

impl Mailbox {
    pub fn new() -> Mailbox {
        let mut mailbox = Mailbox::default();
        let listener =
            Listener { state: ListenerState::Free, pid: None, since: Timestamp::UNIX_EPOCH };
        mailbox.events.push(&WorkspaceEvent::Listener(listener));
        mailbox.events.push(&WorkspaceEvent::State(State::default()));
        mailbox
    }

    pub fn pair(&self, reader: Reader) {
        let (name, created_at) = ("phone".parse().unwrap(), Timestamp::UNIX_EPOCH);
        let device = Device {
            name,
            role: DeviceRole::Operator,
            workspace: None,
            created_at,
            added_by_hand: false,
        };
        self.keyring.insert(reader, Holder::Device(device));
    }

    pub fn reply(&mut self, text: &str) {
        let seq = Seq(self.replies.len() as u64 + 1);
        let (id, thread) = (format!("a{seq}").parse().unwrap(), "t".parse().unwrap());
        let note = Message::note(id, thread, Role::Agent, text.into(), Timestamp::UNIX_EPOCH);
        self.replies.push(Reply { message: Message { seq, ..note }, subject: String::new() });
        self.events.push(&WorkspaceEvent::Reply(None));
    }

    /// A download gets a full body, and any other request gets its own body back.
    pub fn perform(&mut self, action: Action, key: &Arc<Key>) -> Option<Completion> {
        match action {
            Action::Submit { token, submission, .. } => {
                return Some(Completion::Commit(token, Ok(self.store(*submission))));
            }
            Action::Request { token, payload, .. } => {
                let Request { id, op, body, .. } = Request::from_payload(&payload).unwrap();
                self.applied.push(id.to_string());
                let body = if op == "download" { vec![7; BODY_BYTES] } else { body };
                let response = Response { body, ..Response::new(Some(id), Ok(to_raw_json(&()))) };
                return Some(Completion::Response(token, response.to_payload().into()));
            }
            Action::ReadReplies { after } => {
                let replies = self.replies.iter().skip(after.0 as usize).take(3).cloned().collect();
                let latest = self.replies.last().cloned();
                return Some(Completion::Replies(Ok(Box::new(ReplyPage { replies, latest }))));
            }
            Action::SaveLastSent(seq) => self.saved.last_sent = seq,
            Action::SaveRedeliveryIds(ids) => self.saved.redelivery_ids = ids,
            Action::SavePreferences(_, preferences) => {
                self.pair(Reader { key: key.clone(), preferences });
            }
            Action::Up => self.is_up = true,
            Action::Warn(error) => self.errors.push(error),
        }
        None
    }

    fn store(&mut self, submission: Result<Submission, Malformed>) -> Receipt {
        let receipt = match submission {
            Ok(submission) => self.store_once(submission),
            Err(malformed) => Receipt {
                id: malformed.id.clone(),
                status: BridgeError::from(malformed).receipt_status(),
            },
        };
        self.events.push(&WorkspaceEvent::Receipt(receipt.clone()));
        receipt
    }

    fn store_once(&mut self, submission: Submission) -> Receipt {
        let id = submission.id.clone();
        if !self.stored.iter().any(|it| it.id == id) {
            self.stored.push(submission);
        }
        let seq = Seq(self.stored.len() as u64);
        self.events.push(&WorkspaceEvent::State(State { seq, ..State::default() }));
        Receipt { id, status: ReceiptStatus::Stored { thread_id: "t".parse().unwrap(), seq } }
    }

    pub fn texts(&self) -> Vec<&str> {
        self.stored.iter().map(|it| it.text.as_deref().unwrap_or_default()).collect()
    }
}
