//! A progress bar on standard error, for jobs that turn out long. A pipe never gets one.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A job that ends sooner shows nothing.
const QUIET: Duration = Duration::from_millis(500);

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(label: &'static str) -> Progress {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left");
        let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
        Progress(bar.with_style(style.expect("the template is valid")).with_message(label))
    }

    pub fn show(&self, done: u64, total: u64) {
        if self.0.elapsed() > QUIET {
            self.0.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
        }
    }

    /// Clears the bar while `print` writes to the terminal.
    pub fn suspend(&self, print: impl FnOnce()) {
        self.0.suspend(print);
    }
}
