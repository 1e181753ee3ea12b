//! The host's side of the phone.
//!
//! [`app`] serves the TypeScript app in `phone/app`, which the build script embeds. [`push`] sends
//! notifications while the app is closed, by Web Push or ntfy.

pub mod app;
pub mod push;
