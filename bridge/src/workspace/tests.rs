//! Random histories of operators, agents, crashes and clock steps, checked against two promises:
//! an acknowledged message is stored once and reaches an agent until one deals with it, and one
//! agent answers, while a dead or absent one never blocks the mailbox.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use mship_os::Process;
use mship_protocol::{
    Cursor, Kind, Message, RequestId, Seq, Since, Submission, ThreadId, WorkspaceId,
    requests::{
        agent::{ClaimMode, Select},
        operator::{Messages, Threads},
    },
};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{Core, Sender, lease::IDLE_LIMIT, store::unreliable::Unreliable};

/// No process has these PIDs, so a restart finds the known agents gone.
const AGENTS: [Agent; 3] = [
    Agent::Anonymous,
    Agent::Known(Process { pid: u32::MAX, started: 1 }),
    Agent::Known(Process { pid: u32::MAX - 1, started: 1 }),
];

#[derive(Clone, Debug)]
enum Step {
    /// Sends the message of this number, which may have been sent before.
    Send(u8),
    Wait {
        agent: usize,
        takeover: bool,
        prints: bool,
    },
    EndWait {
        died: bool,
    },
    Hook {
        agent: usize,
        prints: bool,
    },
    Answer {
        agent: usize,
        thread: u8,
        replies: bool,
    },
    AgentExits(usize),
    TimePasses,
    ClockSteps(i32),
    PowerFails(u64),
}

fn step() -> impl Strategy<Value = Step> {
    let (agent, mostly) = (|| 0..AGENTS.len(), || prop::bool::weighted(0.8));
    prop_oneof![
        6 => (0..24u8).prop_map(Step::Send),
        4 => (agent(), mostly(), mostly())
            .prop_map(|(agent, polite, prints)| Step::Wait { agent, takeover: !polite, prints }),
        3 => any::<bool>().prop_map(|died| Step::EndWait { died }),
        2 => (agent(), mostly()).prop_map(|(agent, prints)| Step::Hook { agent, prints }),
        5 => (agent(), 0..3u8, any::<bool>())
            .prop_map(|(agent, thread, replies)| Step::Answer { agent, thread, replies }),
        1 => (1..AGENTS.len()).prop_map(Step::AgentExits),
        1 => Just(Step::TimePasses),
        1 => any::<i32>().prop_map(Step::ClockSteps),
        1 => any::<u64>().prop_map(Step::PowerFails),
    ]
}

/// What the promises say must be so, kept message by message.
#[derive(Default)]
struct Model {
    acknowledged: BTreeMap<u8, (ThreadId, Seq)>,
    /// Each unanswered message's thread, and the agents that were shown it.
    unanswered: BTreeMap<Seq, (ThreadId, BTreeSet<usize>)>,
    holder: Option<usize>,
    waiter: Option<RequestId>,
}

struct World {
    core: Core,
    disk: Unreliable,
    id: WorkspaceId,
    cursors: [Option<Cursor>; 3],
    model: Model,
}

fn thread_id(number: u8) -> ThreadId {
    format!("m{}x", number % 3).parse().unwrap()
}

impl World {
    fn new() -> World {
        let (disk, id) = (Unreliable::default(), WorkspaceId::random());
        let core = Core::open(disk.open(), [id.clone()]).unwrap();
        World { core, disk, id, cursors: Default::default(), model: Model::default() }
    }

