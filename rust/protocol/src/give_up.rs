//! When a request stops trying again. Each retry of an admission is counted here, so every request ends.
//!
//! Giving up never skips the check of the cap. It only settles for the decision on the last listing.

use std::time::Duration;

use crate::budget::PROMPT;
use crate::fail_open::Health;

const MAX_COLLISIONS: u32 = 24;
/// On a machine where every attempt is slow, more retries would only make them slower.
const MAX_STALLS: u32 = 2;
const MAX_SECOND_LOOKS: u32 = 3;
const MAX_STEPS_BACK: u32 = 5;
/// One file is busy for under a second. This bounds a run of them.
const MAX_POSTPONEMENTS: u32 = 1000;
/// Between tries at a file that another program has open.
pub const BUSY_PAUSE: Duration = Duration::from_millis(1);
/// The pause after a collision is random, up to a span that starts here and doubles.
const FIRST_JITTER: Duration = Duration::from_micros(100);
const LAST_JITTER: Duration = Duration::from_micros(12_800);
/// The same for the pause before a request joins a crowd of racers.
const FIRST_STEP_BACK: Duration = Duration::from_millis(4);
/// Another gate's claim that is younger than this may yet be taken back.
pub const CLAIM_SETTLES: Duration = Duration::from_millis(3);

#[derive(Clone, Copy, Debug, Default)]
pub struct Tries {
    /// Claims that were taken back although there was room afterwards.
    collisions: u32,
    /// Claims that were taken back because their attempt was slow.
    stalls: u32,
    /// Refusals that were put off to see whether another gate's claim stands.
    second_looks: u32,
    /// Attempts that were put off for a crowd of racers.
    steps_back: u32,
    /// Attempts that met a busy file.
    postponements: u32,
}

impl Tries {
    /// A request that has waited meets new rivals.
    pub fn start_over(&mut self) {
        *self = Self { stalls: self.stalls, ..Self::default() };
    }

    /// Whether this attempt must come to an answer.
    pub fn is_last(&self) -> bool {
        self.collisions >= MAX_COLLISIONS
    }

    /// Counts a claim that was withdrawn although there was room afterwards. Returns whether the request may race again.
    pub fn collide(&mut self) -> bool {
        self.collisions += 1;
        self.collisions <= MAX_COLLISIONS
    }

    /// A token is dated from the beginning of its attempt, so part of it has come back by the end of a slow one.
    /// Returns whether an attempt that `took` so long is made again.
    pub(crate) fn repeats_after_stall(&mut self, took: Duration) -> bool {
        let repeats = took > PROMPT && self.stalls < MAX_STALLS && !self.is_last();
        self.stalls += u32::from(repeats);
        repeats
    }

    /// How long to put off a refusal that hangs on another gate's claim; `None` if it is final.
    pub fn second_look(&mut self) -> Option<Duration> {
        self.second_looks += 1;
        (self.second_looks <= MAX_SECOND_LOOKS).then_some(CLAIM_SETTLES / MAX_SECOND_LOOKS)
    }

    /// How long to stay out of a crowded race; `None` once the request has stayed out for long enough.
    pub fn step_back(&mut self, random: u32) -> Option<Duration> {
        self.steps_back += 1;
        (self.steps_back <= MAX_STEPS_BACK).then(|| part_of(FIRST_STEP_BACK * (1 << self.steps_back), random))
    }

    pub fn postpone(&mut self) {
        self.postponements += 1;
    }

    /// A ledger that is always busy is as good as unusable.
    pub fn weigh(&self, health: Health) -> Health {
        if health == Health::Busy && self.postponements >= MAX_POSTPONEMENTS {
            Health::Unusable
        } else {
            health
        }
    }

    /// Racers that withdrew together would collide again if they came back together.
    pub fn jitter(&self, random: u32) -> Duration {
        let span = FIRST_JITTER.saturating_mul(1 << self.collisions.min(16)).min(LAST_JITTER);
        part_of(span, random)
    }
}

fn part_of(span: Duration, random: u32) -> Duration {
    span.mul_f64(f64::from(random) / f64::from(u32::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_races_24_times_more_with_pauses_that_double() {
        let mut tries = Tries::default();
        for _ in 0..2 {
            let retry =
                |_| tries.collide().then(|| (tries.jitter(u32::MAX / 2 + 1).as_micros(), tries.is_last()));
            let (pauses, is_last): (Vec<_>, Vec<_>) = (0..99).map_while(retry).unzip();
            assert_eq!((&pauses[..8], pauses.len()), (&[100, 200, 400, 800, 1600, 3200, 6400, 6400][..], 24));
            assert_eq!(is_last[22..], [false, true]);
            tries.start_over();
        }
    }

    #[test]
    fn a_slow_attempt_is_made_again_twice_however_often_the_request_waits() {
        let (mut tries, slow) = (Tries::default(), PROMPT + Duration::from_nanos(1));
        assert_eq!(
            [PROMPT, slow, slow, slow].map(|took| tries.repeats_after_stall(took)),
            [false, true, true, false]
        );
        tries.start_over();
        assert!(!tries.repeats_after_stall(slow));
        assert!(!Tries { collisions: MAX_COLLISIONS, ..Tries::default() }.repeats_after_stall(slow));
    }

    #[test]
    fn a_request_stays_out_of_a_crowd_five_times_with_pauses_that_double() {
        let mut tries = Tries::default();
        let pauses = (0..9).map_while(|_| Some(tries.step_back(u32::MAX)?.as_millis()));
        assert_eq!(Vec::from_iter(pauses), [8, 16, 32, 64, 128]);
    }

    #[test]
    fn a_refusal_is_put_off_three_times() {
        let mut tries = Tries::default();
        assert_eq!(Vec::from_iter((0..9).map_while(|_| tries.second_look())), [Duration::from_millis(1); 3]);
    }

    #[test]
    fn a_ledger_that_is_always_busy_is_given_up() {
        let mut tries = Tries::default();
        (1..1000).for_each(|_| tries.postpone());
        assert_eq!(tries.weigh(Health::Busy), Health::Busy);
        tries.postpone();
        assert_eq!(
            [Health::Busy, Health::Usable].map(|it| tries.weigh(it)),
            [Health::Unusable, Health::Usable]
        );
    }
}
