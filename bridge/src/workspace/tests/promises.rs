//! Random histories of operators, agents, crashes and clock steps, checked against the promises:
//!
//! 1. An acknowledged message is stored once, and waits until an agent that was shown it answers.
//! 2. Mail reaches the agent that it was meant for and no other, and a dead agent blocks nothing.
//! 3. Mail that waits for an agent that has ended is reported.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use mship_protocol::{
    Kind,
    requests::agent::{Ack, Assign, Claim, ClaimMode, Claimed, Inbox, Respond, Scope, Select},
};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const AGENTS: usize = 3;
const THREADS: u8 = 4;

#[derive(Clone, Debug)]
enum Step {
    /// Sends the message of this number, which may have been sent before.
    Send(u8),
    /// A hook runs. Unless it `finishes`, it dies before it has handed anything over.
    Hook {
        agent: usize,
        event: Hooked,
        finishes: bool,
    },
    /// Two hooks of one agent run side by side.
    Race(usize),
    Listen(usize),
    /// `inbox wait`, by an agent or with none by an anonymous caller.
    Wait {
        agent: Option<usize>,
        takeover: bool,
    },
    Answer {
        agent: Option<usize>,
        thread: u8,
        replies: bool,
    },
    Assign {
        thread: u8,
        agent: Option<usize>,
    },
    Clear(usize),
    End(usize),
    TimePasses(u64),
    ClockSteps(i32),
    PowerFails(u64),
    /// The power fails so many operations into the commit of a message.
    TornSend {
        number: u8,
        operations: usize,
        luck: u64,
    },
}

#[derive(Clone, Copy, Debug)]
enum Hooked {
    Typed,
    Rung,
    ToolEnd,
    TurnEnd,
    Failed,
}

fn step() -> impl Strategy<Value = Step> {
    use Hooked::*;
    let (agent, thread) = (|| 0..AGENTS, || 0..THREADS);
    let (caller, mostly) = (|| prop::option::weighted(0.8, agent()), || prop::bool::weighted(0.85));
    let event = prop::sample::select(&[Typed, Rung, Rung, ToolEnd, TurnEnd, TurnEnd, Failed][..]);
    prop_oneof![
        8 => (0..32u8).prop_map(Step::Send),
        10 => (agent(), event, mostly())
            .prop_map(|(agent, event, finishes)| Step::Hook { agent, event, finishes }),
        2 => agent().prop_map(Step::Race),
        3 => agent().prop_map(Step::Listen),
        3 => (caller(), mostly()).prop_map(|(agent, polite)| Step::Wait { agent, takeover: !polite }),
        5 => (caller(), thread(), any::<bool>())
            .prop_map(|(agent, thread, replies)| Step::Answer { agent, thread, replies }),
        1 => (thread(), caller()).prop_map(|(thread, agent)| Step::Assign { thread, agent }),
        1 => agent().prop_map(Step::Clear),
        2 => agent().prop_map(Step::End),
        1 => (1..30u64).prop_map(Step::TimePasses),
        1 => any::<i32>().prop_map(Step::ClockSteps),
        1 => any::<u64>().prop_map(Step::PowerFails),
        2 => (0..32u8, 0..10usize, any::<u64>())
            .prop_map(|(number, operations, luck)| Step::TornSend { number, operations, luck }),
    ]
}

/// What the promises say must be so. A reader is an agent's number, or none if it is anonymous.
#[derive(Default)]
struct Model {
    acknowledged: BTreeMap<u8, (ThreadId, Seq)>,
    /// Each unanswered message's thread, and the readers that were shown it.
    unanswered: BTreeMap<Seq, (ThreadId, BTreeSet<Option<usize>>)>,
    /// The threads that were addressed or assigned to an agent.
    addressed: BTreeMap<ThreadId, usize>,
    /// The threads that an agent has got through the lease, until anything may have given them back.
    taken: BTreeMap<ThreadId, usize>,
    /// What a hook has handed to each agent's present conversation.
    handed: [BTreeSet<Seq>; AGENTS],
    has_ended: [bool; AGENTS],
}

struct Game {
    world: World,
    model: Model,
    /// How often each agent was cleared.
    clears: [u32; AGENTS],
}

