//! Several agents at once, each in a worktree of its own.

use mship_harness::text;
use serde_json::json;

use crate::{
    rig::{Agent, Claude, Gemini, Rig, computed, say, shell},
    scenarios::reply_by_shell,
};

const NAMES: [&str; 3] = ["alice", "bob", "carol"];

#[test]
fn a_card_is_answered_to_the_agent_that_asked() {
    let rig = Rig::new();
    let alice = rig.start(&Claude, "alice");
    alice.model.script([say("Rebasing.")]);
    let thread = rig.site.send("Rebase everything");
    alice.model.next().has("> Rebase everything");
    rig.expect_message(&thread, "Rebasing.");

    let bob = rig.start(&Claude, "bob");
    let ask = format!("mship ask {thread} 'Drop my 2 commits?' --option Drop --option Keep");
    bob.model.script([shell(ask), say("Asked."), say("Dropped.")]);
    bob.enter("Ask about your commits");
    bob.model.next();
    bob.model.next().has("2 options");
    rig.expect_state("bob", "idle");
    let card = text(&rig.messages(&thread)[2], "id");
    rig.phone().send(json!({"answer": {"card": card, "options": [0]}}));
    bob.model.next().has("| Drop my 2 commits?").has("> Drop");
    rig.expect_message(&thread, "agent: Dropped.");

    // The thread is still the first agent's, which was not handed the answer.
    rig.send_in(&thread, "And you?");
    assert!(!alice.model.next().has("> And you?").all.contains("> Drop"));
}

#[test]
fn three_agents_answer_their_own_threads_through_clear_resume_crash_and_restart() {
    let mut rig = Rig::new();
    let agents =
        [rig.start(&Claude, "alice"), rig.start(&Claude, "bob"), rig.start(&Gemini, "carol")];
    let [alice, bob, carol] = &agents;
    let ids = NAMES.map(|name| text(&rig.expect_state(name, "idle"), "id"));
    let mut threads = None;
    let mut round = |rig: &Rig, topic: &str, meanwhile: &dyn Fn()| {
        exchange(rig, &agents, &mut threads, topic, meanwhile);
    };
    round(&rig, "apples", &|| {});

    alice.clear("on apples");
    carol.clear("on apples");
    round(&rig, "pears", &|| {});
    let has_read = |agent: &Agent, words| agent.model.requests().pop().unwrap().all.contains(words);
    assert!(!has_read(alice, "> For alice: apples?") && has_read(bob, "> For bob: apples?"));
    // A cleared conversation's successor answers to the old id too.
    let successor = rig.expect_state("alice", "idle")["id"].clone();
    assert_ne!(successor, ids[0]);
    assert_eq!(rig.site.json(&["stop", &ids[0]])["agent"], successor);

    alice.quit();
    bob.kill();
    carol.kill();
    for name in NAMES {
        rig.expect_state(name, "ended");
    }
    round(&rig, "plums", &|| agents.iter().for_each(|agent| agent.resume("on pears")));
    assert_eq!(rig.expect_state("bob", "idle")["id"], ids[1]);
    assert!(agents.iter().all(|agent| has_read(agent, ": pears?")));

    rig.restart_serve();
    round(&rig, "figs", &|| {});
    assert_eq!(rig.agents().len(), NAMES.len());
}

/// Writes to each agent about `topic`, runs `meanwhile`, and checks that each agent, and no other,
/// reads that and answers it. The first round opens the `threads`.
fn exchange(
    rig: &Rig,
    agents: &[Agent; 3],
    threads: &mut Option<[String; 3]>,
    topic: &str,
    meanwhile: &dyn Fn(),
) {
    let question = |name: &str| format!("For {name}: {topic}?");
    let answer = |name: &str| format!("From {name} on {topic}");
    for (name, agent) in NAMES.iter().zip(agents) {
        let text = answer(name);
        let reply = computed(move |it| reply_by_shell(&it.word_after("Thread "), &text));
        agent.model.script([reply, say(format!("Replied on {topic}."))]);
    }
    match threads {
        Some(threads) => {
            NAMES.iter().zip(threads).for_each(|(it, id)| rig.send_in(id, &question(it)))
        }
        None => *threads = Some(NAMES.map(|name| rig.send_to(name, &question(name)))),
    }
    meanwhile();
    // Nothing wakes Gemini CLI, so it gets its mail with its next prompt.
    agents[2].enter(&format!("Check for mail on {topic}"));

    for ((name, agent), thread) in NAMES.iter().zip(agents).zip(threads.iter().flatten()) {
        agent.model.next().has(&question(name));
        let last = agent.model.next();
        last.has("replied to");
        assert!(NAMES.iter().all(|it| it == name || !last.all.contains(&format!("For {it}"))));
        agent.terminal.expect(&format!("Replied on {topic}."));
        let id = &rig.expect_state(name, "idle")["id"];
        let reply = rig.messages(thread).pop().unwrap();
        assert_eq!((text(&reply, "text"), &reply["agent"]), (answer(name), id));
        rig.expect_message(thread, &format!("answered: {}", question(name)));
    }
}