    fn agent_view(&mut self, agent: usize) -> AgentView<'_> {
        self.core.agent_view(&self.id, AGENTS[agent], 1, RequestId::random()).unwrap()
    }

    fn admits(&self, agent: usize) -> bool {
        self.model.holder.is_none_or(|holder| holder == agent)
    }

    fn take(mut self, step: Step) -> World {
        match step {
            Step::Send(number) => self.send(number),
            Step::Wait { agent, takeover, prints } => self.wait(agent, takeover, prints),
            Step::EndWait { died } => self.end_wait(died),
            Step::Hook { agent, prints } => self.hook(agent, prints),
            Step::Answer { agent, thread, replies } => {
                self.answer(agent, thread_id(thread), replies)
            }
            Step::AgentExits(agent) => self.exit(agent),
            Step::TimePasses => {
                self.core.now.uptime += IDLE_LIMIT;
                self.core.expire_leases();
                let Model { holder, waiter, unanswered, .. } = &mut self.model;
                let owes = |agent| unanswered.values().any(|(_, shown)| shown.contains(&agent));
                holder.take_if(|holder| waiter.is_none() && !owes(*holder));
            }
            Step::ClockSteps(to) => self.core.now.wall = Timestamp::from_second(to.into()).unwrap(),
            Step::PowerFails(luck) => {
                self.disk.cut_power(self.core, luck);
                self.core = Core::open(self.disk.open(), [self.id.clone()]).unwrap();
                (self.model.holder, self.model.waiter) = (None, None);
            }
        }
        self.core.commit().unwrap();
        self.check();
        self
    }

    fn send(&mut self, number: u8) {
        let submission = Submission {
            id: Some(format!("m{number}x").parse().unwrap()),
            thread_id: (number >= 3).then(|| thread_id(number)),
            text: Some(format!("text {number}")),
            ..Submission::default()
        };
        let stored = self.agent_view(0).mailbox.receive(submission, &Sender::Broker);
        let is_open = number < 3 || self.model.acknowledged.contains_key(&(number % 3));
        assert_eq!(stored.is_ok(), is_open);
        let Ok(place) = stored else { return };
        match self.model.acknowledged.insert(number, place.clone()) {
            Some(before) => assert_eq!(before, place),
            None => drop(self.model.unanswered.insert(place.1, (place.0, BTreeSet::new()))),
        }
    }

    fn wait(&mut self, agent: usize, takeover: bool, prints: bool) {
        let since = self.cursors[agent].clone().map(Since::Cursor);
        let select = since.map_or(Select::Unanswered, Select::NewOrSince);
        let claim = Claim {
            waiter: RequestId::random(),
            mode: if takeover { ClaimMode::Takeover } else { ClaimMode::Polite },
            inbox: Inbox { select, after: Seq(0), hand_over: false },
        };
        let is_due = takeover || (self.model.waiter.is_none() && self.admits(agent));
        let Claimed::Held(page) = self.agent_view(agent).claim(claim.clone()).unwrap() else {
            return assert!(!is_due, "a free lease was refused");
        };
        assert!(is_due, "the lease has two holders");
        (self.model.holder, self.model.waiter) = (Some(agent), Some(claim.waiter));
        let behind = self.cursors[agent].replace(page.cursor.clone()).map_or(Seq(0), |it| it.seq);
        self.hand(agent, &page, behind, prints);
    }

    fn end_wait(&mut self, died: bool) {
        if let Some(waiter) = self.model.waiter.take() {
            self.agent_view(0).lease.release(&waiter, died);
            self.model.holder.take_if(|holder| died || *holder == 0);
        }
    }

    fn hook(&mut self, agent: usize, prints: bool) {
        let new = Inbox { select: Select::New, after: Seq(0), hand_over: true };
        let page = self.agent_view(agent).inbox(&new).unwrap();
        if !self.admits(agent) {
            return assert!(page.threads.is_empty(), "the holder's mail went to another agent");
        }
        if agent != 0 && !page.threads.is_empty() {
            self.model.holder = Some(agent);
        }
        self.hand(agent, &page, Seq::MAX, prints);
    }

    /// Checks that `page` has exactly the threads that should wake `agent`, each with all of its
    /// unanswered mail. Then the agent is shown it, or crashes first.
    fn hand(&mut self, agent: usize, page: &InboxPage, behind: Seq, prints: bool) {
        let unanswered = &mut self.model.unanswered;
        let waking = unanswered.iter().filter(|(seq, it)| **seq > behind || !it.1.contains(&agent));
        let threads: BTreeSet<_> = waking.map(|(_, (thread, _))| thread.clone()).collect();
        let due = unanswered.iter_mut().filter(|(_, (thread, _))| threads.contains(thread));
        let due: BTreeMap<_, _> = due.collect();
        assert!(due.keys().copied().eq(&mail_in(page)), "{page:?}");
        if prints {
            due.into_values().for_each(|(_, shown)| _ = shown.insert(agent));
            let threads =
                page.threads.iter().map(|it| (it.page.thread.id.clone(), it.page.thread.last));
            self.agent_view(agent).shown(&Shown { threads: threads.collect() }).unwrap();
        }
    }

    fn answer(&mut self, agent: usize, id: ThreadId, replies: bool) {
        let thread = id.to_string();
        let answered = if replies {
            let call = Respond { thread, text: "ok".into(), kind: Kind::Note, decision: None };
            self.agent_view(agent).respond(call)
        } else {
            self.agent_view(agent).ack(&Ack { thread })
        };
        let Ok(answered) = answered else { return };
        if self.admits(agent) {
            let places = self.model.acknowledged.values();
            let opening = places.filter(|(thread, _)| *thread == id).map(|(_, seq)| *seq).min();
            self.model.unanswered.retain(|seq, (thread, shown)| {
                *thread != id || !(shown.contains(&agent) || (replies && Some(*seq) == opening))
            });
        }
        assert_eq!(answered.waiting, self.model.unanswered.values().any(|it| it.0 == id));
    }

    fn exit(&mut self, agent: usize) {
        if let Agent::Known(process) = AGENTS[agent] {
            self.core.process_exited(process);
        }
        if self.model.holder == Some(agent) {
            (self.model.holder, self.model.waiter) = (None, None);
        }
    }

    fn check(&mut self) {
        let AgentView { mailbox, lease, .. } =
            self.core.agent_view(&self.id, Agent::Anonymous, 1, RequestId::random()).unwrap();
        assert_eq!(lease.holder(), self.model.holder.map(|holder| AGENTS[holder]));

        let inbox = mailbox.inbox(&Select::Unanswered, Seq(0), Agent::Anonymous).unwrap();
        assert!(self.model.unanswered.keys().eq(&mail_in(&inbox)));
        assert_eq!(mailbox.history().state().counts.awaiting_reply, inbox.threads.len() as u64);

        let mut stored = BTreeMap::new();
        for thread in mailbox.history().threads(&Threads::default()).unwrap().threads {
            let thread = thread.id.to_string();
            let all = Messages { thread, through: None, after: Seq(0), limit: None };
            for it in mailbox
                .history()
                .messages(&all)
                .unwrap()
                .messages
                .into_iter()
                .filter(Message::is_mail)
            {
                let number = it.text.strip_prefix("text ").unwrap().parse::<u8>().unwrap();
                assert_eq!(stored.insert(number, (it.thread_id, it.seq)), None, "stored twice");
            }
        }
        assert_eq!(stored, self.model.acknowledged);
    }
}

fn mail_in(page: &InboxPage) -> BTreeSet<Seq> {
    let messages = page.threads.iter().flat_map(|thread| &thread.page.messages);
    messages.filter(|message| message.is_mail()).map(|message| message.seq).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_mail_is_lost_doubled_or_hidden_and_one_agent_answers(
        steps in prop::collection::vec(step(), 1..80),
    ) {
        steps.into_iter().fold(World::new(), World::take);
    }
}
