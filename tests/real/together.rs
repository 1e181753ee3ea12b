//! Several agents at once.

use crate::rig::{Claude, Codex, Rig, shell};

#[test]
fn each_agent_has_its_own_worktree_and_model() {
    let rig = Rig::new();
    let agents = [
        ("alice", rig.start(&Claude, "alice")),
        ("bob", rig.start(&Codex, "bob")),
        ("carol", rig.start(&Codex, "carol")),
    ];
    for (name, agent) in &agents {
        agent.model.script([shell("pwd")]);
        agent.enter(&format!("Where are you, {name}?"));
    }
    for (name, agent) in &agents {
        agent.model.next().has(&format!("Where are you, {name}?"));
        agent.model.next().has(agent.folder.to_str().unwrap());
        assert_eq!(agent.model.requests().len(), 2);
    }
}
