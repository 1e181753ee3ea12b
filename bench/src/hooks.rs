//! The hooks that run around every tool call, beside a process that does next to nothing.

use std::{path::Path, time::Duration};

use mship_harness::{Background, Site};
use serde_json::{Value, json};

use crate::{
    agent::Agent,
    history::text,
    servers::{client, mosquitto},
    timing::{Samples, print_header, print_row, time_process},
};

const AGENTS: usize = 50;
const ROUNDS: usize = 5;
const RUNS: usize = 100;

/// Prints the medians of two jobs that take turns, and their ratio.
fn compare(label: &str, runs: usize, mut jobs: [&mut dyn FnMut() -> Duration; 2]) {
    let mut samples = [Samples::default(), Samples::default()];
    for _ in 0..ROUNDS {
        for (job, samples) in jobs.iter_mut().zip(&mut samples) {
            samples.0.extend(Samples::of(runs, job).0);
        }
    }
    let [ours, floor] = samples.map(|it| it.median());
    print_row(label, [ours, floor, ours / floor].map(Some));
}

pub fn run(binary: &Path) {
    let (site, broker) = (Site::of(binary).init(), mosquitto());
    Background::start(site.program("git").arg("init")).finish().ok();
    let _serve = site.serve();
    let agents: Vec<_> = (0..AGENTS).map(|_| Agent::at_work(&site)).collect();
    let port = broker.address().port().to_string();
    let mut publish =
        client("mosquitto_pub", &["-h", "127.0.0.1", "-p", &port, "-q", "1", "-t", "t", "-m", "x"]);
    let mut publish = || time_process(&mut publish, "");
    let call = |result: &str| json!({"tool_name": "Bash", "tool_input": {"command": "npm test"}, "tool_response": result});
    let time_hook =
        |name, input: &Value| fastrand::choice(&agents).unwrap().time_hook(name, input.clone());

    print_header(&["With 50 agents at work", "mship, ms", "`mosquitto_pub`, ms", "Ratio"]);
    for (label, name, input) in [
        ("Before a tool call (`_tool`)", "_tool", call("")),
        ("After it (`_settle`)", "_settle", call("ok")),
        ("Before the next request (`_steer`)", "_steer", json!({"tool_calls": [call("ok")]})),
    ] {
        compare(label, RUNS, [&mut || time_hook(name, &input), &mut publish]);
    }

    // Source code, roughly: every line has a quote and ends with a brace.
    let mut random = fastrand::Rng::with_seed(5);
    let result: String =
        (0..100_000).map(|_| format!("{{ \"{}\" }}\n", text(&mut random, 43))).collect();
    let mut count = client("wc", &["-c"]);
    print_header(&["With a 5 MB tool result", "mship, ms", "`wc -c`, ms", "Ratio"]);
    for (name, input) in
        [("_settle", call(&result)), ("_steer", json!({"tool_calls": [call(&result)]}))]
    {
        let bytes = input.to_string();
        let mut read = || time_process(&mut count, &bytes);
        compare(&format!("`{name}`"), RUNS / 10, [&mut || time_hook(name, &input), &mut read]);
    }
}
