//! The scripted model of one agent, and the record of what reached it.

mod api;
mod request;
mod server;
pub mod step;

use std::{collections::VecDeque, fmt::Write, sync::Arc};

use mship_harness::PATIENCE;
use parking_lot::{Condvar, Mutex};

pub use request::Request;
pub use server::Server;
use step::{Step, say};

/// The answer to every request after the script has run out.
const UNSCRIPTED: &str = "Nothing more is scripted.";

/// A failing test prints this many bytes from the end of each request.
const REPORTED_BYTES: usize = 2000;

#[derive(Clone)]
pub struct Model {
    pub url: String,
    state: Arc<Mutex<State>>,
    arrival: Arc<Condvar>,
}

#[derive(Default)]
struct State {
    script: VecDeque<Step>,
    requests: Vec<Request>,
    /// How many of `requests` the test has taken.
    taken: usize,
    /// Each subagent's task, with its model.
    subagents: Vec<(String, Model)>,
}

impl Model {
    fn new(url: String) -> Model {
        Model { url, state: Arc::default(), arrival: Arc::default() }
    }

    /// Adds steps to the script. Do so before whatever causes their requests.
    pub fn script(&self, steps: impl IntoIterator<Item = Step>) {
        self.state.lock().script.extend(steps);
    }

    /// A script and record of its own for the subagent whose prompt has `task`. Those words must
    /// not be in anything that its parent reads.
    pub fn subagent(&self, task: &str) -> Model {
        let model = Model::new(self.url.clone());
        self.state.lock().subagents.push((task.to_owned(), model.clone()));
        model
    }

    /// Waits for the first request that the test has not yet taken.
    #[track_caller]
    pub fn next(&self) -> Request {
        let mut state = self.state.lock();
        self.arrival.wait_while_for(&mut state, |it| it.taken == it.requests.len(), PATIENCE);
        let request =
            state.requests.get(state.taken).expect("no request reached the model").clone();
        state.taken += 1;
        request
    }

    /// Skips to the next request whose new text has `words`.
    #[track_caller]
    pub fn until(&self, words: &str) -> Request {
        loop {
            let request = self.next();
            if request.new.contains(words) {
                return request;
            }
        }
    }

    /// Every request so far, taken or not.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().requests.clone()
    }

    /// The new text of every request, for a failing test to print.
    pub fn report(&self) -> String {
        let state = self.state.lock();
        let mut report = String::new();
        for (index, Request { new, .. }) in state.requests.iter().enumerate() {
            let start = new.floor_char_boundary(new.len().saturating_sub(REPORTED_BYTES));
            let cut = if start > 0 { "[…]" } else { "" };
            writeln!(report, "---- request {}\n{cut}{}", index + 1, &new[start..]).unwrap();
        }
        writeln!(report, "---- {} taken; {} steps left", state.taken, state.script.len()).unwrap();
        for (task, model) in &state.subagents {
            write!(report, "==== subagent {task:?}\n{}", model.report()).unwrap();
        }
        report
    }

    /// Records a request, and returns the step that answers it.
    fn receive(&self, request: &Request) -> Step {
        let mut state = self.state.lock();
        if let Some((_, model)) = state.subagents.iter().find(|it| request.all.contains(&it.0)) {
            return model.receive(request);
        }
        state.requests.push(request.clone());
        self.arrival.notify_all();
        state.script.pop_front().unwrap_or_else(|| say(UNSCRIPTED))
    }
}
