//! The verdict table, and the cap that is held against it.

use std::time::Duration;

use serde::Serialize;

use crate::budget::{Bucket, Budget, Charge};
use crate::request::Policy;
use crate::usage::Usage;

/// How many user-charged slots may be starting in one gate.
pub const USER_STARTING: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Enforce,
    /// The table's verdict is only counted. The cap still holds.
    Observe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paused {
    Gate,
    /// Whether or not the gate is too.
    Pool,
}

/// The gate and its pool at one instant.
#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    pub limit: u32,
    pub budget: Budget,
    pub mode: Mode,
    pub paused: Option<Paused>,
    pub critical: bool,
    pub user_starting: u32,
    pub usage: Usage,
    /// What the pool's bucket owes.
    pub owed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Reason {
    HostCap,
    LiveCap,
    Paused,
    Pressure,
    /// To a program it is pressure like any other.
    Memory,
    Deadline,
    Deadlock,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::HostCap => "host_cap",
            Self::LiveCap => "live_cap",
            Self::Paused => "paused",
            Self::Pressure | Self::Memory => "pressure",
            Self::Deadline => "deadline",
            Self::Deadlock => "deadlock",
        }
    }
}

impl From<Reason> for &str {
    fn from(reason: Reason) -> Self {
        reason.name()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: Reason,
    /// A deferral, which only a client that declared its intent can handle.
    pub deferred: bool,
    pub at_cap: bool,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitReason {
    Cap,
    Live,
    Starting,
    Token(Duration),
    Pressure,
    Resume(Paused),
    Memory,
    UserStarting,
}

impl WaitReason {
    /// Whether only the waiter's own gate can see it.
    pub(crate) fn is_local(self) -> bool {
        matches!(self, Self::Pressure | Self::Resume(Paused::Gate) | Self::UserStarting)
    }

    /// Whether only the end of another slot can end the wait.
    pub(crate) fn is_for_room(self) -> bool {
        matches!(self, Self::Cap | Self::Live)
    }

    /// As status and the log give it. Where a refusal has the same cause, it has the same name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cap => Reason::HostCap.name(),
            Self::Live => Reason::LiveCap.name(),
            Self::Starting | Self::UserStarting => "starting",
            Self::Token(_) => "rate",
            Self::Pressure => Reason::Pressure.name(),
            Self::Resume(_) => Reason::Paused.name(),
            Self::Memory => "memory",
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Cap => "a free slot",
            Self::Live => "automatic work to end",
            Self::Starting => "automatic work to finish starting",
            Self::Token(_) => "the rate of automatic starts",
            Self::Pressure => "the pressure to fall",
            Self::Resume(_) => "the pause to be lifted",
            Self::Memory => "memory",
            Self::UserStarting => "resumed sessions to finish starting",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Go { spends_token: bool },
    Wait(WaitReason),
    Refuse(Refusal),
}

/// For a request that wants nothing.
impl Default for Verdict {
    fn default() -> Self {
        Self::Go { spends_token: false }
    }
}

impl Verdict {
    pub fn is_go(self) -> bool {
        matches!(self, Self::Go { .. })
    }

    /// For a request that the pool would let go, and that finds no room for its memory.
    pub fn without_memory(policy: &Policy) -> Self {
        if policy.may_queue() {
            return Self::Wait(WaitReason::Memory);
        }
        let deferred = policy.is_deferrable() && policy.charge == Charge::Automatic;
        Self::Refuse(Refusal { reason: Reason::Memory, deferred, at_cap: false, retry_after: None })
    }

    pub fn lacks_memory(self) -> bool {
        matches!(self, Self::Wait(WaitReason::Memory) | Self::Refuse(Refusal { reason: Reason::Memory, .. }))
    }

    /// Whether other slots are all that is in the way, so that a loan would help.
    pub fn lacks_room(self) -> bool {
        match self {
            Self::Go { .. } => false,
            Self::Wait(reason) => reason.is_for_room(),
            Self::Refuse(refusal) => matches!(refusal.reason, Reason::HostCap | Reason::LiveCap),
        }
    }
}

impl Conditions {
    /// Applies the table, unless the gate only observes, and then the cap.
    pub fn verdict(&self, policy: &Policy, weight: u32) -> Verdict {
        with_cap(policy, weight, self)
    }

    /// The first row of the table that matches, before the cap and whatever the mode.
    pub fn table_verdict(&self, policy: &Policy, weight: u32) -> Verdict {
        table(policy, weight, self)
    }
}

fn with_cap(policy: &Policy, weight: u32, now: &Conditions) -> Verdict {
    let verdict = if now.mode == Mode::Observe { go(policy, now) } else { table(policy, weight, now) };
    if matches!(verdict, Verdict::Refuse(_)) || !is_over_cap(weight, now) {
        return verdict;
    }
    if policy.may_queue() {
        // The wait for a token or for the gate's own state must stay visible: it decides whom a waiter holds up.
        return if matches!(verdict, Verdict::Wait(_)) { verdict } else { Verdict::Wait(WaitReason::Cap) };
    }
    let deferred = policy.is_declared() && policy.charge != Charge::Interactive;
    let reason = if deferred { Reason::LiveCap } else { Reason::HostCap };
    Verdict::Refuse(Refusal { reason, deferred, at_cap: true, retry_after: None })
}

fn table(policy: &Policy, weight: u32, now: &Conditions) -> Verdict {
    let refuse = |reason, retry_after| {
        let at_cap = is_over_cap(weight, now);
        Verdict::Refuse(Refusal { reason, deferred: policy.is_declared(), at_cap, retry_after })
    };
    match policy.charge {
        Charge::Interactive => return go(policy, now),
        Charge::User if now.user_starting < USER_STARTING || policy.is_due() => return go(policy, now),
        Charge::User => return Verdict::Wait(WaitReason::UserStarting),
        Charge::Automatic => {}
    }
    if now.critical {
        let gives_up = (policy.is_declared() && !policy.stays()) || policy.is_due();
        return if gives_up { refuse(Reason::Pressure, None) } else { Verdict::Wait(WaitReason::Pressure) };
    }
    if let Some(paused) = now.paused.filter(|_| policy.is_deferrable()) {
        return if policy.stays() {
            Verdict::Wait(WaitReason::Resume(paused))
        } else {
            refuse(Reason::Paused, None)
        };
    }
    if policy.is_deferrable() && now.usage.automatic >= now.budget.live {
        return if policy.may_queue() {
            Verdict::Wait(WaitReason::Live)
        } else {
            refuse(Reason::LiveCap, None)
        };
    }
    let token_in = Bucket::of(&now.budget).wait(now.owed);
    let may_start = now.usage.starting < now.budget.starting;
    if may_start && token_in.is_zero() {
        return go(policy, now);
    }
    if policy.is_due() || (may_start && token_in > policy.remaining) {
        let retry_after = Some(token_in).filter(|wait| !wait.is_zero());
        return if policy.is_deferrable() { refuse(Reason::Deadline, retry_after) } else { go(policy, now) };
    }
    Verdict::Wait(if may_start { WaitReason::Token(token_in) } else { WaitReason::Starting })
}

/// An automatic go spends a token if there is one, and leaves no debt if there is none.
fn go(policy: &Policy, now: &Conditions) -> Verdict {
    let spends_token = policy.charge == Charge::Automatic && Bucket::of(&now.budget).wait(now.owed).is_zero();
    Verdict::Go { spends_token }
}

fn is_over_cap(weight: u32, now: &Conditions) -> bool {
    now.usage.in_use.saturating_add(weight) > now.limit
}

#[cfg(test)]
mod tests;
