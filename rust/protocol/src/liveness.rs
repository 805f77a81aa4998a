//! When another gate's waiters lose their turn. Waiters send no heartbeat, so the only sign of a hung gate is a turn
//! that it leaves unused.

use std::time::Duration;

use crate::count::State;
use crate::time::Instant;

/// A waiter that leaves its turn unused for this long is skipped.
pub const TURN_TIMEOUT: Duration = Duration::from_secs(1);
/// It is then skipped until its gate writes again, or for this long, in case the turn was only taken from it.
const SKIP_HUNG_FOR: Duration = Duration::from_secs(10);
/// A stopped gate writes nothing when it is continued, so it is examined again this often.
const SKIP_STOPPED_FOR: Duration = Duration::from_millis(250);

/// How a waiter affects those behind it. The later in this list, the more is set aside for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It could not go, and holds up nobody.
    #[default]
    Blocked,
    /// It could not go yet, and what comes free is kept for it.
    Gathering,
    /// It could go now.
    Ready,
}

/// What one gate remembers about the waiters of another.
#[derive(Debug, Default)]
pub struct Liveness {
    /// The highest among its waiters, in the last walk down the queue.
    standing: Standing,
    /// Since when one of them could have gone, and has not.
    ready_since: Option<Instant>,
    skipped_until: Instant,
    is_hung: bool,
}

impl Liveness {
    pub fn note_standing(&mut self, standing: Standing, now: Instant) {
        self.standing = standing;
        self.ready_since = (standing == Standing::Ready).then(|| self.ready_since.unwrap_or(now));
    }

    pub fn is_in_the_way(&self) -> bool {
        self.standing != Standing::Blocked
    }

    /// Whether one of its waiters could go, and has not yet been given up on.
    pub fn has_unused_turn(&self) -> bool {
        self.ready_since.is_some()
    }

    /// For when the turn may have been taken from the waiter, unseen, since it became ready.
    pub fn restart_timeout(&mut self, now: Instant) {
        self.ready_since = self.ready_since.map(|_| now);
    }

    /// Begins to skip a gate that is in the way and cannot use its turn. `state` is from a probe just now.
    pub fn skip_if_absent(&mut self, state: State, now: Instant) {
        let is_stopped = self.is_in_the_way() && state == State::Stopped;
        let is_hung = self.ready_since.is_some_and(|since| now.since(since) >= TURN_TIMEOUT);
        if is_stopped {
            *self = Self { skipped_until: now + SKIP_STOPPED_FOR, ..Self::default() };
        } else if is_hung {
            *self = Self { skipped_until: now + SKIP_HUNG_FOR, is_hung, ..Self::default() };
        }
    }

    pub fn skipped_until(&self) -> Instant {
        self.skipped_until
    }

    /// Until when it is skipped for having left its turn unused.
    pub(crate) fn hung_until(&self, now: Instant) -> Option<Instant> {
        (self.is_hung && self.skipped_until > now).then_some(self.skipped_until)
    }

    /// On the word of another gate, which wrote it `at` that instant.
    pub(crate) fn take_for_hung(&mut self, until: Instant, at: Instant) {
        let until = until.min(at + SKIP_HUNG_FOR);
        if until > self.skipped_until {
            (self.skipped_until, self.is_hung) = (until, true);
        }
    }

    /// A gate that writes is not hung.
    pub(crate) fn note_write(&mut self) {
        (self.ready_since, self.skipped_until) = (None, Instant(0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at_ms;

    fn at(ms: u64) -> Instant {
        at_ms(ms).instant
    }

    fn skipped_after(standings: &[(Standing, u64)], state: State, now_ms: u64) -> Liveness {
        let mut liveness = Liveness::default();
        standings.iter().for_each(|(standing, ms)| liveness.note_standing(*standing, at(*ms)));
        liveness.skip_if_absent(state, at(now_ms));
        liveness
    }

    #[test]
    fn a_stopped_gate_is_skipped_for_a_moment_if_it_is_in_the_way() {
        let stopped = |standing| skipped_after(&[(standing, 0)], State::Stopped, 10);
        assert_eq!(
            [Standing::Gathering, Standing::Blocked].map(|it| stopped(it).skipped_until()),
            [at(260), at(0)]
        );
        assert_eq!(stopped(Standing::Ready).hung_until(at(10)), None);
    }

    #[test]
    fn a_gate_is_hung_once_it_has_left_its_turn_for_a_second_on_end() {
        let (ready, gathering) = (|ms| (Standing::Ready, ms), (Standing::Gathering, 5));
        let hung = skipped_after(&[ready(0), ready(500)], State::Running, 1000);
        assert_eq!([10_999, 11_000].map(|ms| hung.hung_until(at(ms))), [Some(at(11_000)), None]);
        assert!(!hung.has_unused_turn() && !hung.is_in_the_way());
        let mut slow = skipped_after(&[ready(0), gathering, ready(10)], State::Running, 1009);
        assert!(slow.has_unused_turn() && slow.is_in_the_way());
        slow.restart_timeout(at(20));
        slow.skip_if_absent(State::Running, at(1019));
        assert_eq!(slow.skipped_until(), at(0));
    }

    #[test]
    fn the_word_of_another_gate_holds_for_ten_seconds_and_shortens_nothing() {
        let mut liveness = skipped_after(&[(Standing::Ready, 0)], State::Stopped, 0);
        liveness.take_for_hung(at(250), at(0));
        assert_eq!((liveness.skipped_until(), liveness.hung_until(at(0))), (at(250), None));
        liveness.take_for_hung(Instant::NEVER, at(1));
        assert_eq!(liveness.hung_until(at(0)), Some(at(10_001)));
    }
}
