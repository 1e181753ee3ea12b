//! Decides which agent a request is from, for hooks, commands and MCP alike.

use mship_os::Process;
use mship_protocol::{AgentId, Conversation, Identity};

use super::{Agent, Agents};

/// The agent that a request is from. It need not be known yet.
pub struct Found {
    pub id: AgentId,
    /// None keeps the process that the agent is known to have.
    pub process: Option<Process>,
    /// The conversation, if a hook has named it.
    pub conversation: Option<Conversation>,
    pub is_one_shot: bool,
}

/// `peer` is the caller's PID as the kernel reports it. Returns none for an anonymous caller.
///
/// A hook names its conversation. A command has only its environment, which it may have inherited
/// from an outer harness, so its nearest ancestor that is an agent's process decides.
pub fn identify(agents: &Agents, peer: u32, identity: &Identity) -> Option<Found> {
    let search = Search::new(agents, peer, identity);
    if let Some(found) = search.of_hook() {
        return Some(found);
    }
    match search.outside.or_else(|| search.nearest_process()) {
        Some(process) => search.conversation_in(process),
        None => search.of_environment(),
    }
}

struct Search<'a> {
    agents: &'a Agents,
    peer: u32,
    identity: &'a Identity,
    /// The process that `MSHIP_AGENT_PID` names.
    explicit: Option<Process>,
    /// The same if it is no ancestor, and so was set on purpose. Otherwise it may be inherited.
    outside: Option<Process>,
    /// The harnesses' processes that the request names.
    named: Vec<(Process, &'a Conversation)>,
}

impl<'a> Search<'a> {
    fn new(agents: &'a Agents, peer: u32, identity: &'a Identity) -> Search<'a> {
        let find = |pid: Option<u32>| match identity.pid == peer {
            true => Process::find(pid?),
            false => Process::find_in_namespace_of(peer, pid?),
        };
        let explicit = find(identity.agent_pid);
        let outside = explicit.filter(|named| !Process::lineage(peer).any(|it| it == *named));
        let named = hints(identity).filter_map(|hint| Some((find(hint.pid)?, hint))).collect();
        Search { agents, peer, identity, explicit, outside, named }
    }

    fn of_hook(&self) -> Option<Found> {
        let hook = self.identity.hook.as_ref()?;
        let named = self.named.iter().find(|(_, hint)| hint.pid == hook.pid);
        Some(Found {
            id: AgentId::of_session(&hook.harness, hook.session.as_ref()?),
            process: self.outside.or(named.map(|(process, _)| *process)).or(self.explicit),
            conversation: Some(hook.clone()),
            is_one_shot: false,
        })
    }

    /// The caller's nearest ancestor that the request names, or that is a live agent's process.
    fn nearest_process(&self) -> Option<Process> {
        let live = self.agents.all().filter(|it| it.is_live()).filter_map(|it| it.row.process);
        let named = self.named.iter().map(|(process, _)| *process);
        let candidates: Vec<_> = live.chain(named).chain(self.explicit).collect();
        if candidates.is_empty() {
            return None;
        }
        Process::lineage(self.peer).find(|it| candidates.contains(it))
    }

    /// Which agent a command below `process` is from.
    fn conversation_in(&self, process: Process) -> Option<Found> {
        let is_there = |it: &&Agent| {
            it.is_live() && it.row.harness.is_some() && it.row.process == Some(process)
        };
        let hooked: Vec<_> = self.agents.all().filter(is_there).collect();
        let hint = self.named.iter().find(|(named, _)| *named == process).map(|(_, hint)| *hint);
        let known_harness = hooked.first().and_then(|it| it.row.harness.as_ref());
        let Some(harness) = known_harness.or(hint.map(|it| &it.harness)) else {
            return Some(of_process(process, None));
        };
        let is_explicit = self.explicit == Some(process);

        // A harness whose variable the process lacks was started below it, and so is nearer.
        let is_nested = |it: &&Conversation| {
            it.harness != *harness && it.pid.is_none() && !process.has_variable(&it.variable)
        };
        if let Some(nested) = hints(self.identity).find(is_nested).filter(|_| !is_explicit) {
            return self.by_session(nested).map(of_agent);
        }
        let is_own = |it: &&Conversation| it.harness == *harness && it.session.is_some();
        if let Some(own) = hints(self.identity).find(is_own) {
            match self.by_session(own) {
                Some(agent) => return Some(of_agent(agent)),
                // A conversation without hooks, in a process where others have them.
                None if own.shares_process && !is_explicit => return None,
                None => {}
            }
        }
        Some(match hooked.iter().max_by_key(|it| (it.row.turn.is_some(), it.row.active)) {
            Some(it) if it.row.shares_process && hooked.len() > 1 => {
                one_of_several(harness, process)
            }
            Some(latest) => of_agent(latest),
            None => of_process(process, hint),
        })
    }

    /// The agent of a command that has none among its ancestors.
    fn of_environment(&self) -> Option<Found> {
        let sessions = hints(self.identity).filter_map(|hint| self.by_session(hint));
        // Of nested conversations, the inner one began last.
        match sessions.max_by_key(|it| it.row.started) {
            Some(agent) => Some(of_agent(agent)),
            None => self.named.first().map(|(process, hint)| of_process(*process, Some(hint))),
        }
    }

    fn by_session(&self, hint: &Conversation) -> Option<&'a Agent> {
        let agent = self.agents.get(&AgentId::of_session(&hint.harness, hint.session.as_ref()?))?;
        // An ended conversation may be running again, but only a shared process gives no sign of that.
        (agent.is_live() || hint.shares_process).then_some(agent)
    }
}

fn hints(identity: &Identity) -> impl Iterator<Item = &Conversation> {
    identity.hook.iter().chain(&identity.inherited)
}

fn of_agent(agent: &Agent) -> Found {
    let (id, is_one_shot) = (agent.row.id.clone(), agent.row.is_one_shot);
    Found { id, process: None, conversation: None, is_one_shot }
}

/// A caller that could be any of the conversations in `process`. Like a one-shot run it can run
/// commands, but sees no agent's mail, which an anonymous caller would.
fn one_of_several(harness: &str, process: Process) -> Found {
    let id = AgentId::of_session(harness, &format!("process {} {}", process.pid, process.started));
    Found { id, process: Some(process), conversation: None, is_one_shot: true }
}

fn of_process(process: Process, hint: Option<&Conversation>) -> Found {
    Found {
        id: AgentId::of_process(process.pid, process.started),
        process: Some(process),
        conversation: None,
        is_one_shot: hint.is_some_and(|hint| hint.is_one_shot),
    }
}
