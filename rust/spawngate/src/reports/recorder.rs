//! The records that a gate has for the pool's log. A caller only tallies them, and the keeper has them written.

use std::time::Duration;

use spawngate_protocol::{Instant, Record, Tally};

use crate::effects::{Effects, Task};
use crate::timers::{Timer, Timers};

/// So that a burst is one write.
const GATHER_FOR: Duration = Duration::from_millis(10);
/// After a few writes at once, a gate makes one in this long.
const WRITE_EVERY: Duration = Duration::from_secs(1);
const WRITES_AT_ONCE: u32 = 10;
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// For a log that cannot be written.
const MOST_LINES: usize = 1024;

#[derive(Default)]
pub struct Recorder {
    tally: Tally,
    /// Something has come since the last call ended.
    has_news: bool,
    /// When the log's rate limiter is full again.
    full_at: Instant,
    has_keeper: bool,
}

impl Recorder {
    pub fn add(&mut self, record: Record) {
        self.keep(record);
        self.has_news = true;
    }

    /// For a gate that may get no later chance.
    pub fn hurry(&mut self) {
        self.has_news = !self.tally.lines().is_empty();
    }

    pub fn note_keeper(&mut self, runs: bool) {
        self.has_keeper = runs;
    }

    /// At the end of each call. If the gate `is_ending`, its caller writes them.
    pub fn schedule(
        &mut self,
        is_ending: bool,
        now: impl FnOnce() -> Instant,
        timers: &mut Timers,
        effects: &mut Effects,
    ) {
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        if is_ending || !self.has_keeper {
            effects.tasks.push(Task::WriteLog);
        } else if !timers.is_set(Timer::WriteLog) {
            let now = now();
            timers.set(
                Timer::WriteLog,
                now + self.full_at.since(now).saturating_sub(WRITE_EVERY * WRITES_AT_ONCE).max(GATHER_FOR),
            );
        }
    }

    pub fn tick(&self, now: Instant, timers: &mut Timers, effects: &mut Effects) {
        if timers.expire(Timer::WriteLog, now) {
            effects.tasks.push(Task::WriteLog);
            // In case the last write hangs, or there is no thread for this one.
            timers.set(Timer::WriteLog, now + WRITE_EVERY);
        }
    }

    pub fn take(&mut self, now: Instant, timers: &mut Timers) -> Vec<Record> {
        timers.cancel(Timer::WriteLog);
        self.full_at = self.full_at.max(now) + WRITE_EVERY;
        std::mem::take(&mut self.tally).into_lines()
    }

    /// For records that could not be written.
    pub fn put_back(&mut self, records: Vec<Record>, now: Instant, timers: &mut Timers) {
        if !records.is_empty() {
            let newer = std::mem::replace(&mut self.tally, Tally::of(records)).into_lines();
            newer.into_iter().for_each(|record| self.keep(record));
            timers.set(Timer::WriteLog, now + RETRY_AFTER);
        }
    }

    fn keep(&mut self, record: Record) {
        if self.tally.lines().len() < MOST_LINES {
            self.tally.add(record);
        }
    }
}
