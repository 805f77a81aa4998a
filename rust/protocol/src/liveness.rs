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
