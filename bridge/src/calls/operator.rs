//! The operator's requests.

use mship_protocol::calls::operator::{
    Archive, Delete, Hello, Messages, Seen, Sync, Threads, Unpair, Welcome,
};

use super::{Access::Operator, Context, Routes};
use crate::{Refusal, Sender};

pub(super) fn add_to(routes: &Routes) {
    routes.add(Operator, |cx, Hello {}| Ok(welcome(cx)));
    routes.add(Operator, |cx, call: Sync| Ok(cx.mailbox()?.sync(&call)?));
    routes.add(Operator, |cx, call: Threads| Ok(cx.mailbox()?.threads(&call)?));
    routes.add(Operator, |cx, call: Messages| cx.mailbox()?.messages(&call));
    routes.add(Operator, |cx, call: Seen| cx.mailbox()?.see(&call.thread, call.through));
    routes.add(Operator, |cx, call: Archive| cx.mailbox()?.archive(&call.thread, call.archived));
    routes.add(Operator, |cx, call: Delete| cx.mailbox()?.delete(&call.thread));
    routes.add(Operator, |cx, Unpair {}| {
        let device = cx.sender.device().ok_or(Refusal::Forbidden)?;
        cx.core.revoke_device(device.name.clone())
    });
}

fn welcome(cx: &Context) -> Welcome {
    let is_reached = |id: &&_| match cx.sender {
        // The broker's rules may give each workspace to someone else.
        Sender::Broker => cx.workspace.as_ref() == Some(*id),
        _ => cx.sender.is_operator(Some(*id)),
    };
    Welcome {
        host_id: cx.core.host.clone(),
        host: gethostname::gethostname().to_string_lossy().into_owned(),
        device: cx.sender.device().map(|device| device.name.clone()),
        workspaces: cx.core.workspaces().filter(is_reached).cloned().collect(),
    }
}
