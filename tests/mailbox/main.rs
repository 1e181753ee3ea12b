//! The mailbox through the real binary: the agent's loop, the lease, cards, bad input and faults.

mod cards;
mod commands;
mod drain;
mod durability;
mod input;
mod lease;
mod mosquitto;
mod scripts;
mod search;
mod waking;
mod workspaces;

use mship_harness::{Background, Peer, Serve, Site, text};
use serde_json::Value;

/// A site that is being served, and an operator connected to it.
fn served() -> (Site, Serve, Peer) {
    let site = Site::new();
    let serve = site.serve();
    let operator = serve.connect(&site.device("phone", "operator"));
    (site, serve, operator)
}

const WAIT: &[&str] = &["inbox", "wait", "--timeout", "600"];
/// A wait that returns at once, with mail or without.
const LOOK: &[&str] = &["inbox", "wait", "--timeout", "0"];

/// `wait` with the cursor of an earlier result.
fn since<'a>(wait: &[&'a str], earlier: &'a Value) -> Vec<&'a str> {
    [wait, &["--since", earlier["cursor"].as_str().unwrap()]].concat()
}

/// Gives a waiter back once it holds the lease.
fn listening(operator: &mut Peer, waiter: Background) -> Background {
    operator.expect_listener("listening", Some(waiter.pid()));
    waiter
}

/// The values at `key` in a list of objects.
fn each(list: &Value, key: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| text(item, key)).collect()
}

/// The `pending` text of each thread in a wait's result.
fn pending(woken: &Value) -> Vec<String> {
    each(&woken["threads"], "pending")
}
