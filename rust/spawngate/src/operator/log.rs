//! A pool's log, as the command shows it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde::Serialize;
use spawngate_protocol::{LargestHolder, Record, Tally, Total, totals};
use spawngate_system::{Host, IoError};

use crate::all_pools::pools_in;
use crate::settings::Settings;
use crate::stored::{History, Lines, Position, logs_beside, saved_folder};

#[derive(Serialize)]
pub struct Log {
    /// By when each began.
    pub lines: Vec<LogLine>,
    /// Since the log began, whatever it has dropped.
    pub totals: Vec<Total>,
    pub damaged: u64,
    pub end: Position,
    pub has_gap: bool,
}

/// Which lines are wanted.
pub struct LogFilter {
    pub from: Position,
    /// A line is wanted if any part of its time is in this range, which is in Unix milliseconds.
    pub during: RangeInclusive<i64>,
    /// A line that has no label goes by its program's name.
    pub label: Option<String>,
}

impl LogFilter {
    fn wants(&self, record: &Record) -> bool {
        !record.dropped
            && record.last_unix_ms >= *self.during.start()
            && record.began_unix_ms() <= *self.during.end()
            && self.label.as_ref().is_none_or(|label| label == record.label.as_ref().unwrap_or(&record.name))
    }
}

/// The names of these fields are a promise. Times are in seconds.
#[derive(Serialize)]
pub struct LogLine {
    time: f64,
    pool: String,
    event: String,
    name: String,
    pid: u32,
    label: Option<String>,
    cwd: Option<String>,
    reason: Option<String>,
    detail: Option<String>,
    in_use: u32,
    limit: u32,
    holder: Option<LargestHolder>,
    count: u64,
    last_time: f64,
    any_label: bool,
    other_pids: bool,
    waited: Option<f64>,
    held: Option<f64>,
    share: Option<u32>,
    mean_share: Option<f64>,
    memory: Option<u64>,
    memory_peak: Option<u64>,
}

pub struct LogReader<'a, H> {
    pub host: &'a H,
    pub settings: &'a Settings,
}

impl<H: Host> LogReader<'_, H> {
    /// A user who has no home has no log.
    pub fn log(&self, filter: &LogFilter) -> Result<Log, IoError> {
        let history = History::beside(self.host, saved_folder(self.host, self.settings).as_deref());
        let Lines { mut records, damaged, end, has_gap } =
            history.map_or(Ok(Lines::default()), |it| it.read(filter.from))?;
        let totals = totals(&records);
        records.retain(|record| filter.wants(record));
        let lines = Tally::of(records).into_lines().into_iter().map(|record| self.shown(record)).collect();
        Ok(Log { lines, totals, damaged, end, has_gap })
    }

    /// The pools in the same directory as this one that have a log.
    pub fn logged_neighbours(&self) -> BTreeSet<String> {
        saved_folder(self.host, self.settings)
            .iter()
            .filter_map(|it| logs_beside(it))
            .flat_map(|it| pools_in(self.host, &it))
            .collect()
    }

    fn shown(&self, record: Record) -> LogLine {
        LogLine {
            time: record.first_unix_ms as f64 / 1000.0,
            pool: self.settings.options.pool.clone(),
            event: record.event.into(),
            name: record.name,
            pid: record.pid,
            label: record.label,
            cwd: record.cwd,
            reason: record.reason.map(Into::into),
            detail: record.detail.map(Into::into),
            in_use: record.in_use,
            limit: record.limit,
            holder: record.holder,
            count: record.count,
            last_time: record.last_unix_ms as f64 / 1000.0,
            any_label: record.rest,
            other_pids: record.other_pids,
            waited: (record.longest_wait_ms > 0 || record.held_ms.is_some())
                .then_some(record.longest_wait_ms as f64 / 1000.0),
            held: record.held_ms.map(|ms| ms as f64 / 1000.0),
            share: record.share,
            mean_share: record.mean_share,
            memory: record.memory,
            memory_peak: record.memory_peak,
        }
    }
}
