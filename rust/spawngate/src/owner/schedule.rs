//! When the keeper is next needed for a gate, and what else wakes it.

use std::time::Duration;

use rustc_hash::FxHashMap;
use spawngate_protocol::Instant;

/// Waiters are looked at, and a lost ledger is tried, this often whatever the file system says.
pub const LOOK: Duration = Duration::from_millis(500);
/// Children that have no watch are checked this often.
pub const POLL: Duration = Duration::from_millis(30);
/// The keeper reads what an operator has saved this often.
const READ_SAVED: Duration = Duration::from_secs(2);
/// Every change to a ledger wakes every waiting process, and on a small machine they would keep the head of the queue
/// from running. So a gate puts off its look by this much for each waiter ahead of it, or by as long as a look takes
/// if that is more.
const DELAY_FOR_EACH_AHEAD: Duration = Duration::from_micros(250);
/// Those this near the head do not put it off.
const FRONT: usize = 3;
/// While the keeper debounces it hears nothing, not even a child's end. Past this, only the look is put off.
const LONGEST_DEBOUNCE: Duration = Duration::from_millis(15);

pub struct Schedule<Watch> {
    pub refresh: Instant,
    pub look: Instant,
    pub poll: Instant,
    /// Polling goes on until then, whether or not a child needs it.
    pub poll_until: Instant,
    pub read_saved: Instant,
    /// When the keeper was told to come back.
    pub promised: Instant,
    /// When the gate last examined the waiters in its way, and how many grants it had made by then.
    pub examined_rivals: (Instant, u64),
    pub directory_watch: Option<Watch>,
    pub holder_watches: FxHashMap<u32, Watch>,
    look_delay: Duration,
    last_look_took: Duration,
}

impl<Watch> Schedule<Watch> {
    pub fn new(now: Instant, refresh: Duration) -> Self {
        Self {
            refresh: now + refresh,
            look: Instant::NEVER,
            poll: now,
            poll_until: now,
            read_saved: next_reading(now),
            promised: Instant::NEVER,
            examined_rivals: Default::default(),
            directory_watch: None,
            holder_watches: FxHashMap::default(),
            look_delay: Duration::ZERO,
            last_look_took: Duration::ZERO,
        }
    }

    /// The answer is whether the saved settings were due.
    pub fn take_reading(&mut self, now: Instant) -> bool {
        let is_due = now >= self.read_saved;
        if is_due {
            self.read_saved = next_reading(now);
        }
        is_due
    }

    /// The shorter of two looks counts, since one may only have lost the processor.
    pub fn plan_delay(&mut self, ahead: usize, look_took: Duration) {
        let usual = look_took.min(std::mem::replace(&mut self.last_look_took, look_took));
        self.look_delay = usual.max(DELAY_FOR_EACH_AHEAD).saturating_mul(ahead.saturating_sub(FRONT) as u32);
    }

    /// For a new waiter, whose place is not known yet.
    pub fn forget_delay(&mut self) {
        self.look_delay = Duration::ZERO;
    }

    pub fn debounce(&self) -> Duration {
        self.look_delay.min(LONGEST_DEBOUNCE)
    }

    /// After an event, and the debounce that followed it.
    pub fn look_soon(&mut self, now: Instant) {
        self.look = self.look.min(now + (self.look_delay - self.debounce()));
    }

    pub fn stop_watching(&mut self) {
        self.directory_watch = None;
        self.holder_watches.clear();
    }
}

/// On a grid, so that all the gates of a process are due together.
fn next_reading(now: Instant) -> Instant {
    let period = READ_SAVED.as_nanos() as u64;
    Instant((now.0 / period + 1).saturating_mul(period))
}
