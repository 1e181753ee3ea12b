//! Takes times, sums them up and prints them.

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    /// The milliseconds that each of `count` runs of `work` reports.
    pub fn of(count: usize, mut work: impl FnMut() -> Duration) -> Samples {
        Samples((0..count).map(|_| work().as_secs_f64() * 1e3).collect())
    }

    pub fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((sorted.len() - 1) as f64 * share).round() as usize]
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }
}

pub fn time(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

/// A whole process that must succeed, from before its start to after its exit.
pub fn time_process(command: &mut Command, input: &str) -> Duration {
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    time(|| {
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        assert!(child.wait_with_output().unwrap().status.success(), "{command:?}");
    })
}

/// The sum of a field of `/proc/PID/task/*/status`.
pub fn threads_total(pid: u32, field: &str) -> f64 {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let statuses = tasks.filter_map(|task| fs::read_to_string(task.path().join("status")).ok());
    statuses.map(|status| number_in(&status, field)).sum()
}

/// A memory field of `/proc/PID/status`.
pub fn mebibytes(pid: u32, field: &str) -> f64 {
    number_in(&fs::read_to_string(format!("/proc/{pid}/status")).unwrap(), field) / 1024.0
}

fn number_in(status: &str, field: &str) -> f64 {
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

pub fn print_header(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

/// Three significant digits, or a dash where there is nothing to measure.
pub fn print_row(label: &str, figures: impl IntoIterator<Item = Option<f64>>) {
    let cell = |figure| match figure {
        None => "–".to_owned(),
        Some(figure @ (0.0 | 100.0..)) => format!("{figure:.0}"),
        Some(figure @ 10.0..) => format!("{figure:.1}"),
        Some(figure) => format!("{figure:.2}"),
    };
    let cells: Vec<_> = figures.into_iter().map(cell).collect();
    println!("| {label} | {} |", cells.join(" | "));
}

const RUNS: usize = 15;

/// Prints the median of `job` on the small case and on the large one.
pub fn compare<T>(label: &str, cases: &mut [T; 2], mut job: impl FnMut(&mut T) -> Duration) {
    print_row(label, cases.each_mut().map(|case| Some(Samples::of(RUNS, || job(case)).median())));
}
