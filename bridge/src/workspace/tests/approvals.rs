//! When a prompt gets a card, and when that is pushed.

use mship_protocol::{
    Decision,
    requests::{
        hooks::{ApprovalCard, GiveUp, OpenApproval, Outcome, ReadApproval, ToolCall},
        presence::PresenceMode,
    },
};

use super::*;

impl World {
    fn prompt(&mut self, session: &str, delays_prompt: bool) -> Outcome {
        self.prompt_in(session, delays_prompt, false)
    }

    fn prompt_in(&mut self, session: &str, delays_prompt: bool, in_subagent: bool) -> Outcome {
        let options = vec!["Allow".into(), "Deny".into()];
        let decision = Decision { options, recommended: None, allow_free_text: true, multi: false };
        let cards = vec![ApprovalCard { text: "Run make".into(), decision, permission: None }];
        let call = OpenApproval {
            cards,
            call: ToolCall(1),
            in_subagent,
            delays_prompt,
            has_notice: false,
        };
        let mut view = self.view(Some(session), Liveness::Running);
        let outcome = view.open_approval(call, live_process(0), true).unwrap();
        self.commit();
        outcome
    }

    fn alerts(&mut self) -> u64 {
        self.workspace().mailbox.history().last_alert().0
    }
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

#[test]
fn at_the_desk_a_card_is_pushed_after_20_seconds_if_it_is_still_open() {
    let mut world = World::new();
    world.hook("a", typed("a task"));
    let Outcome::Waiting { approval, .. } = world.prompt("a", false) else { panic!("no card") };
    world.pass(seconds(19));
    let answered = ReadApproval { approval, give_up: Some(GiveUp::Cancelled) };
    world.view(Some("a"), Liveness::Unknown).read_approval(&answered).unwrap();
    assert_eq!(world.state("a"), AgentState::Working);

    world.prompt("a", false);
    world.pass(seconds(19));
    assert_eq!(world.alerts(), 0);
    world.pass(seconds(1));
    assert_eq!(world.alerts(), 1);
}

#[test]
fn a_card_of_a_turn_that_mail_began_is_pushed_at_once() {
    let mut world = World::new();
    world.hook("a", typed("a task"));
    world.hook("a", turn_end("done"));
    world.send("deploy", Some("a"));
    world.hook("a", rung());
    world.prompt("a", false);
    assert_eq!(world.alerts(), 1);
}

#[test]
fn a_hook_that_delays_the_prompt_waits_only_from_20_seconds_after_typing() {
    let mut world = World::new();
    world.hook("a", typed("a task"));
    world.pass(seconds(19));
    assert!(matches!(world.prompt("a", true), Outcome::Undecided));
    assert_eq!((world.reports(), world.state("a")), (vec![Report::Blocked], AgentState::Blocked));
    world.hook("a", tool_end());

    world.pass(seconds(1));
    assert!(matches!(world.prompt("a", true), Outcome::Waiting { is_away: false, .. }));
    world.core.presence.set_mode(PresenceMode::Away, world.core.now);
    assert!(matches!(world.prompt("a", true), Outcome::Waiting { is_away: true, .. }));
    assert!(world.pushed.is_empty(), "the first prompt was answered before its report was due");
}

#[test]
fn a_subagents_prompt_without_a_card_is_reported_though_its_agent_works_on() {
    let mut world = World::new();
    world.hook("a", typed("a task"));
    world.prompt_in("a", true, true);
    world.hook("a", tool_end());
    world
        .hook("a", HookEvent::Blocked { text: "It needs a permission".into(), in_subagent: false });
    world.hook("a", turn_end("a subagent is at it"));
    world.pass(minutes(3));
    let pushed = Vec::from_iter(world.pushed.iter().filter_map(|it| it.report));
    assert_eq!(pushed, [Report::Blocked, Report::Finished]);
    assert_eq!(world.state("a"), AgentState::Blocked);

    let now = world.core.now.wall;
    world.hook("a", HookEvent::BusySince(now));
    assert_eq!(world.state("a"), AgentState::Idle);
}
