//! The other owners as a gate last read them, with their totals kept ready.

use crate::budget::{self, Bucket, Budget, Checkpoint};
use crate::count::{Member, State};
use crate::format::{Entry, Overrides, OwnerId, Pass, PoolPause, Waiter};
use crate::give_up::CLAIM_SETTLES;
use crate::queue::{Fairness, Rival};
use crate::request::Attempt;
use crate::time::{Instant, Now};
use crate::usage::Usage;

const MOST_PASSES: usize = 16;

/// `File` is whatever the reader remembers of the owner's files.
pub struct Peer<File> {
    pub id: OwnerId,
    /// What counts of its entry: examining it takes out what has ended. Empty unless it `is_readable`.
    pub entry: Entry,
    pub is_readable: bool,
    pub state: State,
    pub fairness: Fairness,
    pub file: File,
}

impl<File> Peer<File> {
    pub fn new(id: OwnerId, file: File) -> Self {
        let (entry, fairness) = Default::default();
        Self { id, entry, is_readable: false, state: State::Running, fairness, file }
    }

    /// Takes what was just read at `now`, or `None` if there is no entry that can be read.
    pub fn replace_entry(&mut self, entry: Option<Entry>, now: impl FnOnce() -> Instant) {
        (self.is_readable, self.state) = (entry.is_some(), State::Running);
        let mut entry = entry.unwrap_or_default();
        entry.header.bucket = entry.header.bucket.filter(|checkpoint| checkpoint.is_plausible(now()));
        if entry.header.updated != self.entry.header.updated {
            self.fairness.note_write();
        }
        self.entry = entry;
    }

    pub fn is_present(&self) -> bool {
        self.is_readable && self.state != State::Gone && !self.entry.header.closed
    }

    /// Whether it could be the cause of a refusal or a wait, other than by its waiters. A plain entry may be
    /// rewritten in place, which no listing shows, so it always could.
    pub fn takes_something(&self) -> bool {
        !self.entry.header.usage.is_nothing() || self.entry.header.bucket.is_some() || self.id.is_plain()
    }

    pub fn own_limit(&self) -> Option<u32> {
        self.entry.header.own_terms().limit.filter(|_| self.is_present())
    }

    pub fn own_budget(&self) -> Option<Budget> {
        self.entry.header.own_terms().budget.filter(|_| self.is_present())
    }
}

pub struct Snapshot<File> {
    /// Whoever changes an entry here calls [`Snapshot::recount`] afterwards.
    pub peers: Vec<Peer<File>>,
    pub pool_pause: PoolPause,
    pub saved_copy: Option<Overrides>,
    usage: Usage,
    anyone_waits: bool,
    checkpoints: Vec<Checkpoint>,
    /// Of plain entries, sorted.
    admits: Vec<i64>,
}

impl<File> Default for Snapshot<File> {
    fn default() -> Self {
        let (peers, pool_pause, usage, checkpoints, admits) = Default::default();
        Self { peers, pool_pause, saved_copy: None, usage, anyone_waits: false, checkpoints, admits }
    }
}

impl<File> Snapshot<File> {
    pub fn recount(&mut self) {
        (self.usage, self.anyone_waits) = (Usage::default(), false);
        self.checkpoints.clear();
        self.admits.clear();
        let mut passes = Vec::new();
        for Entry { header, admits, .. } in self.peers.iter().map(|peer| &peer.entry) {
            self.usage = self.usage + header.usage;
            self.anyone_waits |= !header.waiters.is_empty();
            self.checkpoints.extend(header.bucket);
            self.admits.extend(admits);
            passes.extend(header.passes.iter().map(|pass| (*pass, header.updated)));
        }
        self.admits.sort_unstable();
        for (pass, written) in passes {
            let passed = self.peers.iter_mut().find(|peer| peer.entry.header.updated == pass.updated);
            passed.into_iter().for_each(|peer| peer.fairness.take_for_hung(pass.until, written));
        }
    }

