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
}

struct Wait {
    /// One for each reason that it has had.
    causes: Vec<Cause>,
    /// The position of the present cause, and when that was last noted.
    present: usize,
    noted: Instant,
    /// The present holder's process, and since when it has been seen without a break.
    holder_since: (Option<u32>, Instant),
}

struct Cause {
    reason: WaitReason,
    total: Duration,
    /// The pool under the holder that was seen for longest, and that length. A gate far down the queue sleeps through
    /// changes, so a holder is charged only up to the last time that it was seen.
    longest: (Duration, Arc<Occupancy>),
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

    pub fn note(&mut self, id: RequestId, reason: WaitReason, occupancy: &Arc<Occupancy>, now: Instant) {
        if self.waits.is_empty() {
            self.next_note = now + NOTE_EVERY;
        }
        let holder = occupancy.holder().map(|it| it.pid);
        let new = || Wait { causes: Vec::new(), present: 0, noted: now, holder_since: (holder, now) };
        let wait = self.waits.entry(id).or_insert_with(new);
        wait.count_until(now);
        let position =
            wait.causes.iter().position(|it| it.reason.name() == reason.name()).unwrap_or_else(|| {
                wait.causes.push(Cause {
                    reason,
                    total: Duration::ZERO,
                    longest: (Duration::ZERO, occupancy.clone()),
                });
                wait.causes.len() - 1
            });
        if std::mem::replace(&mut wait.present, position) != position || wait.holder_since.0 != holder {
            wait.holder_since = (holder, now);
        }
        let (seen, (length, then)) = (now.since(wait.holder_since.1), &mut wait.causes[position].longest);
        if holder.is_some() && (seen > *length || then.holder().is_none()) {
            (*length, *then) = (seen, occupancy.clone());
        }
    }

    pub fn longest(&mut self, id: RequestId, now: Instant) -> Option<(WaitReason, Occupancy)> {
        let wait = self.waits.get_mut(&id)?;
        wait.count_until(now);
        let cause = wait.causes.iter().max_by_key(|cause| cause.total)?;
        Some((cause.reason, Occupancy::clone(&cause.longest.1)))
    }

    pub fn forget(&mut self, id: RequestId) {
        self.waits.remove(&id);
    }
}

impl Wait {
    fn count_until(&mut self, now: Instant) {
        let passed = now.since(std::mem::replace(&mut self.noted, now));
        self.causes.get_mut(self.present).into_iter().for_each(|cause| cause.total += passed);
    }
}
