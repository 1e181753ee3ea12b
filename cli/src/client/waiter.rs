//! Holds the lease and blocks until there is mail.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use mship_os::Process;
use mship_protocol::{
    Call, Channel, Cursor, Request, RequestId, Seq,
    requests::agent::{Claim, ClaimMode, Claimed, Inbox, Mark, MarkShown, Release, ShownBy},
};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{Client, ConnectOptions, Mail, RETRY};
use crate::identity;

/// Tries to connect come ever less often while no `serve` runs, down to this.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// How long past its deadline a wait gives `serve` to answer.
pub(super) const GRACE_PERIOD: Duration = Duration::from_secs(2);

const AGENT_GONE: &str = "the agent that this wait belongs to has ended";

pub enum Woken {
    Mail(Mail),
    TimedOut(Cursor),
    StoodDown { holder_pid: u32, holder_is_you: bool, cursor: Cursor },
}

/// If a waiter is dropped or dies without [`Waiter::finish`], its will frees the lease.
pub struct Waiter {
    pub client: Client,
    /// Ends the wait early, as its deadline would.
    pub interrupt: CancellationToken,
    pub id: RequestId,
    agent_gone: CancellationToken,
    pause: Duration,
}

impl Waiter {
    pub fn new(mut client: Client) -> Waiter {
        let id = RequestId::random();
        let will = Release { waiter: id.clone(), died: true, shown: MarkShown::default() };
        client.connect_options = ConnectOptions {
            follow: vec![Channel::Wake],
            will: Some(Request::of_command(&will, None)),
        };
        client.connection = None;
        let agent_gone = CancellationToken::new();
        if let Some(agent) =
            client.identity.as_ref().and_then(identity::agent_pid).and_then(Process::find)
        {
            let agent_gone = agent_gone.clone();
            // Where this cannot watch, the bridge still ends the wait when it notices.
            agent.on_exit(move || agent_gone.cancel()).ok();
        }
        Waiter { client, interrupt: CancellationToken::new(), id, agent_gone, pause: RETRY }
    }

    /// From now on SIGTERM interrupts the wait instead of ending the process.
    pub fn interrupt_on_sigterm(&self) -> Result<()> {
        let _runtime = self.client.runtime.enter();
        let (mut signals, interrupt) = (signal(SignalKind::terminate())?, self.interrupt.clone());
        tokio::spawn(async move {
            signals.recv().await;
            interrupt.cancel();
        });
        Ok(())
    }

    /// Waits for the mail that `inbox` names. Each wake is only a hint: mail comes in the answer
    /// to a new claim, so a waiter that lost the lease while it was frozen gets none.
    pub fn wait(&mut self, inbox: Inbox, mode: ClaimMode, deadline: Instant) -> Result<Woken> {
        let mut claim = Claim { waiter: self.id.clone(), mode, inbox };
        self.client.deadline = Some(deadline + GRACE_PERIOD);
        let mut claimed = Some(self.client.call(&claim)?);
        self.client.stop_reporting_liveness();
        loop {
            let mut is_last = Instant::now() >= deadline || self.interrupt.is_cancelled();
            if self.client.connection.is_some() {
                claim.mode = ClaimMode::Resume;
            }
            let cursor = match claimed {
                Some(Claimed::AgentGone) => bail!(AGENT_GONE),
                Some(Claimed::StandDown { holder_pid, holder_is_you, cursor }) => {
                    return Ok(Woken::StoodDown { holder_pid, holder_is_you, cursor });
                }
                Some(Claimed::Mail(page)) => {
                    let mail = self.client.mail_from(&claim.inbox, page, 1)?;
                    if !mail.threads.is_empty() {
                        self.client.deadline = None;
                        return Ok(Woken::Mail(mail));
                    }
                    Some(mail.cursor)
                }
                None => None,
            };

            match cursor.filter(|_| self.client.connection.is_some()) {
                Some(cursor) if is_last || !self.sleep(deadline)? => {
                    return Ok(Woken::TimedOut(cursor));
                }
                Some(cursor) => claim.inbox.after = cursor.seq,
                None if is_last && self.client.bridge.is_some() => {
                    bail!("no mail, and 'mship serve' is not running; start it to receive mail");
                }
                None => is_last = !self.sleep(deadline)?,
            }
            if self.client.connection.is_none() {
                // The next `serve` may have another store.
                claim.inbox.after = Seq(0);
            }
            claimed = match is_last {
                true => Some(self.client.call(&claim)?),
                false => self.client.call_serve(&claim)?,
            };
        }
    }

    /// Makes a request of `serve`, and if that goes away, of the next one under the same id: it
    /// may have been applied. Returns none at the deadline.
    pub fn call_until<C: Call>(
        &mut self,
        call: &C,
        deadline: Instant,
    ) -> Result<Option<C::Output>> {
        let request = self.client.request(call);
        loop {
            match self.client.ask_serve(&request)? {
                Ok(response) => return Ok(Some(response.output::<C>()?)),
                Err(_) if self.sleep(deadline)? => {}
                Err(_) => return Ok(None),
            }
        }
    }

    /// Waits for a reason to ask again: a wake, a lost connection, or with no connection, the end
    /// of a pause. Returns false at the deadline or an interruption.
    pub fn sleep(&mut self, deadline: Instant) -> Result<bool> {
        self.client.close_store();
        let Client { runtime, connection, .. } = &mut self.client;
        self.pause = if connection.is_some() { RETRY } else { LONGEST_PAUSE.min(self.pause * 2) };
        let reason = async {
            match connection {
                Some(open) => {
                    if open.followed().await.is_err() {
                        *connection = None;
                    }
                }
                None => tokio::time::sleep(self.pause).await,
            }
        };
        runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.agent_gone.cancelled() => bail!(AGENT_GONE),
                () = self.interrupt.cancelled() => Ok(false),
                () = reason => Ok(true),
                () = tokio::time::sleep_until(deadline.into()) => Ok(false),
            }
        })
    }

    /// Writes mail out with `write`, and only if that succeeds, marks it shown and finishes.
    pub fn deliver(mut self, marks: Vec<Mark>, write: impl FnOnce() -> Result<()>) -> Result<()> {
        self.client.close_store();
        write()?;
        let shown = MarkShown { marks, by: ShownBy::Command };
        self.client.call(&Release { waiter: self.id, died: false, shown })
    }

    /// Ends the wait in good order: a known agent keeps the lease.
    pub fn finish(mut self) -> Result<()> {
        if self.client.connection.is_some() {
            self.client.call_serve(&Release {
                waiter: self.id.clone(),
                died: false,
                shown: MarkShown::default(),
            })?;
        }
        Ok(())
    }
}
