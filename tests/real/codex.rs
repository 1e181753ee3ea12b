//! Codex.

use mship_harness::Background;

use crate::{
    rig::{Codex, Rig},
    scenarios::{answers_mail_after_a_turn, clears_and_resumes, reads_a_file, reply_by_mcp},
};

#[test]
fn mail_reaches_the_model_at_the_end_of_a_turn() {
    let rig = Rig::new();
    // Codex reads hooks from the main checkout only.
    let agent = rig.agent_in(&Codex, "main", rig.site.folder.clone());
    agent.install(&[]);
    let home = format!("--env=MSHIP_HOME={}", rig.site.home.display());
    let mut add_server = agent.command(&["mcp", "add", "mship", &home, "--", "mship", "mcp"]);
    Background::start(&mut add_server).finish().ok();
    agent.start();
    reads_a_file(&agent);
    answers_mail_after_a_turn(&rig, &agent, reply_by_mcp);
}

#[test]
fn a_conversation_is_cleared_and_resumed() {
    let rig = Rig::new();
    clears_and_resumes(&rig.start(&Codex, "alice"));
}
