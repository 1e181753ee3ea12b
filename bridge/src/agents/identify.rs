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
    let find = |pid: Option<u32>| match identity.pid == peer {
        true => Process::find(pid?),
        false => Process::find_in_namespace_of(peer, pid?),
    };
    let explicit = find(identity.agent_pid);
    // `MSHIP_AGENT_PID` was set on purpose if it names no ancestor. Otherwise it may be inherited.
    let outside = explicit.filter(|named| !Process::lineage(peer).any(|it| it == *named));

    if let Some(hook @ Conversation { session: Some(session), .. }) = &identity.hook {
        let process = outside.or_else(|| find(hook.pid)).or(explicit);
        let id = AgentId::of_session(&hook.harness, session);
        return Some(Found { id, process, conversation: Some(hook.clone()), is_one_shot: false });
    }

    let hints = || identity.hook.iter().chain(&identity.inherited);
    let named: Vec<_> = hints().filter_map(|hint| Some((find(hint.pid)?, hint))).collect();
    let hooked = || agents.all().filter(|it| it.is_live() && it.row.harness.is_some());
    let is_candidate = |process: &Process| {
        explicit == Some(*process)
            || named.iter().any(|(named, _)| named == process)
            || agents.all().any(|it| it.is_live() && it.row.process == Some(*process))
    };
    let has_candidates =
        explicit.is_some() || !named.is_empty() || agents.all().any(Agent::is_live);
    let nearest = || has_candidates.then(|| Process::lineage(peer).find(is_candidate)).flatten();

    let by_session = |hint: &Conversation| {
        let agent = agents.get(&AgentId::of_session(&hint.harness, hint.session.as_ref()?))?;
        // An ended conversation may be running again, but only a shared process gives no sign of that.
        (agent.is_live() || hint.shares_process).then_some(agent)
    };
    let known = |agent: &Agent| Found {
        id: agent.row.id.clone(),
        process: None,
        conversation: None,
        is_one_shot: agent.row.is_one_shot,
    };
    let Some(process) = outside.or_else(nearest) else {
        // Of nested conversations, the inner one began last.
        let latest = hints().filter_map(by_session).max_by_key(|it| it.row.started);
        return latest
            .map(known)
            .or_else(|| named.first().map(|(it, hint)| of_process(*it, Some(hint))));
    };

    let in_process = || hooked().filter(|it| it.row.process == Some(process));
    let hint = named.iter().find(|(named, _)| *named == process).map(|(_, hint)| *hint);
    let harness =
        in_process().find_map(|it| it.row.harness.as_ref()).or(hint.map(|it| &it.harness));
    // A harness whose variable the process lacks was started below it, and so is nearer.
    let is_nested = |hint: &&Conversation| {
        harness.is_some_and(|it| *it != hint.harness)
            && hint.pid.is_none()
            && !process.has_variable(&hint.variable)
    };
    if let Some(nested) = hints().find(is_nested).filter(|_| explicit != Some(process)) {
        return by_session(nested).map(known);
    }
    let own = hints().find(|hint| Some(&hint.harness) == harness && hint.session.is_some());
    match own.map(|hint| (by_session(hint), hint.shares_process)) {
        Some((Some(agent), _)) => Some(known(agent)),
        // A conversation without hooks, in a process where others have them.
        Some((None, true)) if explicit != Some(process) => None,
        _ => {
            let latest = in_process().max_by_key(|it| (it.row.turn.is_some(), it.row.active));
            Some(latest.map_or_else(|| of_process(process, hint), known))
        }
    }
}

fn of_process(process: Process, hint: Option<&Conversation>) -> Found {
    Found {
        id: AgentId::of_process(process.pid, process.started),
        process: Some(process),
        conversation: None,
        is_one_shot: hint.is_some_and(|hint| hint.is_one_shot),
    }
}
