//! The host's side of the phone: the embedded [`app`], [`pairing`] and [`push`].

pub mod app;
pub mod pairing;
pub mod push;
