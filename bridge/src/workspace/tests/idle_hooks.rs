//! An agent's idle hooks start, ask and die in any order. The newest one listens, the agent has
//! the lease, and mail is rung for once.

use std::process::{Child, Command, Stdio};

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const HOOKS: usize = 5;

#[derive(Clone, Copy, Debug)]
enum Step {
    /// The hook of this age asks whether to ring, for the first time or again.
    Ask(usize),
    /// It ends, in good order or not.
    End {
        hook: usize,
        died: bool,
    },
    Send {
        is_addressed: bool,
    },
    /// The harness follows the ring, if there has been one.
    Follow,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => (0..HOOKS).prop_map(Step::Ask),
        1 => (0..HOOKS, any::<bool>()).prop_map(|(hook, died)| Step::End { hook, died }),
        1 => any::<bool>().prop_map(|is_addressed| Step::Send { is_addressed }),
        1 => Just(Step::Follow),
    ]
}

/// A real process, since the rules ask whether a hook is alive. It ends with its input.
struct Hook {
    child: Child,
    process: Process,
    waiter: RequestId,
    has_asked: bool,
}

impl Hook {
    fn start() -> Hook {
        let child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let process = Process::find(child.id()).unwrap();
        Hook { child, process, waiter: RequestId::random(), has_asked: false }
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

struct Game {
    world: World,
    /// Oldest first. None has ended.
    hooks: Vec<Option<Hook>>,
    listener: Option<usize>,
    unshown: usize,
    is_rung: bool,
}

impl Game {
    /// It has one hook more than the steps use.
    fn new() -> Game {
        let mut hooks: Vec<_> = (0..=HOOKS).map(|_| Hook::start()).collect();
        hooks.sort_by_key(|hook| (hook.process.started, hook.process.pid));
        let mut world = World::new();
        world.hook("a", HookEvent::Start);
        let hooks = hooks.into_iter().map(Some).collect();
        Game { world, hooks, listener: None, unshown: 0, is_rung: false }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Ask(hook) => self.ask(hook),
            Step::End { hook, died } => self.end(hook, died),
            Step::Send { is_addressed } => {
                self.world.send("deploy", is_addressed.then_some("a"));
                self.unshown += 1;
            }
            Step::Follow if self.is_rung => {
                assert_eq!(self.world.hook("a", rung()).len(), self.unshown);
                self.unshown = 0;
                self.is_rung = false;
            }
            Step::Follow => {}
        }
        // An older hook's end takes nothing from the newer one.
        if let Some(hook) = self.listener.and_then(|index| self.hooks[index].as_ref()) {
            let agent = self.world.core.agents.get(&agent_id("a")).unwrap();
            assert_eq!(agent.listener.as_ref(), Some(&hook.waiter));
        }
    }

    fn ask(&mut self, index: usize) {
        let older = self.listener.filter(|other| *other < index);
        let older = older.and_then(|other| Some(self.hooks[other].as_ref()?.process));
        let Some(hook) = &mut self.hooks[index] else { return };
        let call = Listen {
            waiter: hook.waiter.clone(),
            is_first: !std::mem::replace(&mut hook.has_asked, true),
            only_when_idle: false,
            is_turn_beginning: false,
        };
        let listened =
            self.world.view(Some("a"), Liveness::Running).listen(call, hook.process).unwrap();
        assert_eq!(listened.older_hook, older.map(|it| (it.pid, it.started)));
        if self.listener > Some(index) {
            assert_eq!(listened.action, ListenAction::Exit);
            return self.end(index, false);
        }
        self.listener = Some(index);
        if self.unshown > 0 && !self.is_rung {
            assert_eq!(listened.action, ListenAction::Ring);
            self.is_rung = true;
            self.end(index, false);
        } else {
            assert_eq!(listened.action, ListenAction::Wait);
            assert!(self.world.workspace().lease.has_waiter_of(&agent_id("a")));
        }
    }

    fn end(&mut self, index: usize, died: bool) {
        if let Some(hook) = self.hooks[index].take() {
            let mut workspace = self.world.workspace();
            let other = workspace.lease.listening().filter(|it| it.id != hook.waiter).cloned();
            workspace.release(&hook.waiter, died).unwrap();
            assert_eq!(workspace.lease.listening(), other.as_ref());
            self.listener.take_if(|listener| *listener == index);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn the_newest_listens_and_no_mail_is_left_unrung(steps in prop::collection::vec(step(), 1..30)) {
        let mut game = Game::new();
        for step in steps.into_iter().chain([Step::Ask(HOOKS), Step::Follow]) {
            game.take(step);
        }
        assert_eq!(game.unshown, 0);
    }
}
