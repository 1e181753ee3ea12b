//! Finds and kills the processes that a test began, through `/proc`.

use std::{fs, path::Path};

use rustix::process::{Pid, Signal, kill_process};

use super::eventually;

pub fn children(parent: Pid) -> Vec<Pid> {
    matching("status", b'\n', &format!("PPid:\t{parent}"))
}

pub fn is_node(process: Pid) -> bool {
    fs::read_link(format!("/proc/{process}/exe")).is_ok_and(|program| program.ends_with("node"))
}

pub fn kill(processes: &[Pid]) {
    for &process in processes {
        // It may have ended by itself.
        kill_process(process, Signal::KILL).ok();
    }
}

/// Kills every process that has this scratch folder as its `$HOME`.
pub fn kill_all_with_home(home: &Path) {
    let all_ended = eventually(|| {
        let left = matching("environ", 0, &format!("HOME={}", home.display()));
        kill(&left);
        left.is_empty()
    });
    assert!(all_ended || std::thread::panicking(), "some processes did not end");
}

/// The processes that have `entry` among the entries of `/proc/PID/{file}`.
fn matching(file: &str, separator: u8, entry: &str) -> Vec<Pid> {
    let names = fs::read_dir("/proc").unwrap().flatten().map(|folder| folder.file_name());
    let processes = names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?));
    let has_entry = |process: &Pid| {
        let content = fs::read(format!("/proc/{process}/{file}")).unwrap_or_default();
        content.split(|&byte| byte == separator).any(|found| found == entry.as_bytes())
    };
    processes.filter(has_entry).collect()
}
