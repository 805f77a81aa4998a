//! When another gate's waiters lose their turn. Waiters send no heartbeat, so only an unused turn gives one away.

use std::time::Duration;

use super::line::Turn;
use crate::count::State;
use crate::time::Instant;

/// A waiter that leaves its turn unused for this long is skipped.
pub const TURN_TIMEOUT: Duration = Duration::from_secs(1);
/// It is then skipped until its gate writes again, or for this long, in case the turn was only taken from it.
const SKIP_HUNG_FOR: Duration = Duration::from_secs(10);
/// A stopped gate writes nothing when it is continued, so it is looked at again this often.
const SKIP_STOPPED_FOR: Duration = Duration::from_millis(250);

/// What one gate remembers about the waiters of another.
#[derive(Debug, Default)]
pub struct Fairness {
    /// Whether something was set aside for them in the last walk down the queue.
    is_in_the_way: bool,
    /// Since when one of them could have gone, and has not.
    ready_since: Option<Instant>,
    skipped_until: Instant,
    is_hung: bool,
}

impl Fairness {
    pub fn is_in_the_way(&self) -> bool {
        self.is_in_the_way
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
        if !std::mem::take(&mut self.is_in_the_way) {
            return;
        }
        if state == State::Stopped {
            *self = Self { skipped_until: now + SKIP_STOPPED_FOR, ..Self::default() };
        } else if self.ready_since.is_some_and(|since| now.since(since) >= TURN_TIMEOUT) {
            *self = Self { skipped_until: now + SKIP_HUNG_FOR, is_hung: true, ..Self::default() };
        }
    }

    /// Until when it is skipped for having left its turn unused.
    pub fn hung_until(&self, now: Instant) -> Option<Instant> {
        (self.is_hung && self.is_skipped(now)).then_some(self.skipped_until)
    }

    /// On the word of another gate, which wrote it `at` that instant.
    pub(crate) fn take_for_hung(&mut self, until: Instant, at: Instant) {
        let until = until.min(at + SKIP_HUNG_FOR);
        if until > self.skipped_until {
            (self.skipped_until, self.is_hung) = (until, true);
        }
    }

    pub(crate) fn is_skipped(&self, now: Instant) -> bool {
        self.skipped_until > now
    }

    /// A gate that writes is not hung.
    pub(crate) fn note_write(&mut self) {
        (self.ready_since, self.skipped_until) = (None, Instant(0));
    }

    /// With the best turn that a walk found for any of its waiters.
    pub(super) fn note_turn(&mut self, turn: Turn, now: Instant) {
        self.is_in_the_way = turn != Turn::Blocked;
        self.ready_since = (turn == Turn::Ready).then(|| self.ready_since.unwrap_or(now));
    }
}
