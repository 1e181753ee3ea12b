//! Gemini CLI.

use crate::{
    rig::{Gemini, Rig},
    scenarios::{answers_mail_after_a_turn, clears_and_resumes, reply_by_shell},
};

#[test]
fn mail_reaches_the_model_at_the_end_of_a_turn() {
    let rig = Rig::new();
    let agent = rig.start(&Gemini, "alice");
    answers_mail_after_a_turn(&rig, &agent, reply_by_shell);
}

#[test]
fn a_conversation_is_cleared_and_resumed() {
    let rig = Rig::new();
    clears_and_resumes(&rig.start(&Gemini, "alice"));
}
