//! When the keeper is next needed for a gate, and what else wakes it.

use std::time::Duration;

use rustc_hash::FxHashMap;
use spawngate_protocol::{Instant, Process};

use super::own_slots::SlotId;

/// Waiters at the front are looked at, and a lost ledger is tried, this often whatever the file system says.
pub const LOOK: Duration = Duration::from_millis(500);
/// Children that have no watch are checked this often.
pub const POLL: Duration = Duration::from_millis(30);
/// The keeper reads what an operator has saved, and checks that a holder's entry is there, this often.
const READ_SAVED: Duration = Duration::from_secs(2);

pub struct Schedule<Watch> {
    pub has_keeper: bool,
    pub refresh: Instant,
    pub look: Instant,
    pub poll: Instant,
    /// Polling goes on until then, whether or not a child needs it.
    pub poll_until: Instant,
    pub last_tied: Option<SlotId>,
    pub read_saved: Instant,
    /// When the keeper was told to come back.
    pub promised: Instant,
    /// When the gate last examined the waiters in its way, and how many grants it had made by then.
    pub examined_rivals: (Instant, u64),
    pub directory_watch: Option<Watch>,
    /// On the ledger of memory, through which other pools are heard.
    pub promises_watch: Option<Watch>,
    pub holder_watches: FxHashMap<u32, Watch>,
    pub doze: Option<Doze<Watch>>,
    /// It is kept for a while after the last waiter, so that a run of waits needs only one.
    pub bell: Option<Watch>,
    pub looked: Instant,
}

pub struct Doze<Watch> {
    pub behind: Process,
    pub watch: Option<Watch>,
    pub check: Instant,
    pub every: Duration,
}

impl<Watch> Schedule<Watch> {
    pub fn new(now: Instant, refresh: Duration) -> Self {
        Self {
            has_keeper: false,
            refresh: now + refresh,
            look: Instant::NEVER,
            poll: now,
            poll_until: now,
            last_tied: None,
            read_saved: next_reading(now),
            promised: Instant::NEVER,
            examined_rivals: Default::default(),
            directory_watch: None,
            promises_watch: None,
            holder_watches: FxHashMap::default(),
            doze: None,
            bell: None,
            looked: Instant::default(),
        }
    }

    /// Returns whether the saved settings were due.
    pub fn take_reading(&mut self, now: Instant) -> bool {
        let is_due = now >= self.read_saved;
        if is_due {
            self.read_saved = next_reading(now);
        }
        is_due
    }

    pub fn stop_watching(&mut self) {
        (self.directory_watch, self.promises_watch, self.doze) = (None, None, None);
        self.holder_watches.clear();
    }
}

/// On a grid, so that all the gates of a process are due together.
fn next_reading(now: Instant) -> Instant {
    let period = READ_SAVED.as_nanos() as u64;
    Instant((now.0 / period + 1).saturating_mul(period))
}