    /// The hung gates that are being skipped.
    pub fn passes(&self, now: Instant) -> Vec<Pass> {
        let pass = |peer: &Peer<File>| {
            Some(Pass { updated: peer.entry.header.updated, until: peer.fairness.hung_until(now)? })
        };
        let waiting = if self.anyone_waits { &self.peers[..] } else { &[] };
        waiting.iter().filter_map(pass).take(MOST_PASSES).collect()
    }

    /// The sum of the peers' headers.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// What the pool owes to `bucket`, by the peers' checkpoints and the gate's `own`.
    pub fn owed(&self, bucket: &Bucket, own: Option<Checkpoint>, now: Now) -> u64 {
        let admits: Vec<_> = self.recent_admits(now).collect();
        bucket.owed(self.checkpoints.iter().copied().chain(own), &admits, now)
    }

    pub fn last_plain_admit(&self, now: Now) -> Option<i64> {
        self.recent_admits(now).next_back()
    }

    pub fn lowest_limit(&self) -> Option<u32> {
        self.peers.iter().filter_map(Peer::own_limit).min()
    }

    pub fn lowest_budget(&self) -> Option<Budget> {
        self.peers.iter().filter_map(Peer::own_budget).reduce(Budget::lowest)
    }

    pub fn anyone_waits(&self) -> bool {
        self.anyone_waits
    }

    /// The owners that are there, and those that are gone and still hold something.
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        let listed = self.peers.iter().filter(|peer| peer.is_present() || peer.entry.header.usage.in_use > 0);
        listed.map(|peer| Member { id: peer.id, state: peer.state, entry: &peer.entry })
    }

    /// Of racers that ask for the same under the same `limit`, one wins. One that asks for more, for memory, or
    /// under a lower limit, may withdraw and leave unused what `attempt` could have had.
    pub fn unsettled_claims(&self, attempt: &Attempt<'_>, limit: u32) -> Usage {
        let same = (Some(Usage::of_slot(attempt.ask.weight, attempt.ask.charge, true)), Some(limit));
        let headers = self.peers.iter().map(|peer| &peer.entry.header);
        headers
            .filter(|header| attempt.now.instant.since(header.updated) < CLAIM_SETTLES)
            .filter(|header| (header.claim, header.limit) != same || header.claims_memory)
            .filter_map(|header| header.claim)
            .sum()
    }

    /// The gates that have a place in the queue and are not being skipped. `own` is the reader's checkpoint.
    pub fn rivals(&mut self, own: Option<Checkpoint>, now: Now) -> Vec<Rival<'_>> {
        if !self.anyone_waits {
            return Vec::new();
        }
        let admits: Vec<_> = self.recent_admits(now).collect();
        let mut last_replayed = None;
        let mut owed_by = |budget| match last_replayed {
            // Most pools have one budget, so its bucket is replayed once.
            Some((last, owed)) if last == budget => owed,
            _ => {
                let owed =
                    Bucket::of(&budget).owed(self.checkpoints.iter().copied().chain(own), &admits, now);
                last_replayed.insert((budget, owed)).1
            }
        };
        let waiting = self.peers.iter_mut().filter(|peer| peer.is_in_line(now.instant));
        waiting.map(|peer| Rival::new(&peer.entry.header, &mut peer.fairness, &mut owed_by)).collect()
    }

    pub fn waiters_before(&self, own: &Waiter) -> u32 {
        let waiters = self.peers.iter().flat_map(|peer| &peer.entry.header.waiters);
        waiters.filter(|waiter| waiter.rank() < own.rank()).count() as u32
    }

    pub fn gates_in_line(&self, now: Instant) -> usize {
        self.peers.iter().filter(|peer| peer.is_in_line(now)).count()
    }

    fn recent_admits(&self, now: Now) -> impl DoubleEndedIterator<Item = i64> {
        self.admits.iter().copied().filter(move |admit| budget::is_recent(*admit, now.unix_ms))
    }
}

impl<File> Peer<File> {
    fn is_in_line(&self, now: Instant) -> bool {
        !self.entry.header.waiters.is_empty() && !self.fairness.is_skipped(now)
    }
}

#[cfg(test)]
mod tests;