fn thread_id(number: u8) -> ThreadId {
    format!("m{}x", number % THREADS).parse().unwrap()
}

/// The first two threads are addressed.
fn addressee(number: u8) -> Option<usize> {
    (number < 2).then_some(number.into())
}

fn submission(number: u8) -> Submission {
    Submission {
        id: Some(format!("m{number}x").parse().unwrap()),
        thread_id: (number >= THREADS).then(|| thread_id(number)),
        text: Some(number.to_string()),
        // The agent's very first id, which it answers to after any `/clear`.
        to: addressee(number).map(|agent| agent_id(&format!("s{agent}-0")).to_string()),
        ..Submission::default()
    }
}

impl Game {
    fn new() -> Game {
        let mut game = Game { world: World::new(), model: Model::default(), clears: [0; AGENTS] };
        for agent in 0..AGENTS {
            game.world.hook(&game.session(agent), HookEvent::Start);
        }
        game
    }

    fn session(&self, agent: usize) -> String {
        format!("s{agent}-{}", self.clears[agent])
    }

    /// The session of an agent that is about to make a request, which resumes it if it has ended.
    fn running(&mut self, agent: usize) -> String {
        self.model.has_ended[agent] = false;
        self.session(agent)
    }

    fn take(mut self, step: Step) -> Game {
        let mut may_answer = None;
        match step {
            Step::Send(number) => self.send(number),
            Step::TornSend { number, operations, luck } => {
                self.world.disk.allow(Some(operations));
                let stored = self.world.workspace().receive(submission(number), &Sender::Broker);
                let is_acknowledged = stored.is_ok() && self.world.core.commit().is_ok();
                self.world = self.world.restart(luck);
                let is_there = self.world.messages().iter().any(|it| it.text == number.to_string());
                assert!(is_there || !is_acknowledged, "an acknowledged message was lost");
                // Its sender tries again, and so learns where it is.
                if is_there {
                    self.send(number);
                }
            }
            Step::Hook { agent, event, finishes } => {
                self.hook(agent, event, finishes);
                // A turn's last text can be the reply.
                may_answer = matches!(event, Hooked::TurnEnd).then_some(Some(agent));
            }
            Step::Race(agent) => self.race(agent),
            Step::Listen(agent) => {
                let (session, waiter) = (self.running(agent), RequestId::random());
                self.world.listen(&session, &waiter);
                self.world.workspace().release(&waiter, false).unwrap();
            }
            Step::Wait { agent, takeover } => self.wait(agent, takeover),
            Step::Answer { agent, thread, replies } => {
                self.answer(agent, &thread_id(thread), replies);
                may_answer = Some(agent);
            }
            Step::Assign { thread, agent } => self.assign(thread_id(thread), agent),
            Step::Clear(agent) => self.clear(agent),
            Step::End(agent) => self.end(agent),
            Step::TimePasses(time) => {
                self.world.pass(minutes(time));
                self.model.taken.clear();
            }
            Step::ClockSteps(to) => {
                self.world.core.now.wall = Timestamp::from_second(to.into()).unwrap()
            }
            Step::PowerFails(luck) => self.world = self.world.restart(luck),
        }
        self.world.commit();
        self.check(may_answer);
        self
    }

    fn send(&mut self, number: u8) {
        let stored = self.world.workspace().receive(submission(number), &Sender::Broker);
        let is_open = number < THREADS || self.model.acknowledged.contains_key(&(number % THREADS));
        assert_eq!(stored.is_ok(), is_open);
        let Ok((thread, seq)) = stored else { return };
        if let Some(before) = self.model.acknowledged.insert(number, (thread.clone(), seq)) {
            return assert_eq!(before, (thread, seq));
        }
        self.model.addressed.extend(addressee(number).map(|agent| (thread.clone(), agent)));
        self.model.unanswered.insert(seq, (thread, BTreeSet::new()));
    }

    fn hook(&mut self, agent: usize, event: Hooked, finishes: bool) {
        let event = match event {
            Hooked::Typed => typed("a task"),
            Hooked::Rung => rung(),
            Hooked::ToolEnd => tool_end(),
            Hooked::TurnEnd => turn_end("the last text"),
            Hooked::Failed => HookEvent::Failed { error: "rate limit".into() },
        };
        let session = self.running(agent);
        let directive = self.world.begin_hook(&session, event, 0);
        if finishes {
            self.finish_hook(agent, directive);
        }
    }

