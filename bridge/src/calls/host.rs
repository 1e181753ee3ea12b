//! Requests that administer the host.

use mship_protocol::{
    Receipt, Submission,
    calls::host::{AddDevice, Devices, RevokeDevice, Serve, Status, Submit},
    calls::transfer::{Export, Import, Purge},
};

use super::{Access::Local, Context, Routes};
use crate::{Event, News, Refusal};

pub(super) fn add_to(routes: &Routes) {
    routes.add(Local, |cx, Serve { workspace, served }| {
        if served {
            cx.core.serve(workspace)?;
        } else {
            cx.core.stop_serving(workspace);
        }
        Ok(())
    });
    routes.add(Local, |cx, Status {}| cx.core.status(&cx.workspace()?.clone()));
    routes.add(Local, |cx, Submit(submission)| submit(cx, submission));
    routes.add(Local, |cx, Export { after }| Ok(cx.mailbox()?.export(after)?));
    routes.add(Local, |cx, Import { records }| {
        let mut mailbox = cx.mailbox()?;
        records.into_iter().map(|record| Ok(mailbox.import(record)?)).collect()
    });
    routes.add(Local, |cx, Purge {}| cx.mailbox()?.purge());
    routes.add(Local, |cx, call: AddDevice| cx.core.add_device(call));
    routes.add(Local, |cx, Devices {}| Ok(cx.core.devices()?));
    routes.add(Local, |cx, RevokeDevice { name }| cx.core.revoke_device(name));
}

fn submit(cx: &mut Context, mut submission: Submission) -> Result<Receipt, Refusal> {
    submission.id.get_or_insert_with(|| cx.request.clone().into());
    if let Some(thread) = &mut submission.thread_id {
        *thread = cx.mailbox()?.resolve(thread.as_str())?;
    }
    let workspace = cx.workspace()?.clone();
    let (id, verdict) = cx.core.judge(&workspace, &cx.sender, Ok(submission));
    let receipt = Receipt { id, verdict: verdict? };
    cx.core.emit(Event::Workspace(workspace, News::Receipt(receipt.clone())));
    Ok(receipt)
}
