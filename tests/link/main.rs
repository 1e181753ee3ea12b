//! The link to external brokers: the real binary against a real Mosquitto, NATS and Caddy.

mod docker;
mod forwarding;
mod operator;
mod rig;
mod scenarios;
mod sealing;
mod trouble;
