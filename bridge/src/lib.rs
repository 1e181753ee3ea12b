//! The mailbox: its rules and its store. This crate opens no socket and knows no transport.
//!
//! One thread, the `writer`, owns the [`Core`] and makes every change. Links and request handlers
//! reach it through a [`Bridge`], which has three ways in:
//!
//! - [`Bridge::submit`] queues an operator's message. It passes `intake` and `mailbox::receive`.
//! - [`Bridge::handle`] queues a request, such as a reply through an [`AgentView`].
//! - [`Bridge::read`] reads a snapshot of a mailbox's [`History`] on another thread.
//!
//! A [`Mailbox`] has one workspace's threads, and a [`Workspace`] joins it to the `agents` and the
//! `lease`. `presence` decides when a report is pushed. `files` keeps the bytes of attachments.
//!
//! The writer commits all waiting work with one fsync. Only then does it answer the callers and
//! give its subscribers the [`Event`]s. `schema` lists all that the `store` holds.

mod agents;
mod bridge;
mod clock;
mod context;
mod core;
mod devices;
mod error;
mod event;
mod files;
mod handlers;
mod incident;
mod intake;
mod lease;
mod link_state;
mod mailbox;
mod presence;
pub mod push;
mod reorder;
mod salvage;
mod schema;
mod scrub;
mod sender;
mod served;
mod store;
mod watchdog;
mod workspace;
mod writer;

pub use crate::{
    bridge::{Bridge, Pending},
    clock::Now,
    context::{Caller, Context},
    core::Core,
    devices::{Holder, Keyring, Opened, Reader},
    error::BridgeError,
    event::{Event, WorkspaceEvent},
    files::{AgentCopy, COPIES, StoredFile, open_folder},
    mailbox::{History, Mailbox},
    salvage::{Salvaged, salvage},
    schema::RedeliveryId,
    sender::Sender,
    store::{StoreError, StoreErrorKind},
    workspace::{AgentView, Workspace},
};
