//! How often a gate measures its own slots, to learn their peaks.

use std::time::Duration;

const OFTEN: Duration = Duration::from_millis(250);
const RARELY: Duration = Duration::from_secs(60);
/// All gates together spend one part in this many of a core.
const THRIFT: u32 = 300;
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

    pub fn pause(&self) -> Duration {
        self.pause
    }
}
