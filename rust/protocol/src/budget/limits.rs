use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// The limits on automatic work.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub live: u32,
    pub starting: u32,
    /// Starts a second.
    pub rate: f64,
    pub burst: u32,
}

impl Budget {
    pub const RATES: RangeInclusive<f64> = 0.0001..=10_000.0;

    /// What keeps to both.
    pub(crate) fn lowest(self, other: Self) -> Self {
        Self {
            live: self.live.min(other.live),
            starting: self.starting.min(other.starting),
            rate: self.rate.min(other.rate),
            burst: self.burst.min(other.burst),
        }
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self { live: 8, starting: 3, rate: 1.0, burst: 3 }
    }
}
