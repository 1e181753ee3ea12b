//! Measures how soon a prompt reaches real Claude Code's model, from `mship send` and from Enter in
//! its terminal. `bench/run agent` runs it.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod rig;

use std::{
    fs::File,
    io::Write,
    thread,
    time::{Duration, Instant},
};

use itertools::Itertools;
use rig::{Agent, Claude, Rig, say};

const ROUNDS: usize = 20;
const WARM_UP_ROUNDS: usize = 2;

/// Claude Code is at rest by then, as it is after typing.
const PAUSE: Duration = Duration::from_millis(800);

const CASES: [&str; 3] = ["`mship send`", "Enter, with mship's hooks", "Enter, with no hooks"];

fn main() {
    let rig = Rig::new();
    let (hooked, bare) = (rig.start(&Claude, "hooked"), rig.agent(&Claude, "bare"));
    bare.start();
    let keyboards = [&hooked, &bare].map(|agent| agent.terminal.keyboard());

    let round = |number: usize| {
        let times = [
            turn(&hooked, &format!("Mail {number}"), |text| send(&rig, text)),
            turn(&hooked, &format!("Line {number}"), |text| enter(&hooked, &keyboards[0], text)),
            turn(&bare, &format!("Line {number}"), |text| enter(&bare, &keyboards[1], text)),
        ];
        times.map(|time| time.as_secs_f64() * 1000.0)
    };
    let rounds = (0..WARM_UP_ROUNDS + ROUNDS).map(round).collect_vec().split_off(WARM_UP_ROUNDS);
    let sorted =
        |case: usize| rounds.iter().map(|it| it[case]).sorted_by(f64::total_cmp).collect_vec();

    println!("\nTime until Claude Code's request reaches the model, in {ROUNDS} rounds.\n");
    println!("| From | Median | Quartiles | `mship send` against it |\n| --- | --- | --- | --- |");
    for (case, name) in CASES.iter().enumerate() {
        let [lower, median, upper] = [1, 2, 3].map(|quarter| sorted(case)[ROUNDS * quarter / 4]);
        let ratio = sorted(0)[ROUNDS / 2] / median;
        println!("| {name} | {median:.0} ms | {lower:.0} to {upper:.0} ms | {ratio:.2} × |");
    }
}

/// Runs a whole turn, and returns the time to its request from the instant that `begin` returns.
fn turn(agent: &Agent, text: &str, begin: impl FnOnce(&str) -> Instant) -> Duration {
    let answer = format!("Read: {}.", text.to_lowercase());
    agent.model.script([say(&answer)]);
    let began = begin(text);
    let arrived = agent.model.next().has(text).arrived;
    agent.terminal.expect(&answer);
    arrived - began
}

fn send(rig: &Rig, text: &str) -> Instant {
    rig.expect_agent("hooked", |it| it["state"] == "idle" && it["holds_lease"] == true);
    thread::sleep(PAUSE);
    let began = Instant::now();
    rig.site.send(text);
    began
}

fn enter(agent: &Agent, mut keyboard: &File, text: &str) -> Instant {
    agent.terminal.type_line(text);
    let began = Instant::now();
    keyboard.write_all(b"\r").unwrap();
    began
}
