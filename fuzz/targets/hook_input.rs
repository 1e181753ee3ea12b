//! What a harness writes to a hook, as each harness reads it.
//!
//! `mship` is a binary crate, so its modules are compiled into this one.
#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../cli/src/exit.rs"]
mod exit;
#[path = "../../cli/src/harness/mod.rs"]
mod harness;
#[path = "../../cli/src/output.rs"]
mod output;

mod identity {
    pub fn pid_in(_variable: &str) -> Option<u32> {
        None
    }
}

use harness::{Harness, Input};

/// Calls each method that only parses. Others start programs or open files.
fn read_as(harness: &dyn Harness, input: &Input) {
    let prompt = input.text("prompt");
    let _ = (harness.prompt_source(&prompt), harness.continues_turn(&prompt));
    let _ = (harness.is_source_of(input), harness.folders(input), harness.session(input));
    let _ = (harness.turn_id(input), harness.was_interrupted(input), harness.notice(input));
    let _ = (harness.turn_end(input), harness.failure(input), harness.delays_prompt(input));
    harness.context_output(input, &prompt, None);
    for (tool, arguments) in input.tools().into_iter().flatten() {
        let _ = (harness.tool_detail(&tool, &arguments), harness.stable_input(&tool, &arguments));
        let _ = harness.questions(&tool, &arguments);
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(input) = Input::read_from(data) else { return };
    // Random paths are not to be opened.
    if !input.has("transcript_path") {
        harness::ALL.iter().for_each(|harness| read_as(*harness, &input));
    }
});
