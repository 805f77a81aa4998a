//! Keeping the log within its bound. The oldest lines are dropped, and what they counted stays in the totals.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::record::{Event, Record};
use super::tally::Tally;

pub const MAX_ARCHIVE: usize = 1024 * 1024;
const COUNTED: [Event; 3] = [Event::Refused, Event::Deferred, Event::Waited];
/// Far more than there are. Only a damaged log comes near either.
const MOST_TOTALS: usize = 64;
const LONGEST_REASON: usize = 32;
const ROOM_FOR_TOTALS: usize = 32 * 1024;

/// All that a log has ever had of one event and reason.
#[derive(Debug, PartialEq, Serialize)]
pub struct Total {
    pub event: String,
    pub reason: String,
    pub count: u64,
    pub waited_ms: u64,
}

pub fn totals<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<Total> {
    let total = |Record { event, reason, count, waited_ms, .. }| Total {
        event: event.into(),
        reason: reason.unwrap_or_default().into(),
        count,
        waited_ms,
    };
    summed(records).into_iter().map(total).collect()
}

/// The content of an archive that stands for all of `records`, which are in the order of their writing. That order
/// says which are the oldest, since the wall clock may have been ahead when some were written.
pub fn archive(records: Vec<Record>) -> Vec<u8> {
    let (mut dropped, kept): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record.dropped);
    let (mut tally, mut last_written) = (Tally::default(), FxHashMap::default());
    for (order, record) in kept.into_iter().enumerate() {
        last_written.insert(tally.add(record), order);
    }
    let mut ordered: Vec<_> = tally.into_lines().into_iter().enumerate().collect();
    ordered.sort_by_key(|(line, _)| last_written.get(line));
    let mut records: Vec<_> = ordered.into_iter().map(|(_, record)| record).collect();
    let (mut lines, mut size) = (Vec::new(), ROOM_FOR_TOTALS);
    while let Some(line) = records.last().map(Record::line).filter(|line| size + line.len() <= MAX_ARCHIVE) {
        size += line.len();
        lines.push(line);
        records.pop();
    }
    dropped.append(&mut records);
    summed(&dropped).iter().map(Record::line).chain(lines.into_iter().rev()).flatten().collect()
}

fn summed<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<Record> {
    let mut sums = Vec::<Record>::new();
    let is_sound = |record: &&Record| record.reason.as_ref().is_none_or(|it| it.len() <= LONGEST_REASON);
    for record in records.into_iter().filter(|record| record.is_any(&COUNTED)).filter(is_sound) {
        match sums.iter().position(|sum| (&sum.event, &sum.reason) == (&record.event, &record.reason)) {
            Some(at) => sums[at].absorb(record),
            None if sums.len() < MOST_TOTALS => {
                let nobody =
                    Record { name: String::new(), label: None, holder: None, detail: None, ..record.clone() };
                sums.push(Record { dropped: true, ..nobody });
            }
            None => {}
        }
    }
    sums
}
