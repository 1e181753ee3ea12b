//! The operations that a request can name, by who may ask.

pub mod agent;
pub mod hooks;
pub mod host;
pub mod link;
pub mod operator;
pub mod transfer;
