//! What every property test runs with.

use proptest::test_runner::{Config, RngSeed};

/// The seed is fixed, so a failure comes back at each run and needs no file to remember it.
pub fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