    fn finish_hook(&mut self, agent: usize, directive: Directive) {
        let (page, by) = match directive {
            Directive::HandOver(page) => (page, ShownBy::Hook),
            Directive::Remind(page) => (page, ShownBy::Reminder),
            _ => return,
        };
        for thread in &page.threads {
            let is_new = |it: &&Message| {
                let mut deliveries = thread.deliveries.iter();
                deliveries.any(|delivery| delivery.contains(it) && it.seq > delivery.shown.handed)
            };
            for message in thread.page.messages.iter().filter(is_new) {
                let is_first = self.model.handed[agent].insert(message.seq);
                let is_own = self.model.addressed.contains_key(&message.thread_id);
                assert!(is_first || !is_own, "handed over twice: {message:?}");
            }
        }
        self.show(Some(agent), &page, by);
    }

    fn race(&mut self, agent: usize) {
        let session = self.running(agent);
        let first = self.world.begin_hook(&session, tool_end(), 0);
        let second = self.world.begin_hook(&session, tool_end(), 1);
        let has_mail = |directive: &Directive| !matches!(directive, Directive::Nothing);
        assert!(!(has_mail(&first) && has_mail(&second)), "two hooks got the same mail");
        self.finish_hook(agent, first);
        self.finish_hook(agent, second);
    }

    fn wait(&mut self, agent: Option<usize>, takeover: bool) {
        let (session, waiter) = (agent.map(|agent| self.running(agent)), RequestId::random());
        let claim = Claim {
            waiter: waiter.clone(),
            mode: if takeover { ClaimMode::Takeover } else { ClaimMode::Polite },
            inbox: Inbox { scope: Scope::Deliverable, select: Select::Unanswered, after: Seq(0) },
        };
        if takeover {
            self.model.taken.retain(|_, taker| Some(*taker) == agent);
        }
        match self.world.view(session.as_deref(), Liveness::Running).claim(claim).unwrap() {
            Claimed::Mail(page) => self.show(agent, &page, ShownBy::Command),
            refused => assert!(!takeover, "{refused:?}"),
        }
        self.world.workspace().release(&waiter, false).unwrap();
    }

    fn show(&mut self, reader: Option<usize>, page: &InboxPage, by: ShownBy) {
        for message in mail_in(page) {
            let Model { addressed, taken, unanswered, .. } = &mut self.model;
            let thread = &message.thread_id;
            let owner = addressed.get(thread).or(taken.get(thread)).copied();
            assert!(owner.is_none() || owner == reader, "{reader:?} got {owner:?}'s {message:?}");
            taken.extend(reader.map(|agent| (thread.clone(), agent)));
            unanswered.get_mut(&message.seq).expect("it was answered").1.insert(reader);
        }
        let session = reader.map(|agent| self.session(agent));
        self.world.show(session.as_deref(), page, by);
    }

    fn answer(&mut self, agent: Option<usize>, id: &ThreadId, replies: bool) {
        let (session, thread) = (agent.map(|agent| self.running(agent)), id.to_string());
        let mut view = self.world.view(session.as_deref(), Liveness::Running);
        let answered = match replies {
            true => view.respond(Respond {
                thread,
                text: "ok".into(),
                kind: Kind::Note,
                decision: None,
                files: Vec::new(),
            }),
            false => view.ack(&Ack { thread }),
        };
        assert_eq!(answered.is_ok(), self.model.acknowledged.values().any(|it| it.0 == *id));
        // Whoever replies in a thread knows its opening message.
        let opening =
            self.model.acknowledged.values().filter(|it| it.0 == *id).map(|it| it.1).min();
        let may_take = self.model.addressed.get(id).is_none_or(|owner| Some(*owner) == agent);
        if let Some((_, readers)) = opening.and_then(|seq| self.model.unanswered.get_mut(&seq)) {
            readers.extend((replies && may_take).then_some(agent));
        }
    }

