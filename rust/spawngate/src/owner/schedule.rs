//! When the keeper is next needed for a gate, and what else wakes it.

use std::time::Duration;

use rustc_hash::FxHashMap;
use spawngate_protocol::Instant;

use super::own_slots::SlotId;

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
/// However slowly a queue has moved, it may move this fast from now on.
const LONGEST_NAP_FOR_EACH_AHEAD: Duration = Duration::from_millis(10);

pub struct Schedule<Watch> {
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
    pub holder_watches: FxHashMap<u32, Watch>,
    look_delay: Duration,
    last_look_took: Duration,
    nap: Duration,
    /// When it last looked, and how many waiters were ahead then.
    last_place: (Instant, usize),
}

impl<Watch> Schedule<Watch> {
    pub fn new(now: Instant, refresh: Duration) -> Self {
        Self {
            refresh: now + refresh,
            look: Instant::NEVER,
            poll: now,
            poll_until: now,
            last_tied: None,
            read_saved: next_reading(now),
            promised: Instant::NEVER,
            examined_rivals: Default::default(),
            directory_watch: None,
            holder_watches: FxHashMap::default(),
            look_delay: Duration::ZERO,
            last_look_took: Duration::ZERO,
            nap: Duration::ZERO,
            last_place: (now, 0),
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

    /// For a process that does nothing but wait. With more ahead than one release could let in, it hears nothing for
    /// half the time that the rest will take at the queue's pace.
    pub fn plan_nap(&mut self, ahead: usize, limit: u32, now: Instant) {
        let (then, was_ahead) = std::mem::replace(&mut self.last_place, (now, ahead));
        let pace = now.since(then) / was_ahead.saturating_sub(ahead).max(1) as u32;
        let rest = ahead.saturating_sub(FRONT.max(limit as usize));
        self.nap = (pace / 2).min(LONGEST_NAP_FOR_EACH_AHEAD).saturating_mul(rest as u32);
    }

    /// For a new waiter, whose place is not known yet.
    pub fn forget_delay(&mut self) {
        (self.look_delay, self.nap) = Default::default();
    }

    pub fn debounce(&self) -> Duration {
        self.look_delay.min(LONGEST_DEBOUNCE).max(self.nap)
    }

    /// After an event, and the debounce that followed it.
    pub fn look_soon(&mut self, now: Instant) {
        self.look = self.look.min(now + self.look_delay.saturating_sub(self.debounce()));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nap_follows_the_queues_pace_and_ends_where_one_release_could_reach() {
        let mut schedule = Schedule::<()>::new(Instant(0), LOOK);
        let mut nap_ms = |at_ms: u64, ahead, limit| {
            schedule.plan_nap(ahead, limit, Instant(at_ms * 1_000_000));
            schedule.debounce().as_millis()
        };
        assert_eq!(nap_ms(2, 28, 8), 20);
        assert_eq!(nap_ms(42, 18, 8), 20);
        assert_eq!(nap_ms(9000, 18, 8), 100);
        assert_eq!((nap_ms(9500, 8, 8), nap_ms(9900, 3, 1)), (0, 0));
    }
}
