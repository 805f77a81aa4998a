//! How often a gate measures its own slots, to learn their peaks.

use std::time::Duration;

const OFTEN: Duration = Duration::from_millis(250);
const RARELY: Duration = Duration::from_secs(10);
/// All gates together spend one part in this many of a core.
const THRIFT: u32 = 200;
/// Waking up and writing, which a sample's own time leaves out.
const OVERHEAD: Duration = Duration::from_micros(100);

#[derive(Debug, Default)]
pub struct Sampling {
    /// What the last few samples took. The least counts: the others were the first, or were interrupted.
    took: [Duration; 3],
    /// How many may be taking samples.
    gates: u32,
}

impl Sampling {
    pub fn note(&mut self, took: Duration, gates: u32) {
        let [_, before_last, last] = self.took;
        *self = Self { took: [before_last, last, took + OVERHEAD], gates };
    }

    pub fn pause(&self) -> Duration {
        let usual = self.took.into_iter().min().unwrap_or_default();
        usual.saturating_mul(THRIFT.saturating_mul(self.gates)).clamp(OFTEN, RARELY)
    }
}
