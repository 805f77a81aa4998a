//! What the tests of several modules start from.

use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};

use crate::{
    Ask, Attempt, Budget, Charge, Child, Conditions, Entry, Instant, Loan, Member, Mode, Nest, Nested, Now,
    OnLedgerError, OwnerId, Process, Slot, SlotName, State, Usage,
};

pub const SECOND: Duration = Duration::from_secs(1);

/// The seed is fixed, so a failure comes back at each run and needs no file to remember it.
pub fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn at_ms(ms: u64) -> Now {
    Now { instant: Instant(ms * 1_000_000), unix_ms: 1_790_000_000_000 + ms as i64 }
}

pub fn weighing(in_use: u32) -> Usage {
    Usage { in_use, ..Usage::default() }
}

/// An empty pool with the default budget.
pub fn idle(limit: u32) -> Conditions {
    let (budget, mode, usage) = (Budget::default(), Mode::Enforce, Usage::default());
    Conditions { limit, budget, mode, paused: None, critical: false, user_starting: 0, usage, owed: 0 }
}

/// An interactive request that does not queue, made and attempted at `now`.
pub fn attempt_at(now: Now) -> Attempt<'static> {
    let ask = Ask {
        intent: None,
        charge: Charge::Interactive,
        weight: 1,
        queues: false,
        defers: true,
        remaining: SECOND,
    };
    Attempt {
        ask,
        max_weight: 1,
        memory: None,
        since: now.instant,
        label: None,
        now,
        on_ledger_error: OnLedgerError::Local,
    }
}

/// Of the slot of a [`program`].
pub fn name(pid: u32) -> SlotName {
    SlotName { pid, start: 5, since: Instant(pid.into()) }
}

/// A command's slot, which is the older the lower its pid. With `lenders`, all of it is borrowed.
pub fn program(pid: u32, weight: u32, lenders: &[u32]) -> Slot {
    let loan = Loan { units: weight, from: lenders.iter().copied().map(name).collect() };
    Slot {
        program: Some(Child { pid, start: 5, group: None }),
        loan: Some(loan).filter(|_| !lenders.is_empty()),
        starting: None,
        ..Slot::starting(Instant(pid.into()), weight, Charge::Interactive, None)
    }
}

pub fn holding<const N: usize>(slots: [Slot; N]) -> Entry {
    Entry { slots: Some(slots.into()), ..Entry::default() }
}

pub fn running(entry: &Entry) -> Member<'_> {
    Member {
        id: OwnerId::Gate { process: Process { pid: 7, start: 5 }, scope: 0 },
        state: State::Running,
        entry,
    }
}

/// For a request that was made at 100, and whose stem is "own".
pub fn nest_of(others: &[Member<'_>], ancestors: &[u32]) -> Option<Nest> {
    let (own, ancestors) = (Entry::default(), ancestors.iter().map(|pid| Process { pid: *pid, start: 5 }));
    let nested =
        Nested { ancestors: &ancestors.collect::<Vec<_>>(), stem: "own", scope: 0, since: Instant(100) };
    Nest::find(&nested, &[&[running(&own)], others].concat())
}

pub fn nest_among(entries: &[Entry], ancestors: &[u32]) -> Option<Nest> {
    nest_of(&entries.iter().map(running).collect::<Vec<_>>(), ancestors)
}
