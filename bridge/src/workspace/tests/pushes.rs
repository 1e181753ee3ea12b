//! When a report is pushed.

use mship_protocol::requests::presence::PresenceMode;

use super::*;

impl World {
    fn desk_task(&mut self, session: &str, last_text: &str) {
        self.hook(session, typed("a task"));
        self.hook(session, turn_end(last_text));
    }

    fn take_pushed(&mut self) -> Vec<String> {
        self.pushed.drain(..).map(|message| message.text).collect()
    }

    fn set_presence(&mut self, mode: PresenceMode) {
        self.core.presence.set_mode(mode, self.core.now);
        self.commit();
    }
}

#[test]
fn an_hour_at_the_desk_sends_no_push_and_walking_away_sends_one() {
    let mut world = World::new();
    for round in 0..30 {
        let session = ["a", "b"][round % 2];
        world.desk_task(session, &format!("{session} {round}"));
        world.pass(minutes(2));
    }
    assert_eq!(world.take_pushed(), [""; 0]);

    let before = world.workspace().mailbox.history().last_alert();
    world.pass(minutes(1));
    assert_eq!(world.take_pushed(), ["a 28", "b 29"]);
    let now = world.core.now.wall;
    let due = world.workspace().mailbox.history().next_due(before, now).unwrap().unwrap();
    assert_eq!(due.replies.len(), 2, "they make one notification");
}

#[test]
fn a_task_that_outlasts_the_desk_time_is_pushed_at_once() {
    let mut world = World::new();
    world.hook("a", typed("a long task"));
    world.pass(minutes(4));
    world.hook("a", turn_end("done"));
    assert_eq!(world.take_pushed(), ["done"]);
}

#[test]
fn a_held_push_survives_a_restart_and_a_clock_that_is_set_back() {
    let mut world = World::new();
    world.desk_task("a", "done");
    let mut world = world.restart(1);
    world.core.now.wall -= minutes(600);
    assert_eq!(world.take_pushed(), [""; 0]);
    world.pass(minutes(3));
    assert_eq!(world.take_pushed(), ["done"]);
}

#[test]
fn away_releases_what_is_held_and_here_lapses_after_an_hour() {
    let mut world = World::new();
    world.desk_task("a", "first");
    world.set_presence(PresenceMode::Away);
    world.desk_task("a", "second");
    assert_eq!(world.take_pushed(), ["first", "second"]);

    world.set_presence(PresenceMode::Here);
    world.desk_task("a", "third");
    world.pass(minutes(59));
    assert_eq!(world.take_pushed(), [""; 0]);
    world.pass(minutes(1));
    assert_eq!(world.take_pushed(), ["third"]);
    assert_eq!(world.core.presence.mode(), PresenceMode::Auto);
}

#[test]
fn what_mail_gives_rise_to_is_pushed_at_the_desk_too() {
    let mut world = World::new();
    world.desk_task("a", "held");
    let thread = world.send("deploy", Some("a"));
    world.hook("a", rung());
    world.hook("a", HookEvent::Failed { error: "rate limit".into() });
    assert_eq!(Vec::from_iter(world.pushed.iter().map(|it| &it.thread_id)), [&thread]);
}

#[test]
fn a_scheduled_prompt_is_not_typing_and_its_turn_is_no_news() {
    let mut world = World::new();
    world.hook("a", typed("check CI every minute"));
    for text in ["scheduled", "green", "green", "green"] {
        let schedules = vec!["check CI".into()];
        world.hook("a", HookEvent::TurnEnd { text: text.into(), tasks: Vec::new(), schedules });
        world.pass(minutes(1));
        world.hook("a", typed("check CI"));
    }
    assert_eq!(world.take_pushed(), ["scheduled"]);
    assert_eq!(world.reports(), [Report::Finished]);
}
