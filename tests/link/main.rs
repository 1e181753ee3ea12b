//! The link to external brokers: the real binary against a real Mosquitto, NATS, rumqttd and Caddy.

mod agents;
mod chunks;
mod docker;
mod forwarding;
mod requests;
mod rig;
mod scenarios;
mod sealing;
mod trouble;
mod withdrawal;

use mship_harness::operator;
