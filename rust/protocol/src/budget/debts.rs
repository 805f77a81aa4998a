//! What the other owners of a pool have published about its bucket.

use super::bucket::{Bucket, Checkpoint, is_recent};
use super::limits::Budget;
use crate::time::Now;

#[derive(Debug, Default)]
pub struct Debts {
    checkpoints: Vec<Checkpoint>,
    /// Of plain entries, sorted.
    admits: Vec<i64>,
}

impl Debts {
    pub(crate) fn new(checkpoints: Vec<Checkpoint>, mut admits: Vec<i64>) -> Self {
        admits.sort_unstable();
        Self { checkpoints, admits }
    }

    /// What the pool owes under `budget`, by these debts and the reader's `own`.
    pub fn owed(&self, budget: &Budget, own: Option<Checkpoint>, now: Now) -> u64 {
        let admits: Vec<_> = self.recent_admits(now).collect();
        Bucket::of(budget).owed(self.checkpoints.iter().copied().chain(own), &admits, now)
    }

    /// The latest token that a plain entry has taken, in Unix milliseconds.
    pub(crate) fn last_plain_admit(&self, now: Now) -> Option<i64> {
        self.recent_admits(now).next_back()
    }

    fn recent_admits(&self, now: Now) -> impl DoubleEndedIterator<Item = i64> {
        self.admits.iter().copied().filter(move |admit| is_recent(*admit, now.unix_ms))
    }
}
