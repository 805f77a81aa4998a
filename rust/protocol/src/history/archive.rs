//! Keeping the log within its bound. The oldest lines are dropped, and what they counted stays in the totals.
//!
//! A busy machine logs routine events all the time, and they must not push out a rare refusal. So routine lines and the
//! others each have half of the room, and whatever the other half leaves unused.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::record::{Event, Record};
use super::tally::Tally;

pub const MAX_ARCHIVE: usize = 1024 * 1024;
const COUNTED: [Event; 3] = [Event::Refused, Event::Deferred, Event::Waited];
const ROUTINE: [Event; 3] = [Event::Ran, Event::Waited, Event::Peak];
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
    let lines: Vec<_> = ordered.into_iter().map(|(_, record)| (record.line(), record)).collect();
    let class_of = |record: &Record| usize::from(record.is_any(&ROUTINE));
    let (room, mut sizes) = (MAX_ARCHIVE - ROOM_FOR_TOTALS, [0; 2]);
    lines.iter().for_each(|(line, record)| sizes[class_of(record)] += line.len());
    let allowed = [sizes[1], sizes[0]].map(|of_other| room - of_other.min(room / 2));
    let mut kept = Vec::new();
    for (line, record) in lines {
        let class = class_of(&record);
        if sizes[class] > allowed[class] {
            sizes[class] -= line.len();
            dropped.push(record);
        } else {
            kept.push(line);
        }
    }
    summed(&dropped).iter().map(Record::line).chain(kept).flatten().collect()
}

fn summed<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<Record> {
    let mut sums = Vec::<Record>::new();
    let is_sound = |record: &&Record| record.reason.as_ref().is_none_or(|it| it.len() <= LONGEST_REASON);
    for record in records.into_iter().filter(|record| record.is_any(&COUNTED)).filter(is_sound) {
        match sums.iter().position(|sum| (&sum.event, &sum.reason) == (&record.event, &record.reason)) {
            Some(at) => sums[at].absorb(record),
            None if sums.len() < MOST_TOTALS => {
                let nobody = Record { name: String::new(), label: None, cwd: None, ..record.clone() };
                sums.push(Record { holder: None, detail: None, dropped: true, ..nobody });
            }
            None => {}
        }
    }
    sums
}
