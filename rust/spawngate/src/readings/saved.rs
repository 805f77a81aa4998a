//! What an operator has saved for the gate's pool.

use std::time::Duration;

use spawngate_protocol::{Instant, Overrides, PoolPause};
use spawngate_system::Location;

use crate::stored::Saved;

/// The keeper reads them this often.
const PERIOD: Duration = Duration::from_secs(2);
/// A little longer than that.
const LASTS: Duration = Duration::from_millis(2500);

/// Their folder is looked up again when this changes: a gate that had no descriptors may have misread the machine and
/// the user's home.
#[derive(Clone)]
pub struct SavedKey {
    pub location: Location,
    /// How often an error of the ledger has ended.
    pub recoveries: u32,
}

#[derive(Default)]
pub struct SavedSettings {
    values: Saved,
    key: Option<SavedKey>,
    read_at: Instant,
    /// Until then a request need not read them itself.
    fresh_until: Instant,
    /// They, or the ledger, have changed since the two were compared.
    may_need_copying: bool,
    /// The ledger's copy, when it was last compared with them.
    seen_copy: Option<Overrides>,
    /// The copies that a ledger had when it was removed, until they are put back.
    lost_copies: Option<(Option<Overrides>, PoolPause)>,
}

impl SavedSettings {
    /// On a grid, so that all the gates of a process are due together.
    pub fn next_reading(now: Instant) -> Instant {
        let period = PERIOD.as_nanos() as u64;
        Instant((now.0 / period + 1).saturating_mul(period))
    }

    pub fn values(&self) -> &Saved {
        &self.values
    }

    pub fn has_moved(&self, location: &Location, recoveries: u32) -> bool {
        let is_same = |key: &SavedKey| {
            key.recoveries == recoveries && key.location.base.as_os_str() == location.base.as_os_str()
        };
        !self.key.as_ref().is_some_and(is_same)
    }

    pub fn is_old(&self, now: Instant) -> bool {
        now > self.fresh_until
    }

    /// Returns true once for each new copy in the ledger that differs from them.
    pub fn take_hint(&mut self, copy: Option<Overrides>) -> bool {
        std::mem::replace(&mut self.seen_copy, copy) != copy
            && copy.unwrap_or_default() != self.values.overrides
    }

    /// `read_at` is when the reading began. One that took long may be older than what is here. Returns whether their
    /// diagnostics have changed.
    pub fn note(&mut self, key: SavedKey, values: Saved, read_at: Instant) -> bool {
        if read_at < self.read_at {
            return false;
        }
        let terms = |it: &Saved| (it.overrides, it.pause, it.orca_limit);
        self.may_need_copying |= terms(&self.values) != terms(&values);
        (self.key, self.read_at, self.fresh_until) =
            (Some(key), read_at, self.fresh_until.max(read_at + LASTS));
        std::mem::replace(&mut self.values, values).problems != self.values.problems
    }

    /// The keeper has asked for a reading. While it keeps asking in time, no request waits for the home folder, however
    /// slow that is.
    pub fn extend(&mut self, now: Instant) {
        if !self.is_old(now) {
            self.fresh_until = now + LASTS;
        }
    }

    /// That reading will not be made.
    pub fn undo_extension(&mut self) {
        self.fresh_until = self.read_at + LASTS;
    }

    pub fn note_new_ledger(&mut self) {
        self.may_need_copying = true;
    }

    pub fn note_lost_copies(&mut self, (copy, pause): (Option<Overrides>, PoolPause)) {
        if copy.is_some() || pause.since_unix_ms.is_some() {
            (self.lost_copies, self.may_need_copying) = (Some((copy, pause)), true);
        }
    }

    pub fn lost_copies(&self) -> Option<(Option<Overrides>, PoolPause)> {
        self.lost_copies
    }

    pub fn forget_lost_copies(&mut self) {
        self.lost_copies = None;
    }

    pub fn take_may_need_copying(&mut self) -> bool {
        std::mem::take(&mut self.may_need_copying)
    }
}
