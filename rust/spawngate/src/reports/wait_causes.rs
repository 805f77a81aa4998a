//! What each waiting request has waited for longest, and behind whom.
//!
//! A wait outlasts many changes of the pool, and by its end the last holder has gone. So the pool is noted all along.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use spawngate_protocol::{Instant, RequestId, WaitReason};

use crate::occupancy::Occupancy;

/// A fast queue is checked far more often than this, and its waits are too short to be logged.
const NOTE_EVERY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct WaitCauses {
    waits: FxHashMap<RequestId, Wait>,
    next_note: Instant,
    /// How many gates wait before this one, and how many places it has moved up in all.
    ahead: usize,
    moves: usize,
}

struct Wait {
    /// One for each reason that it has had.
    causes: Vec<Cause>,
    /// The position of the present cause.
    present: usize,
    /// The time and the gate's `moves` at the last note.
    noted: (Instant, usize),
    /// The pool at the last note, and for how long its holder had then been seen without a break.
    seen: Holding,
}

struct Cause {
    reason: WaitReason,
    total: Duration,
    longest: Holding,
}

#[derive(Clone)]
struct Holding {
    length: Duration,
    pool: Arc<Occupancy>,
}

impl WaitCauses {
    /// Whether it is time to note the pool for all waiters again. If so, the next time is set.
    pub fn is_time_to_note(&mut self, now: Instant) -> bool {
        let is_due = now >= self.next_note;
        if is_due {
            self.next_note = now + NOTE_EVERY;
        }
        is_due
    }

    pub fn note_place(&mut self, ahead: usize) {
        self.moves += std::mem::replace(&mut self.ahead, ahead).saturating_sub(ahead);
    }

    pub fn note(&mut self, id: RequestId, reason: WaitReason, occupancy: &Arc<Occupancy>, now: Instant) {
        if self.waits.is_empty() {
            (self.next_note, self.ahead) = (now + NOTE_EVERY, 0);
        }
        let (seen, noted) = (Holding { length: Duration::ZERO, pool: occupancy.clone() }, (now, self.moves));
        let new = || Wait { causes: Vec::new(), present: 0, noted, seen: seen.clone() };
        let wait = self.waits.entry(id).or_insert_with(new);
        let position =
            wait.causes.iter().position(|it| it.reason.name() == reason.name()).unwrap_or_else(|| {
                wait.causes.push(Cause { reason, total: Duration::ZERO, longest: seen.clone() });
                wait.causes.len() - 1
            });
        if position == wait.present && seen.pid() == wait.seen.pid() {
            wait.seen.pool = seen.pool;
            wait.count_until(noted, 1);
        } else {
            wait.count_until(noted, self.moves - wait.noted.1);
            (wait.present, wait.seen) = (position, seen);
        }
    }

    pub fn longest(&mut self, id: RequestId, now: Instant) -> Option<(WaitReason, Occupancy)> {
        let wait = self.waits.get_mut(&id)?;
        // Any of the gates ahead may have had its turn since the last note.
        wait.count_until((now, self.moves), self.moves - wait.noted.1 + self.ahead + 1);
        let cause = wait.causes.iter().max_by_key(|cause| cause.total)?;
        Some((cause.reason, Occupancy::clone(&cause.longest.pool)))
    }

    pub fn forget(&mut self, id: RequestId) {
        self.waits.remove(&id);
    }
}

impl Wait {
    /// A gate far down the queue sleeps through changes. If so many `turns` have passed since the last note, the holder
    /// that it saw then is taken to have had one of them.
    fn count_until(&mut self, now: (Instant, usize), turns: usize) {
        let passed = now.0.since(std::mem::replace(&mut self.noted, now).0);
        self.seen.length += passed / turns.max(1) as u32;
        let Cause { total, longest, .. } = &mut self.causes[self.present];
        *total += passed;
        if self.seen.pid().is_some() && (self.seen.length > longest.length || longest.pid().is_none()) {
            *longest = self.seen.clone();
        }
    }
}

impl Holding {
    fn pid(&self) -> Option<u32> {
        self.pool.holder().map(|it| it.pid)
    }
}
