//! The mailbox: its rules, its store, and the links that connect it to brokers.
//!
//! A message goes one way through this crate. A [`link`] hands it to the [`Bridge`], which queues
//! it for the writer. The writer applies the [`Mailbox`] rules, commits to the [`store`], and then
//! gives the links the [`Event`]s that wake the agent and acknowledge the sender.

mod agents;
mod bridge;
mod calls;
mod clock;
mod core;
mod desk;
mod devices;
mod event;
mod intake;
mod lease;
pub mod link;
mod mailbox;
mod refusal;
mod reorder;
mod sender;
pub mod store;
mod writer;

pub use crate::{
    bridge::{Bridge, Pending},
    calls::{Access, Context},
    clock::Now,
    core::Core,
    desk::Desk,
    event::{Event, News},
    lease::Agent,
    mailbox::{Mailbox, Notice},
    refusal::Refusal,
    sender::Sender,
};
