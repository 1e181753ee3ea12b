//! The host's side of the phone: the embedded [`app`] and [`pairing`].

pub mod app;
pub mod pairing;
