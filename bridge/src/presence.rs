//! Whether the operator is at the desk, and which pushes wait because of that. Pure rules: the time
//! is passed in.

use std::{mem, time::Duration};

use mship_protocol::{
    AgentId,
    requests::presence::{HeldPush, HoldReason, PresenceMode, PresenceStatus},
};

use crate::{
    Now,
    schema::{Held, PresenceRow},
};

/// How long after typing a prompt the operator counts as at the desk.
const DESK_TIME: Duration = Duration::from_mins(3);
/// How long `presence here` lasts.
const HERE_TIME: Duration = Duration::from_hours(1);
/// How long after typing a prompt the operator counts as looking at the terminal.
const TYPING_TIME: Duration = Duration::from_secs(20);
/// How long a card waits for an answer at the terminal.
pub const CARD_DELAY: Duration = Duration::from_secs(20);

/// Past this many, pushes are sent at once, so that none is dropped.
const HELD_PUSHES: usize = 256;

#[derive(Default)]
pub struct Presence {
    row: PresenceRow,
    is_changed: bool,
}

impl Presence {
    pub fn new(row: PresenceRow) -> Presence {
        Presence { row, is_changed: false }
    }

    /// The row, if it has changed since this was last called.
    pub fn take_change(&mut self) -> Option<&PresenceRow> {
        mem::take(&mut self.is_changed).then_some(&self.row)
    }

    fn edit(&mut self, edit: impl FnOnce(&mut PresenceRow)) {
        let before = self.row.clone();
        edit(&mut self.row);
        self.is_changed |= self.row != before;
    }

    pub fn reports(&self) -> bool {
        !self.row.has_no_reports
    }

    pub fn set_reports(&mut self, is_on: bool) {
        self.edit(|row| row.has_no_reports = !is_on);
    }

    pub fn mode(&self) -> PresenceMode {
        self.row.mode
    }

    pub fn set_mode(&mut self, mode: PresenceMode, now: Now) {
        self.edit(|row| {
            row.mode = mode;
            row.mode_set = now;
        });
    }

    pub fn on_typing(&mut self, now: Now) {
        self.edit(|row| row.typed = Some(now));
    }

    pub fn has_just_typed(&self, now: Now) -> bool {
        self.row.typed.is_some_and(|typed| now.remaining(TYPING_TIME, typed).is_some())
    }

    pub fn on_phone_message(&mut self) {
        self.is_changed |= self.row.typed.take().is_some();
    }

    /// How much longer the operator counts as at the desk, and why.
    fn at_desk(&self, now: Now) -> Option<(Duration, HoldReason)> {
        let typing = || Some((now.remaining(DESK_TIME, self.row.typed?)?, HoldReason::Typing));
        match self.row.mode {
            PresenceMode::Away => None,
            PresenceMode::Auto => typing(),
            PresenceMode::Here => now
                .remaining(HERE_TIME, self.row.mode_set)
                .map(|it| (it, HoldReason::Here))
                .or_else(typing),
        }
    }

    /// Holds a push if the operator is at the desk, and returns whether it has.
    pub fn hold(&mut self, held: Held) -> bool {
        let Some((_, reason)) = self.at_desk(held.at).filter(|_| self.row.held.len() < HELD_PUSHES)
        else {
            return false;
        };
        self.edit(|row| {
            row.last_held = Some(HeldPush { at: held.at.wall, reason });
            row.held.push(held);
        });
        true
    }

    /// Drops those held pushes of `agent` that have become needless.
    pub fn drop_held(&mut self, agent: &AgentId, is_needless: impl Fn(&Held) -> bool) {
        let before = self.row.held.len();
        self.row.held.retain(|held| held.agent != *agent || !is_needless(held));
        self.is_changed |= self.row.held.len() != before;
    }

    /// How long `held` has yet to wait, or none if it is due.
    fn wait_of(&self, held: &Held, now: Now) -> Option<Duration> {
        let (desk, _) = self.at_desk(now)?;
        Some(if held.is_card { desk.min(now.remaining(CARD_DELAY, held.at)?) } else { desk })
    }

    /// How long it is until [`Presence::release`] has work.
    pub fn next_wait(&self, now: Now) -> Option<Duration> {
        let lapse = (self.row.mode == PresenceMode::Here)
            .then(|| now.remaining(HERE_TIME, self.row.mode_set));
        self.row
            .held
            .iter()
            .map(|held| self.wait_of(held, now))
            .chain(lapse)
            .map(Option::unwrap_or_default)
            .min()
    }

    /// Returns the pushes that are due, oldest first, and lets `here` lapse.
    pub fn release(&mut self, now: Now) -> Vec<Held> {
        if self.next_wait(now) != Some(Duration::ZERO) {
            return Vec::new();
        }
        if self.row.mode == PresenceMode::Here
            && now.remaining(HERE_TIME, self.row.mode_set).is_none()
        {
            self.row.mode = PresenceMode::Auto;
        }
        let (due, waiting) = mem::take(&mut self.row.held)
            .into_iter()
            .partition(|it| self.wait_of(it, now).is_none());
        self.row.held = waiting;
        self.is_changed = true;
        due
    }

    pub fn status(&self, now: Now) -> PresenceStatus {
        let until = self.at_desk(now).map(|(remaining, _)| now.wall + remaining);
        let (mode, last_held) = (self.row.mode, self.row.last_held);
        PresenceStatus {
            mode,
            at_desk: until.is_some(),
            until,
            held: self.row.held.len(),
            last_held,
        }
    }
}