    fn assign(&mut self, thread: ThreadId, agent: Option<usize>) {
        // Assigning to an agent that has ended is allowed, and reported.
        let name = agent.map(|agent| agent_id(&self.session(agent)).to_string());
        if self
            .world
            .workspace()
            .assign(&Assign { thread: thread.to_string(), agent: name })
            .is_ok()
        {
            self.model.taken.remove(&thread);
            let mail = self.model.unanswered.values_mut().filter(|(it, _)| *it == thread);
            mail.for_each(|(_, readers)| readers.clear());
            self.model.addressed.remove(&thread);
            self.model.addressed.extend(agent.map(|agent| (thread, agent)));
            self.model.handed = Default::default();
        }
    }

    fn clear(&mut self, agent: usize) {
        let session = self.running(agent);
        self.world.hook(&session, HookEvent::Start);
        self.world.hook(&session, HookEvent::End { is_cleared: true });
        self.clears[agent] += 1;
        let session = self.session(agent);
        self.world
            .view(Some(&session), Liveness::Cleared)
            .on_event(HookEvent::Start, None)
            .unwrap();
        self.forget_shown(agent);
    }

    /// A conversation that is new or resumed has read nothing.
    fn forget_shown(&mut self, agent: usize) {
        self.model.handed[agent].clear();
        for (_, readers) in self.model.unanswered.values_mut() {
            readers.remove(&Some(agent));
        }
    }

    fn end(&mut self, agent: usize) {
        self.world.hook(&self.session(agent), HookEvent::End { is_cleared: false });
        self.model.has_ended[agent] = true;
        self.forget_shown(agent);
        self.model.taken.retain(|_, taker| *taker != agent);
    }

    /// `may_answer` is the reader whose step this was, if that step can answer mail.
    fn check(&mut self, may_answer: Option<Option<usize>>) {
        let all = Inbox { scope: Scope::Visible, select: Select::Unanswered, after: Seq(0) };
        let inbox = self.world.view(None, Liveness::Unknown).inbox(&all).unwrap();
        let waiting: BTreeSet<_> = mail_in(&inbox).iter().map(|message| message.seq).collect();
        self.model.unanswered.retain(|seq, (_, readers)| {
            let is_answered = may_answer.is_some_and(|reader| readers.contains(&reader));
            assert!(waiting.contains(seq) || is_answered, "message {seq} was lost");
            waiting.contains(seq)
        });
        assert!(self.model.unanswered.keys().eq(&waiting), "answered mail came back");
        let counts = self.world.workspace().mailbox.history().state().counts;
        assert_eq!(counts.awaiting_reply, inbox.threads.len() as u64);

        let messages = self.world.messages();
        let mail = messages.iter().filter(|message| message.is_mail());
        let stored =
            mail.map(|it| (it.text.parse::<u8>().unwrap(), (it.thread_id.clone(), it.seq)));
        let stored = itertools::sorted(stored);
        assert!(stored.eq(self.model.acknowledged.clone()), "not stored exactly once");

        for (seq, (thread, _)) in &self.model.unanswered {
            let is_report = |it: &Message| {
                it.thread_id == *thread && it.seq > *seq && it.report == Some(Report::Ended)
            };
            if self.model.addressed.get(thread).is_some_and(|agent| self.model.has_ended[*agent]) {
                assert!(messages.iter().any(is_report), "message {seq} waits in silence");
            }
        }
    }

    /// Whatever has happened, each agent in turn can get and answer all that is left for it.
    fn wind_down(mut self) {
        self = (0..AGENTS).map(Step::End).fold(self, Game::take);
        for agent in 0..AGENTS {
            self = self.take(Step::Hook { agent, event: Hooked::Typed, finishes: true });
            let answers = (0..THREADS).map(|thread| Step::Answer {
                agent: Some(agent),
                thread,
                replies: false,
            });
            self = answers.fold(self, Game::take).take(Step::End(agent));
        }
        assert_eq!(self.model.unanswered, BTreeMap::new());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_mail_is_lost_doubled_hidden_or_misrouted(steps in prop::collection::vec(step(), 1..80)) {
        steps.into_iter().fold(Game::new(), Game::take).wind_down();
    }
}
