//! The pool's token bucket, rebuilt from what the entries publish. All of it is integer arithmetic.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::limits::Budget;
use crate::time::{Instant, Now};

/// Debts are counted in billionths of a token.
pub const TOKEN: u64 = 1_000_000_000;
/// An attempt that takes longer may have missed a debt that was repaid and removed meanwhile.
pub const PROMPT: Duration = Duration::from_millis(20);
/// Of a plain entry's admits, only this many count, and only for this long.
pub const PLAIN_ADMITS: usize = 64;
pub const PLAIN_WINDOW_MS: i64 = 10_000;
/// An admit further ahead than this was written before the wall clock stepped back.
const PLAIN_SKEW_MS: i64 = 1_000;

/// What the whole pool owed just after an owner's last admit. Tokens are published rather than a time, so that
/// each reader drains them at its own rate and a slow gate cannot lock out a fast one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub at: Instant,
    pub owed: u64,
    /// The last plain admit that `owed` includes, in Unix milliseconds.
    #[serde(default)]
    pub plain_until: i64,
}

impl Checkpoint {
    /// A racer's checkpoint can be a little ahead of a clock that was read before its file, but not of one that was
    /// read after. One that is far ahead is from another boot, and would lock the pool until then.
    pub(crate) fn is_plausible(self, now: Instant) -> bool {
        self.at <= now + Duration::from_secs(1)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    /// Nanoseconds for one token to come.
    interval: u64,
    size: u64,
}

impl Bucket {
    pub fn of(budget: &Budget) -> Self {
        let interval = ((1e9 / budget.rate).ceil() as u64).max(1);
        Self { interval, size: u64::from(budget.burst) * TOKEN }
    }

    /// What the pool owes at `now`: the worst of the checkpoints, each with the plain admits that it has not seen
    /// replayed on top. `admits` is sorted, and filtered with [`is_recent`].
    pub(crate) fn owed(
        &self,
        checkpoints: impl Iterator<Item = Checkpoint>,
        admits: &[i64],
        now: Now,
    ) -> u64 {
        let untouched = Checkpoint { at: Instant(0), owed: 0, plain_until: i64::MIN };
        checkpoints.chain([untouched]).map(|from| self.replay(from, admits, now)).max().unwrap_or(0)
    }

    fn replay(&self, from: Checkpoint, admits: &[i64], now: Now) -> u64 {
        let (mut at, mut owed) = (from.at, from.owed.min(self.size));
        let clock_stepped = from.plain_until > now.unix_ms.saturating_add(PLAIN_SKEW_MS);
        for admit in admits.iter().filter(|admit| clock_stepped || **admit > from.plain_until) {
            let ago = now.unix_ms.saturating_sub(*admit).max(0) as u64;
            let when = at.max(Instant(now.instant.0.saturating_sub(ago.saturating_mul(1_000_000))));
            owed = (self.drain(owed, at, when) + TOKEN).min(self.size);
            at = when;
        }
        self.drain(owed, at, now.instant)
    }

    /// A racer's checkpoint may be later than `to`. It then weighs more, so that it is never taken for one
    /// that was already seen.
    fn drain(&self, owed: u64, from: Instant, to: Instant) -> u64 {
        let refill = scale(from.0.abs_diff(to.0), TOKEN, self.interval);
        if from <= to { owed.saturating_sub(refill) } else { owed.saturating_add(refill) }
    }

    /// How long until a bucket that owes `owed` has a token; zero if it has one.
    pub(crate) fn wait(&self, owed: u64) -> Duration {
        match owed.saturating_add(TOKEN).saturating_sub(self.size) {
            0 => Duration::ZERO,
            missing => Duration::from_nanos(scale(missing, self.interval, TOKEN).saturating_add(1)),
        }
    }

    /// Whether a checkpoint may leave the ledger. An attempt that is under way judges by the instant at which it
    /// began, when more was owed, so a repaid checkpoint stays for as long as a prompt attempt can take.
    pub fn is_repaid(&self, checkpoint: Checkpoint, now: Instant) -> bool {
        let began = Instant(now.0.saturating_sub(self.interval.min(PROMPT.as_nanos() as u64)));
        self.drain(checkpoint.owed.min(self.size), checkpoint.at, began) == 0
    }

