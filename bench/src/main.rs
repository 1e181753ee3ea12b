//! Measures mship through the interfaces that users call. `docs/performance.md` has the method.

mod agent;
mod commands;
mod curl;
mod files;
mod history;
mod hooks;
mod load;
mod peers;
mod scale;
mod servers;
mod timing;

use std::{env, path::PathBuf};

fn main() {
    let mut args = env::args().skip(1);
    let binary = PathBuf::from(
        args.next().expect("usage: mship-bench MSHIP [peers] [hooks] [commands] [scale] [files]"),
    );
    let parts: Vec<_> = args.collect();
    let is_wanted = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    if is_wanted("peers") {
        peers::run(&binary);
    }
    if is_wanted("hooks") {
        hooks::run(&binary);
    }
    if is_wanted("commands") {
        commands::run(&binary);
    }
    if is_wanted("scale") {
        scale::run(&binary);
    }
    if is_wanted("files") {
        files::run(&binary);
    }
}
