//! The rules, played on a store in memory with a clock that the test sets.

mod approvals;
mod idle_hooks;
mod promises;
mod pushes;
mod silence;

use std::time::Duration;

use mship_os::Process;
use mship_protocol::{
    AgentId, AgentState, Conversation, Liveness, Message, Place, Report, RequestId, Seq,
    Submission, ThreadId, WorkspaceId,
    requests::{
        agent::{InboxPage, Mark, MarkShown, ShownBy},
        hooks::{Directive, HookEvent, Listen, ListenAction, PromptSource, ToolCall},
        operator::{Messages, Threads},
    },
};

use super::*;
use crate::{Core, Event, Sender, agents::Found, store::unreliable::Unreliable};

struct World {
    core: Core,
    disk: Unreliable,
    id: WorkspaceId,
    /// The reports that have been pushed.
    pushed: Vec<Message>,
}

/// The two processes that a test can be sure are alive: its own and its parent.
fn live_process(index: usize) -> Process {
    Process::lineage(std::process::id()).nth(index).unwrap()
}

fn agent_id(session: &str) -> AgentId {
    AgentId::of_session("claude", session)
}

impl World {
    fn new() -> World {
        let (disk, id) = (Unreliable::default(), WorkspaceId::random());
        let core = Core::open(disk.open(), [id.clone()], Now::read()).unwrap();
        World { core, disk, id, pushed: Vec::new() }
    }

    fn workspace(&mut self) -> Workspace<'_> {
        self.core.workspace(&self.id).unwrap()
    }

    /// The workspace as the conversation `session` sees it, or with none, an anonymous caller.
    fn view(&mut self, session: Option<&str>, liveness: Liveness) -> AgentView<'_> {
        let mut workspace = self.workspace();
        let me = session.and_then(|session| {
            let conversation = Conversation { harness: "claude".into(), ..Default::default() };
            let found = Found {
                id: agent_id(session),
                process: Some(live_process(0)),
                conversation: Some(conversation),
                is_one_shot: false,
            };
            let place = Place { folder: format!("/{session}"), branch: None };
            workspace.enter(found, Some(&place), liveness).unwrap()
        });
        AgentView { workspace, me, pid: std::process::id(), request: RequestId::random() }
    }

    /// Runs a hook to its end, and returns the mail that it has handed over.
    fn hook(&mut self, session: &str, event: HookEvent) -> Vec<Message> {
        let (page, by) = match self.begin_hook(session, event, 0) {
            Directive::HandOver(page) => (page, ShownBy::Hook),
            Directive::Remind(page) => (page, ShownBy::Reminder),
            _ => return Vec::new(),
        };
        self.show(Some(session), &page, by);
        mail_in(&page)
    }

    fn begin_hook(&mut self, session: &str, event: HookEvent, process: usize) -> Directive {
        let liveness = match event {
            HookEvent::End { .. } => Liveness::Unknown,
            _ => Liveness::Running,
        };
        let directive =
            self.view(Some(session), liveness).on_event(event, Some(live_process(process)));
        self.commit();
        directive.unwrap()
    }

    fn show(&mut self, session: Option<&str>, page: &InboxPage, by: ShownBy) {
        let marks = page.threads.iter().flat_map(|thread| {
            thread.deliveries.iter().map(|delivery| Mark {
                thread: thread.page.thread.id.clone(),
                address: delivery.address.clone(),
                through: delivery.last,
                whole_through: delivery.last,
            })
        });
        let call = MarkShown { marks: marks.collect(), by };
        self.view(session, Liveness::Unknown).mark_shown(&call).unwrap();
        self.commit();
    }

    /// An idle hook asks whether to ring.
    fn listen(&mut self, session: &str, waiter: &RequestId) -> ListenAction {
        let call = Listen {
            waiter: waiter.clone(),
            is_first: true,
            only_when_idle: false,
            is_turn_beginning: false,
        };
        let listened = self.view(Some(session), Liveness::Running).listen(call, live_process(0));
        self.commit();
        listened.unwrap().action
    }

    fn send(&mut self, text: &str, to: Option<&str>) -> ThreadId {
        let submission =
            Submission { text: Some(text.into()), to: to.map(Into::into), ..Default::default() };
        let (thread, _) = self.workspace().receive(submission, &Sender::Broker).unwrap();
        self.commit();
        thread
    }

    fn commit(&mut self) {
        for event in self.core.commit().unwrap() {
            if let Event::Workspace(_, WorkspaceEvent::Report(reply)) = event {
                self.pushed.push(reply.message);
            }
        }
    }

    /// Lets time pass, and meets each deadline on the way as the writer does.
    fn pass(&mut self, time: Duration) {
        let end = self.core.now.uptime + time;
        for _ in 0..1000 {
            let next = self.core.deadline().unwrap_or(end).clamp(self.core.now.uptime, end);
            self.core.now.wall += next - self.core.now.uptime;
            self.core.now.uptime = next;
            self.core.on_deadlines();
            self.commit();
            if next == end {
                return;
            }
        }
        panic!("a deadline comes up again and again");
    }

    fn restart(mut self, luck: u64) -> World {
        let now = self.core.now;
        self.disk.cut_power(self.core, luck);
        self.core = Core::open(self.disk.open(), [self.id.clone()], now).unwrap();
        self
    }

    fn state(&self, session: &str) -> AgentState {
        self.core.agents.get(&agent_id(session)).unwrap().row.state
    }

    /// All messages, oldest first.
    fn messages(&mut self) -> Vec<Message> {
        let mailbox = self.workspace().mailbox;
        let mut all = Vec::new();
        for thread in mailbox.history().threads(&Threads::default()).unwrap().threads {
            let thread = thread.id.to_string();
            let call = Messages { thread, through: None, after: Seq(0), limit: None };
            all.extend(mailbox.history().messages(&call).unwrap().messages);
        }
        all.sort_by_key(|message| message.seq);
        all
    }

    fn reports(&mut self) -> Vec<Report> {
        self.messages().iter().filter_map(|message| message.report).collect()
    }
}

fn mail_in(page: &InboxPage) -> Vec<Message> {
    let mail = page.threads.iter().flat_map(|thread| {
        let is_mail = |message: &&Message| thread.deliveries.iter().any(|it| it.contains(message));
        thread.page.messages.iter().filter(is_mail)
    });
    mail.cloned().collect()
}

fn typed(text: &str) -> HookEvent {
    HookEvent::Prompt { source: PromptSource::Typed(text.into()), turn: None }
}

fn rung() -> HookEvent {
    HookEvent::Prompt { source: PromptSource::Ring, turn: None }
}

fn tool_start(call: u64, in_subagent: bool) -> HookEvent {
    let (call, detail) = (ToolCall(call), Some("make".into()));
    HookEvent::ToolStart { call, tool: "Bash".into(), detail, in_subagent }
}

fn tool_result(call: u64, in_subagent: bool) -> HookEvent {
    let calls = vec![ToolCall(call)];
    HookEvent::ToolEnd { calls, have_run: true, takes_mail: false, in_subagent }
}

fn tool_end() -> HookEvent {
    HookEvent::ToolEnd { calls: Vec::new(), have_run: false, takes_mail: true, in_subagent: false }
}

fn turn_end(text: &str) -> HookEvent {
    HookEvent::TurnEnd { text: text.into(), tasks: Vec::new(), schedules: Vec::new() }
}

fn minutes(count: u64) -> Duration {
    Duration::from_mins(count)
}