    pub fn tokens(&self, owed: u64) -> f64 {
        self.size.saturating_sub(owed) as f64 / TOKEN as f64
    }
}

/// Whether an admit of a plain entry still counts.
pub fn is_recent(admit: i64, now_ms: i64) -> bool {
    (-PLAIN_SKEW_MS..=PLAIN_WINDOW_MS).contains(&now_ms.saturating_sub(admit))
}

fn scale(value: u64, by: u64, over: u64) -> u64 {
    u64::try_from(u128::from(value) * u128::from(by) / u128::from(over)).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::{self, at_ms};

    fn bucket(rate: f64, burst: u32) -> Bucket {
        Bucket::of(&Budget { rate, burst, ..Budget::default() })
    }

    proptest! {
        #![proptest_config(fixtures::cases(200))]

        #[test]
        fn gates_that_share_checkpoints_keep_to_the_rate_and_use_it(
            rate in 0.05..20.0,
            burst in 1..25u32,
            takers in prop::collection::vec(0..8usize, 1..64),
        ) {
            let (bucket, mut gates, mut starts) = (bucket(rate, burst), [None; 8], Vec::new());
            for ms in 1_000..31_000 {
                let owed = bucket.owed(gates.iter().flatten().copied(), &[], at_ms(ms));
                if bucket.wait(owed).is_zero() {
                    let taken = Checkpoint { at: at_ms(ms).instant, owed: owed + TOKEN, plain_until: 0 };
                    gates[takers[starts.len() % takers.len()]] = Some(taken);
                    starts.push(ms as f64 / 1000.0);
                }
            }
            for (first, from) in starts.iter().enumerate() {
                for (more, to) in starts[first..].iter().enumerate() {
                    prop_assert!((more + 1) as f64 <= f64::from(burst) + rate * (to - from) + 1e-6);
                }
            }
            prop_assert!(starts.len() as f64 >= 0.97 * (f64::from(burst) + rate * 30.0) - 1.0);
        }
    }

    proptest! {
        #![proptest_config(fixtures::cases(2000))]

        #[test]
        fn the_token_comes_when_wait_says(magnitude in -4.0..4.0, burst in 1..50u32, left in 0..TOKEN / 2) {
            let bucket = bucket(10f64.powf(magnitude), burst);
            let from = Checkpoint { at: Instant(7), owed: bucket.size - left, plain_until: 0 };
            let wait = bucket.wait(from.owed);
            let owed_after = |span| bucket.drain(from.owed, from.at, from.at + span);
            prop_assert!(bucket.wait(owed_after(wait)).is_zero());
            prop_assert!(!bucket.wait(owed_after(wait.mul_f64(0.99))).is_zero());
        }
    }

    #[test]
    fn a_reader_applies_its_own_rate_and_burst() {
        let slow = Checkpoint { at: at_ms(1000).instant, owed: 20 * TOKEN, plain_until: 0 };
        let fast = bucket(100.0, 3);
        assert_eq!(fast.owed([slow].into_iter(), &[], at_ms(1000)), 3 * TOKEN);
        assert_eq!(fast.owed([slow].into_iter(), &[], at_ms(1030)), 0);
    }

    #[test]
    fn plain_admits_are_replayed_once() {
        let (bucket, now) = (bucket(1.0, 5), at_ms(60_000));
        let admits = [now.unix_ms - 500, now.unix_ms];
        assert_eq!(bucket.owed([].into_iter(), &admits, now), TOKEN * 3 / 2);
        let saw_first = Checkpoint { at: at_ms(59_500).instant, owed: 2 * TOKEN, plain_until: admits[0] };
        assert_eq!(bucket.owed([saw_first].into_iter(), &admits, now), TOKEN * 5 / 2);
    }

    #[test]
    fn a_flood_of_plain_admits_leaves_no_debt_beyond_the_burst() {
        let now = at_ms(60_000);
        assert_eq!(bucket(1.0, 3).owed([].into_iter(), &[now.unix_ms; 64], now), 3 * TOKEN);
    }

    #[test]
    fn a_racers_later_debt_weighs_more_and_a_repaid_one_stays_for_a_prompt_attempt() {
        let (bucket, from) =
            (bucket(1.0, 3), Checkpoint { at: at_ms(1000).instant, owed: TOKEN, plain_until: 0 });
        assert_eq!(bucket.owed([from].into_iter(), &[], at_ms(500)), TOKEN * 3 / 2);
        assert_eq!([2019, 2020].map(|ms| bucket.is_repaid(from, at_ms(ms).instant)), [false, true]);
        assert_eq!(bucket.tokens(TOKEN / 2), 2.5);
    }

    #[test]
    fn after_the_wall_clock_steps_back_no_admit_passes_for_one_already_seen() {
        let now = at_ms(60_000);
        let owed = |ahead| {
            let from = Checkpoint { at: now.instant, owed: TOKEN, plain_until: now.unix_ms + ahead };
            bucket(1.0, 5).owed([from].into_iter(), &[now.unix_ms], now)
        };
        assert_eq!([1000, 1001].map(owed), [TOKEN, 2 * TOKEN]);
    }

    #[test]
    fn old_and_far_future_admits_do_not_count() {
        assert!(is_recent(90_000, 100_000) && is_recent(100_500, 100_000));
        assert!(
            !is_recent(89_999, 100_000) && !is_recent(3_700_000, 100_000) && !is_recent(i64::MIN, 100_000)
        );
    }
}
