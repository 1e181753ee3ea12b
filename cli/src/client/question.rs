//! Blocks until the operator answers a card, across restarts of `serve`.

use std::time::Instant;

use anyhow::{Result, bail};
use mship_protocol::{
    ErrorCode, MessageId, WireError,
    requests::scripts::{QuestionAnswer, QuestionStatus, ReadQuestion},
};
use tokio_util::sync::CancellationToken;

use super::{Client, Unresponsive, Waiter, waiter::GRACE_PERIOD};

impl Client {
    /// Waits for the answer to `card`, which this process has asked. At the `deadline` or an
    /// `interrupt`, it withdraws the card and fails.
    pub fn wait_for_answer(
        mut self,
        card: MessageId,
        deadline: Instant,
        interrupt: CancellationToken,
    ) -> Result<QuestionAnswer> {
        // A script can outlive the agent that started it.
        self.identity = None;
        self.deadline = Some(deadline + GRACE_PERIOD);
        let mut waiter = Waiter::new(self);
        waiter.interrupt = interrupt;
        let mut read = ReadQuestion { card, give_up: false };
        let status = loop {
            match waiter.client.call_serve(&read) {
                Ok(None | Some(QuestionStatus::Open)) => {}
                Ok(Some(status)) => break status,
                // The next `serve` still has the card.
                Err(error) if is_unavailable(&error) || error.is::<Unresponsive>() => {}
                Err(error) => return Err(error),
            }
            if !waiter.sleep(deadline)? {
                read.give_up = true;
                break waiter.client.call(&read)?;
            }
        };
        match status {
            QuestionStatus::Answered(answer) => Ok(answer),
            QuestionStatus::Dismissed => bail!("the operator dismissed the question"),
            QuestionStatus::Deleted => bail!("the question's thread was deleted"),
            _ if read.give_up => bail!("timed out with no answer; the question is withdrawn"),
            QuestionStatus::Open | QuestionStatus::Withdrawn => bail!("the question was withdrawn"),
        }
    }
}

fn is_unavailable(error: &anyhow::Error) -> bool {
    error.downcast_ref::<WireError>().is_some_and(|it| it.code == ErrorCode::Unavailable)
}
