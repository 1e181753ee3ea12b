//! The agent's requests.

use mship_protocol::calls::agent::{Ack, Claim, Inbox, Release, Respond, Shown};

use super::{Access::Local, Routes};

pub(super) fn add_to(routes: &Routes) {
    routes.add(Local, |cx, call: Inbox| cx.desk()?.inbox(&call));
    routes.add(Local, |cx, call: Shown| cx.desk()?.shown(&call));
    routes.add(Local, |cx, call: Ack| cx.desk()?.ack(&call));
    routes.add(Local, |cx, call: Respond| {
        let id = cx.request.clone().into();
        cx.desk()?.respond(id, call)
    });
    routes.add(Local, |cx, call: Claim| {
        let pid = cx.pid()?;
        cx.desk()?.claim(call, pid)
    });
    routes.add(Local, |cx, call: Release| {
        let mut desk = cx.desk()?;
        desk.shown(&call.shown)?;
        desk.lease.release(&call.waiter, call.died);
        Ok(())
    });
}
