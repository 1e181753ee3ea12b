//! What happens when an agent does not show a sign of life.

use mship_protocol::requests::agent::Stop;

use super::*;

#[test]
fn a_ring_that_nothing_follows_is_reported_once_and_the_lease_moves_on() {
    let mut world = World::new();
    let (first, second) = (RequestId::random(), RequestId::random());
    assert_eq!(world.listen("a", &first), ListenAction::Wait);
    assert_eq!(world.listen("b", &second), ListenAction::Wait);
    world.send("deploy", None);
    assert_eq!(world.listen("a", &first), ListenAction::Ring);
    world.workspace().release(&first, false).unwrap();
    assert_eq!(world.listen("b", &second), ListenAction::Wait);

    world.pass(minutes(1));
    assert_eq!(world.reports(), [Report::Blocked]);
    assert_eq!(world.listen("b", &second), ListenAction::Ring);
    assert_eq!(world.hook("b", rung())[0].text, "deploy");
    world.hook("b", turn_end("deployed"));
    world.pass(minutes(120));
    assert_eq!(world.pushed.len(), 1);
}

#[test]
fn a_turn_that_was_interrupted_with_no_hook_does_not_stay_working() {
    let mut world = World::new();
    world.hook("a", typed("a task"));
    world.pass(minutes(9));
    assert_eq!(world.state("a"), AgentState::Working);
    world.pass(minutes(1));
    assert_eq!(world.state("a"), AgentState::Idle);
    assert_eq!(world.reports(), []);
}

#[test]
fn a_long_tool_call_is_no_silence() {
    let mut world = World::new();
    world.hook("a", typed("build it"));
    world.hook("a", tool_start(1, false));
    for in_subagent in [false, true] {
        world.hook("a", tool_start(2, in_subagent));
        world.hook("a", tool_result(2, in_subagent));
    }
    world.pass(minutes(59));
    assert_eq!(world.state("a"), AgentState::Working);
    world.hook("a", tool_result(1, false));
    world.pass(minutes(10));
    assert_eq!(world.state("a"), AgentState::Idle);
}

#[test]
fn an_agent_whose_end_nothing_would_report_ends_after_ten_quiet_minutes() {
    let mut world = World::new();
    world.send("deploy", None);
    world.hook("a", HookEvent::Drain { is_continuation: false });
    world.core.agents.get_mut(&agent_id("a")).unwrap().row.shares_process = true;
    world.pass(minutes(9));
    assert!(world.hook("b", tool_end()).is_empty());
    world.pass(minutes(1));
    assert_eq!(world.state("a"), AgentState::Ended);
    assert_eq!(world.hook("b", tool_end())[0].text, "deploy");
}

#[test]
fn a_tool_call_writes_nothing() {
    let mut world = World::new();
    world.hook("a", typed("build it"));
    let syncs = world.disk.syncs();
    for _ in 0..100 {
        world.hook("a", tool_start(1, false));
        world.pass(Duration::from_secs(5));
        world.hook("a", tool_end());
    }
    assert_eq!(world.disk.syncs(), syncs);
}

#[test]
fn a_failure_found_without_a_hook_counts_once_and_only_for_its_turn() {
    let mut world = World::new();
    let failed = |turn: &str| HookEvent::FoundFailed { turn: turn.into(), error: "Quota".into() };
    let source = PromptSource::Typed("Build".into());
    world.hook("a", HookEvent::Prompt { source, turn: Some("second".into()) });
    world.hook("a", failed("first"));
    assert_eq!(world.state("a"), AgentState::Working);

    world.hook("a", failed("second"));
    world.hook("a", failed("second"));
    assert_eq!(world.state("a"), AgentState::Idle);
    assert_eq!(world.reports(), [Report::Failed]);
}

#[test]
fn a_hook_that_rings_only_when_idle_waits_for_the_end_of_the_turn() {
    let mut world = World::new();
    let waiter = RequestId::random();
    let listen = |world: &mut World| {
        let call = Listen {
            waiter: waiter.clone(),
            is_first: true,
            only_when_idle: true,
            is_turn_beginning: false,
        };
        world.view(Some("a"), Liveness::Running).listen(call, live_process(0)).unwrap().action
    };
    world.hook("a", typed("Build"));
    world.send("Deploy it", Some("a"));
    assert_eq!(listen(&mut world), ListenAction::Wait);
    world.commit();

    world.view(Some("a"), Liveness::Running).on_event(HookEvent::Idle, None).unwrap();
    let is_wake = |event: &Event| matches!(event, Event::Workspace(_, WorkspaceEvent::Wake));
    assert!(world.core.commit().unwrap().iter().any(is_wake));
    assert_eq!(listen(&mut world), ListenAction::Ring);
}

#[test]
fn the_turn_that_mail_begins_after_a_stop_is_not_interrupted() {
    let mut world = World::new();
    world.hook("a", typed("Build"));
    world.workspace().stop(&Stop { agent: "a".into() }).unwrap();
    world.hook("a", HookEvent::Idle);
    world.send("Deploy it", Some("a"));
    assert!(matches!(world.begin_hook("a", rung(), 1), Directive::HandOver(_)));
    assert_eq!(world.listen("a", &RequestId::random()), ListenAction::Wait);
}

#[test]
fn a_process_that_resumes_a_conversation_is_one_agent() {
    let mut world = World::new();
    world.hook("a", HookEvent::Start);
    world.hook("a", HookEvent::End { is_cleared: false });
    let process = live_process(0);
    let id = AgentId::of_process(process.pid, process.started);
    let bare = Found { id, process: Some(process), conversation: None, is_one_shot: false };
    world.workspace().enter(bare, None, Liveness::Running).unwrap();

    world.hook("a", typed("Go on"));
    assert_eq!(world.core.agents.select(&world.id, |_| true), [agent_id("a")]);
}

#[test]
fn an_idle_hook_that_is_ahead_of_its_prompts_hook_leaves_the_mail_to_that() {
    let mut world = World::new();
    world.send("deploy", None);
    let waiter = RequestId::random();
    let call = Listen { waiter, is_first: true, only_when_idle: true, is_turn_beginning: true };
    let listened = world.view(Some("a"), Liveness::Running).listen(call, live_process(0));
    assert_eq!(listened.unwrap().action, ListenAction::Wait);
    assert_eq!(world.hook("a", typed("good morning"))[0].text, "deploy");
}

#[test]
fn a_turn_that_goes_quiet_with_mail_unanswered_is_reported_once() {
    let mut world = World::new();
    world.send("deploy", None);
    world.hook("a", rung());
    world.pass(minutes(10));
    assert_eq!(world.state("a"), AgentState::Idle);
    assert_eq!(world.pushed.len(), 1);
    world.pass(minutes(120));
    assert_eq!(world.reports(), [Report::Blocked]);
}

#[test]
fn mail_that_a_stop_holds_back_is_reported_once_and_comes_with_later_mail() {
    let (mut world, waiter) = (World::new(), RequestId::random());
    world.listen("a", &waiter);
    world.hook("a", typed("Build"));
    world.send("drop the db", None);
    world.workspace().stop(&Stop { agent: "a".into() }).unwrap();
    world.hook("a", HookEvent::Idle);
    for _ in 0..2 {
        assert_eq!(world.listen("a", &waiter), ListenAction::Wait);
        world.pass(minutes(20));
    }
    assert_eq!(world.reports(), [Report::Blocked]);

    world.send("or rather not", None);
    assert_eq!(world.listen("a", &waiter), ListenAction::Ring);
    assert_eq!(world.hook("a", rung()).len(), 2);
}
