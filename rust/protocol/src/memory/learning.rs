//! How a size is learned from the peaks of a kind's runs.
//!
//! A run is *complete* once it has ended or lasted a minute. A kind is *new* until three are. The peaks of the other runs
//! count too, but their owner may have been killed before they had grown, so they never make a kind known.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::format::{Run, RunProgram, Sizing, Slot};
use crate::time::Instant;

const LEAST_SIZE: u64 = 64 << 20;
pub const MATURE_AFTER: Duration = Duration::from_secs(60);
const RUNS_KEPT: usize = 10;
const RUNS_NEEDED: usize = 3;
/// A run that is longer than this and has no peak cannot be measured here, so it teaches nothing.
const TOO_SHORT_TO_MEASURE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Estimate {
    pub peak: Option<u64>,
    /// The complete ones.
    pub runs: usize,
}

impl Estimate {
    /// `runs` are the newest first, and may have several versions of one.
    pub fn of(runs: &[&Run]) -> Self {
        let kept = runs.iter().zip(kept_runs(runs)).filter_map(|(run, is_kept)| is_kept.then_some(run));
        let add = |sum: Self, run: &&Run| Self {
            peak: sum.peak.max(run.peak),
            runs: sum.runs + usize::from(run.complete),
        };
        kept.fold(Self::default(), add)
    }

    pub fn bytes(self) -> u64 {
        size_for(self.peak.unwrap_or(0))
    }

    pub fn is_new(self) -> bool {
        self.runs < RUNS_NEEDED
    }

    pub(crate) fn sizing(self) -> Sizing {
        if self.is_new() { Sizing::New } else { Sizing::Learned }
    }
}

fn size_for(peak: u64) -> u64 {
    peak.saturating_add(peak / 4).max(LEAST_SIZE)
}

/// Which of `runs`, the newest first, still matter: the last ten that are complete, and of the others that are newer than
/// the oldest of those, the ten with the highest peaks. Of the versions of one run, only the latest does.
pub fn kept_runs(runs: &[&Run]) -> Vec<bool> {
    let mut latest = FxHashMap::default();
    for (position, run) in runs.iter().enumerate() {
        let best = latest.entry(run.since).or_insert(position);
        *best = if run.progress() > runs[*best].progress() { position } else { *best };
    }
    let (mut complete, mut others) = (Vec::new(), Vec::new());
    for (position, run) in runs.iter().enumerate().filter(|(position, run)| latest[&run.since] == *position) {
        if complete.len() < RUNS_KEPT {
            if run.complete { &mut complete } else { &mut others }.push(position);
        }
    }
    others.sort_by_key(|position| std::cmp::Reverse(runs[*position].peak));
    others.truncate(RUNS_KEPT);
    (0..runs.len()).map(|position| complete.contains(&position) || others.contains(&position)).collect()
}

/// What a slot teaches at `now`, if its size is learned and it has had a process. `scope` is its gate's.
pub fn run_of(slot: &Slot, has_ended: bool, scope: u32, now: Instant) -> Option<Run> {
    let (learned, child) = slot.learned.as_ref().zip(slot.tied())?;
    let (peak, age) = (slot.memory.as_ref()?.peak, now.since(slot.since));
    let is_measurable = peak.is_some() || age < TOO_SHORT_TO_MEASURE;
    let ends_with_program = slot.program.is_some() && child.group.is_none() && is_measurable && !has_ended;
    Some(Run {
        kind: learned.kind.clone(),
        since: slot.since,
        peak,
        complete: is_measurable && (has_ended || age >= MATURE_AFTER),
        void: false,
        program: ends_with_program.then_some(RunProgram { process: child.process(), scope }),
    })
}

/// A job of a new kind promises most of the room, and may run for days, which would keep the next from ever starting. So
/// after a minute its promise falls to what has been measured. Returns that lower promise, once it is due.
pub fn mature_promise(slot: &Slot, now: Instant) -> Option<u64> {
    let (learned, promise) = slot.learned.as_ref().zip(slot.memory.as_ref())?;
    let bytes = size_for(promise.peak?).max(learned.bytes);
    (now.since(slot.since) >= MATURE_AFTER && bytes < promise.bytes).then_some(bytes)
}

#[cfg(test)]
mod tests;
