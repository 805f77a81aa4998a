//! How often a gate measures its own slots, to learn their peaks.

use std::time::Duration;

use super::learning::MATURE_AFTER;

/// For a young slot whose size is learned.
const AT_FIRST: Duration = Duration::from_millis(20);
const OFTEN: Duration = Duration::from_millis(250);
const RARELY: Duration = Duration::from_secs(60);
/// All gates together spend one part in this many of a core.
const THRIFT: u32 = 300;
/// While a size is learned from a young slot, its gate alone may spend one part in this many.
const THRIFT_AT_FIRST: u32 = 20;
/// The same two limits for the slower reading that divides shared pages among their processes.
const SHARED_PAGES_THRIFT: u32 = 500;
const SHARED_PAGES_THRIFT_AT_FIRST: u32 = 50;
/// Waking up and writing, which a sample's own time leaves out.
const OVERHEAD: Duration = Duration::from_micros(100);

#[derive(Debug)]
pub struct Sampling {
    /// What the last few samples took. The least counts: the others were the first, or were interrupted.
    took: [Duration; 3],
    pause: Duration,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { took: [Duration::MAX; 3], pause: OFTEN }
    }
}

impl Sampling {
    /// `gates` is how many may be taking samples. The pause at most doubles, so a short job is seen late in its life.
    pub fn note(&mut self, took: Duration, gates: u32) {
        let [_, before_last, last] = self.took;
        self.took = [before_last, last, took + OVERHEAD];
        let thrifty = before_last.min(last).min(took + OVERHEAD).saturating_mul(THRIFT.saturating_mul(gates));
        self.pause = thrifty.min(self.pause * 2).clamp(OFTEN, RARELY);
    }

    /// A gate may spend one part in so many of its time on telling shared pages apart. That is more while a size is
    /// learned from a slot of a low `age`.
    pub fn closely(gates: u32, age: Option<Duration>) -> u32 {
        let while_learning = age.map_or(u32::MAX, |age| {
            SHARED_PAGES_THRIFT_AT_FIRST.saturating_mul(1 + (age.as_secs() / 4) as u32)
        });
        SHARED_PAGES_THRIFT.saturating_mul(gates).min(while_learning)
    }

    pub fn pause(&self) -> Duration {
        self.pause
    }

    /// The same if a size is learned from a slot of this `age`. A job may grow until it ends, and a quarter is added to its
    /// peak, so the pause is at most a quarter of its age. Over a long life that makes only a few hundred samples.
    pub fn pause_for_learning(&self, age: Duration) -> Duration {
        let took = self.took.into_iter().min().filter(|it| *it != Duration::MAX).unwrap_or_default();
        let until_mature = MATURE_AFTER.checked_sub(age).unwrap_or(Duration::MAX);
        let wanted = (age / 4).clamp(AT_FIRST, OFTEN).max(age / 16).min(until_mature);
        wanted.max(took.saturating_mul(THRIFT_AT_FIRST)).min(self.pause)
    }
}
