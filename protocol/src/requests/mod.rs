//! Every request: its name on the wire, its arguments, its result, and who may make it.
//!
//! `daemon/src/requests.rs` has the handler of each.

pub mod agent;
pub mod changes;
mod envelope;
pub mod files;
pub mod hooks;
pub mod host;
pub mod link;
pub mod operator;
pub mod presence;
pub mod push;
pub mod scripts;
pub mod store;
pub mod transfer;

use serde::{Serialize, de::DeserializeOwned};

use self::{
    agent::*, changes::*, files::*, hooks::*, host::*, link::*, operator::*, presence::*, push::*,
    scripts::*, store::*, transfer::*,
};
use crate::{AgentInfo, Device, FileKey, Receipt, Thread, ThreadId, WorkspaceId};
pub use envelope::{Request, Response, VERSION, split_body};

/// The arguments of one request, which name it and the type of its result.
pub trait Call: Serialize + DeserializeOwned {
    const OP: &'static str;
    type Output: Serialize + DeserializeOwned;
}

/// Who may make a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Whoever may read and write conversations, commands on the host included.
    Operator,
    /// The same, but no unsealed sender at an external broker.
    Trusted,
    /// An operator's credential or a paired device, on its own behalf.
    Device,
    /// The holder of an invitation to pair.
    Invited,
    /// Commands on the host alone.
    Local,
}

macro_rules! requests {
    ($($access:ident $op:literal $args:ident -> $output:ty;)*) => {
        $(impl Call for $args {
            const OP: &'static str = $op;
            type Output = $output;
        })*

        #[cfg(test)]
        pub(crate) fn export_calls(module: &mut crate::typescript::Module) {
            $(crate::typescript::export_call!(module, $access, $args);)*
        }

        /// A request with its arguments parsed.
        pub enum Operation {
            $($args($args),)*
        }

        impl Operation {
            /// Who may make the request `op`, or none if there is no such request.
            pub fn access(op: &str) -> Option<Access> {
                match op {
                    $($op => Some(Access::$access),)*
                    _ => None,
                }
            }

            /// The error names the argument that is wrong.
            pub fn parse(op: &str, args: &str) -> Result<Operation, String> {
                let args = &mut serde_json::Deserializer::from_str(args);
                match op {
                    $($op => serde_path_to_error::deserialize(args).map(Operation::$args),)*
                    _ => return Err(format!("no operation '{op}'")),
                }
                .map_err(|error| error.to_string())
            }
        }
    };
}

requests! {
    Operator "hello"            Hello           -> Welcome;
    Operator "sync"             Sync            -> ChangePage;
    Operator "threads"          Threads         -> ThreadPage;
    Operator "messages"         Messages        -> MessagePage;
    Operator "seen"             Seen            -> ();
    Operator "archive"          Archive         -> ();
    Operator "delete"           Delete          -> ();
    Operator "agents"           Agents          -> Vec<AgentInfo>;

    Trusted  "assign"           Assign          -> Thread;
    Trusted  "stop"             Stop            -> Stopped;
    Trusted  "presence"         Presence        -> PresenceStatus;
    Trusted  "changes"          Changes         -> ChangedFilePage;
    Trusted  "diff"             Diff            -> DiffPage;
    Trusted  "upload"           Upload          -> Uploaded;
    Trusted  "cancel_upload"    CancelUpload    -> ();
    Trusted  "download"         Download        -> crate::Attachment;

    Device   "unpair"           Unpair          -> ();
    Device   "push_key"         PushKey         -> VapidKey;
    Device   "push_subscribe"   Subscription    -> Option<Attempt>;
    Device   "push_unsubscribe" PushUnsubscribe -> ();
    Device   "push_test"        PushTest        -> Option<Attempt>;
    Device   "push_shown"       PushShown       -> ();
    Device   "viewing"          Viewing         -> ();

    Invited  "pair"             Pair            -> Paired;

    Local    "own_workspace"    OwnWorkspace    -> Option<WorkspaceId>;
    Local    "inbox"            Inbox           -> InboxPage;
    Local    "mark_shown"       MarkShown       -> ();
    Local    "note_copy"        NoteCopy        -> FileKey;
    Local    "respond"          Respond         -> Answered;
    Local    "ack"              Ack             -> Answered;
    Local    "claim"            Claim           -> Claimed;
    Local    "release"          Release         -> ();

    Local    "open_thread"      OpenThread      -> ThreadId;
    Local    "open_question"    OpenQuestion    -> Asked;
    Local    "read_question"    ReadQuestion    -> QuestionStatus;

    Local    "hook_event"       HookEvent       -> Directive;
    Local    "listen"           Listen          -> Listened;
    Local    "open_approval"    OpenApproval    -> Outcome;
    Local    "read_approval"    ReadApproval    -> Outcome;

    Local    "about"            About           -> ServeInfo;
    Local    "serve"            Serve           -> ();
    Local    "status"           Status          -> WorkspaceStatus;
    Local    "links"            Links           -> Vec<LinkStatus>;
    Local    "push_status"      PushStatus      -> Vec<RouteStatus>;
    Local    "test_route"       TestRoute       -> RouteTest;
    Local    "submit"           Submit          -> Receipt;
    Local    "add_device"       AddDevice       -> ();
    Local    "devices"          Devices         -> Vec<Device>;
    Local    "revoke_device"    RevokeDevice    -> ();
    Local    "offer_code"       OfferCode       -> PairingCode;
    Local    "invite"           Invite          -> Invitation;
    Local    "export"           Export          -> RecordPage;
    Local    "import"           Import          -> Vec<Imported>;
    Local    "purge"            Purge           -> u64;
    Local    "verify"           Verify          -> Option<Incident>;
    Local    "backup"           Backup          -> BackedUp;
    Local    "mailboxes"        Mailboxes       -> Vec<MailboxSize>;
}
