//! The requests of an agent's hooks.

use mship_os::Process;
use mship_protocol::{
    DeviceRole, ThreadId,
    calls::hooks::{OpenApproval, ReadApproval, ReportStall, Withdraw},
};

use super::{Access::Local, Context, Routes};
use crate::Refusal;

pub(super) fn add_to(routes: &Routes) {
    routes.add(Local, open_approval);
    routes.add(Local, |cx, call: ReadApproval| {
        let pid = cx.pid()?;
        Ok(cx.mailbox()?.read_approval(&call, pid)?)
    });
    routes.add(Local, withdraw);
    routes.add(Local, |cx, ReportStall { text }| {
        let mut desk = cx.desk()?;
        if desk.lease.admits(desk.agent) { desk.mailbox.report_stall(text) } else { Ok(()) }
    });
}

fn open_approval(cx: &mut Context, call: OpenApproval) -> Result<Option<ThreadId>, Refusal> {
    let workspace = cx.workspace()?;
    let devices = cx.core.devices()?;
    if !devices.iter().any(|it| it.role >= DeviceRole::Operator && it.reaches(workspace)) {
        return Ok(None);
    }
    // Its card could not be withdrawn when it ends.
    let unseen = || Refusal::BadRequest("'mship serve' cannot see the hook's process".into());
    let hook = Process::find(cx.pid()?).ok_or_else(unseen)?;
    let id = cx.request.clone().into();
    let mut desk = cx.desk()?;
    let thread = desk.mailbox.open_approval(id, call, hook, desk.agent)?;
    cx.core.agents.unwatched.push(hook);
    Ok(Some(thread))
}

fn withdraw(cx: &mut Context, call: Withdraw) -> Result<(), Refusal> {
    let mut desk = cx.desk()?;
    desk.mailbox.end_approvals(|approval| {
        let is_settled = match &call {
            Withdraw::Calls(calls) => calls.contains(&approval.call),
            Withdraw::Turn => !approval.in_subagent,
        };
        is_settled && approval.agent == desk.agent
    })?;
    Ok(())
}
