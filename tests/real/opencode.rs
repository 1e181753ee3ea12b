//! opencode.

use crate::{
    rig::{Opencode, Rig},
    scenarios::{clears_and_resumes, reads_a_file},
};

#[test]
fn a_prompt_reaches_the_model_and_its_command_runs() {
    let rig = Rig::new();
    let agent = rig.agent(&Opencode, "alice");
    agent.start();
    reads_a_file(&agent);
}

#[test]
fn a_conversation_is_cleared_and_resumed() {
    let rig = Rig::new();
    let agent = rig.agent(&Opencode, "alice");
    agent.start();
    clears_and_resumes(&agent);
}
