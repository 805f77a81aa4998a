//! Instants that every process of one boot agrees on.

use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Nanoseconds that the machine has been awake. Neither sleep nor a step of the wall clock moves it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Instant(pub u64);

impl Instant {
    pub const NEVER: Self = Self(u64::MAX);

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)))
    }
}

/// Both clocks read together. Only plain entries and what people read use the wall clock.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    pub unix_ms: i64,
}

impl Now {
    /// Never later than the wall clock was at `earlier`, so that a search of the log by that time finds what began then.
    pub fn unix_ms_at(self, earlier: Instant) -> i64 {
        self.unix_ms.saturating_sub_unsigned(ms_rounded_up(self.instant.since(earlier)))
    }
}

pub fn ms_rounded_up(span: Duration) -> u64 {
    span.as_nanos().div_ceil(1_000_000) as u64
}
