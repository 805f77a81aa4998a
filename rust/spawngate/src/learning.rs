//! What a gate knows of the sizes of kinds: the stored runs as it last read them, and its own that are yet to be stored.
//! A gate that cannot store them goes on learning from its own.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use spawngate_protocol::{Estimate, Instant, Run, kept_runs};

use crate::effects::{Effects, Task};
use crate::stored::{MAX_KINDS, RunFile, kind_id, runs_in};
use crate::timers::{Timer, Timers};

/// A gate stores runs no more often than this, but for those of a new kind.
const STORE_EVERY: Duration = Duration::from_millis(100);
/// While a request waits, the runs of its kind are read again after this long.
const LASTS: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Kind {
    name: String,
    stored: Arc<[RunFile]>,
    /// When the reading of `stored` began.
    read_at: Instant,
    /// The newest first.
    unstored: Vec<Run>,
}

impl Kind {
    fn estimate(&self) -> Estimate {
        Estimate::of(&self.unstored.iter().chain(runs_in(&self.stored)).collect::<Vec<_>>())
    }
}

/// One kind's part of [`Task::StoreRuns`].
pub struct Unstored {
    pub kind: u64,
    pub runs: Vec<Run>,
    pub known: Arc<[RunFile]>,
}

#[derive(Default)]
pub struct Learning {
    kinds: FxHashMap<u64, Kind>,
    /// The gate's own runs that have not ended, as last noted.
    running: FxHashMap<Instant, Run>,
    /// Present if a run has been noted since the last call ended. True if it must be stored at once, as when other gates'
    /// waiters may need it for their kind to become known.
    news: Option<bool>,
    stored_at: Instant,
}

impl Learning {
    pub fn estimate(&self, kind: &str) -> Estimate {
        self.kinds.get(&kind_id(kind)).map(Kind::estimate).unwrap_or_default()
    }

    /// The task that reads a kind's runs.
    pub fn reading(&mut self, kind: &str) -> Task {
        self.kind(kind);
        Task::ReadRuns(kind_id(kind))
    }

    pub fn is_old(&self, kind: &str, now: Instant) -> bool {
        self.kinds.get(&kind_id(kind)).is_none_or(|it| now.since(it.read_at) > LASTS)
    }

    pub fn known(&self, kind: u64) -> Arc<[RunFile]> {
        self.kinds.get(&kind).map(|it| it.stored.clone()).unwrap_or_default()
    }

    /// Returns the kind's name and its size.
    pub fn note_files(
        &mut self,
        kind: u64,
        files: Vec<RunFile>,
        stored: &[Run],
        began: Instant,
    ) -> Option<(&str, Estimate)> {
        let kind = self.kinds.get_mut(&kind)?;
        kind.unstored.retain(|run| !stored.contains(run));
        if began >= kind.read_at || !stored.is_empty() {
            (kind.stored, kind.read_at) = (files.into(), began);
        }
        Some((&kind.name, kind.estimate()))
    }

    /// For one of the gate's own runs. Returns its kind's size, unless nothing about the run is new.
    pub fn note_run(&mut self, run: &Run, has_ended: bool) -> Option<Estimate> {
        let before = if has_ended {
            self.running.remove(&run.since)
        } else {
            self.running.insert(run.since, run.clone())
        };
        // A run that has lasted a minute is stored again when it ends, so that it is then among the last ten.
        if !has_ended && before.as_ref() == Some(run) {
            return None;
        }
        let kind = self.kind(&run.kind);
        let is_awaited = (run.complete || before.is_none()) && kind.estimate().is_new();
        kind.unstored.insert(0, run.clone());
        let mut is_kept = kept_runs(&kind.unstored.iter().collect::<Vec<_>>()).into_iter();
        kind.unstored.retain(|_| is_kept.next() == Some(true));
        let estimate = kind.estimate();
        self.news = self.news.max(Some(is_awaited));
        Some(estimate)
    }

    /// For a gate that may get no later chance.
    pub fn hurry(&mut self) {
        self.news = self.kinds.values().any(|kind| !kind.unstored.is_empty()).then_some(true);
    }

    /// At the end of each call. If the gate `is_ending`, its caller stores them.
    pub fn schedule(
        &mut self,
        is_ending: bool,
        now: impl FnOnce() -> Instant,
        timers: &mut Timers,
        effects: &mut Effects,
    ) {
        match self.news.take() {
            Some(is_awaited) if is_awaited || is_ending => Self::ask_to_store(now(), timers, effects),
            Some(_) => timers.set_by(Timer::StoreRuns, self.stored_at + STORE_EVERY),
            None => {}
        }
    }

    pub fn tick(now: Instant, timers: &mut Timers, effects: &mut Effects) {
        if timers.expire(Timer::StoreRuns, now) {
            Self::ask_to_store(now, timers, effects);
        }
    }

    pub fn take_unstored(&mut self, now: Instant, timers: &mut Timers) -> Vec<Unstored> {
        timers.cancel(Timer::StoreRuns);
        self.stored_at = now;
        let waiting = self.kinds.iter().filter(|(_, kind)| !kind.unstored.is_empty());
        waiting
            .map(|(id, it)| Unstored { kind: *id, runs: it.unstored.clone(), known: it.stored.clone() })
            .collect()
    }

    /// The timer is in case the keeper drops the task, because the last one has not ended.
    fn ask_to_store(now: Instant, timers: &mut Timers, effects: &mut Effects) {
        effects.tasks.push(Task::StoreRuns);
        timers.set(Timer::StoreRuns, now + STORE_EVERY);
    }

    fn kind(&mut self, name: &str) -> &mut Kind {
        let id = kind_id(name);
        if self.kinds.len() >= MAX_KINDS && !self.kinds.contains_key(&id) {
            let oldest = self.kinds.iter().min_by_key(|(_, it)| it.read_at).map(|(id, _)| *id);
            self.kinds.retain(|id, _| Some(*id) != oldest);
        }
        self.kinds.entry(id).or_insert_with(|| Kind { name: name.into(), ..Kind::default() })
    }
}
