//! What the tests of several modules start from.

use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};

use crate::{Ask, Attempt, Budget, Charge, Conditions, Instant, Mode, Now, OnLedgerError, Usage};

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
    Conditions { limit, budget, mode, paused: false, critical: false, user_starting: 0, usage, owed: 0 }
}

/// An interactive request that does not queue, made and attempted at `now`.
pub fn attempt_at(now: Now) -> Attempt<'static> {
    let ask = Ask { intent: None, charge: Charge::Interactive, weight: 1, queues: false, remaining: SECOND };
    Attempt { ask, since: now.instant, label: None, now, on_ledger_error: OnLedgerError::Local }
}
