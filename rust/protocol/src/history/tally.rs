//! Making one line of a storm. A gate does so before it writes, and a reader does so again, across gates.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;

use super::record::{Event, Record};

/// A repeat joins the line before it if it comes within this long.
const REPEATS_WITHIN_MS: u64 = 60_000;
/// Of these events. Each of the others has something of its own to tell.
const REPEATED: [Event; 4] = [Event::Refused, Event::Deferred, Event::Observed, Event::Trouble];
/// Events that differ at most in their labels and working directories are a storm while they come this close together.
const STORM_WITHIN_MS: u64 = 5000;
/// A storm has this many lines, and one more for the rest.
const LINES_OF_A_STORM: u32 = 32;

#[derive(Default)]
pub struct Tally {
    lines: Vec<Record>,
    /// The latest line of each kind, label and working directory.
    latest: FxHashMap<u64, usize>,
    storms: FxHashMap<u64, Storm>,
}

struct Storm {
    /// Its line that ends last.
    newest: usize,
    lines: u32,
    rest: Option<usize>,
}

impl Tally {
    pub fn of(mut records: Vec<Record>) -> Self {
        records.sort_by_key(|record| record.first_unix_ms);
        let mut tally = Self::default();
        records.into_iter().for_each(|record| _ = tally.add(record));
        tally
    }

    pub fn lines(&self) -> &[Record] {
        &self.lines
    }

    pub fn into_lines(self) -> Vec<Record> {
        self.lines
    }

    /// Returns the position of the line that now counts it.
    pub fn add(&mut self, record: Record) -> usize {
        // Each run keeps a line of its own, however many end together.
        if record.is_any(&[Event::Ran]) {
            self.lines.push(record);
            return self.lines.len() - 1;
        }
        let mut hasher = DefaultHasher::new();
        (&record.event, &record.name, &record.reason, &record.detail).hash(&mut hasher);
        let kind = hasher.finish();
        (&record.label, &record.cwd).hash(&mut hasher);
        let (like, new, lines) = (hasher.finish(), self.lines.len(), &mut self.lines);

        let storm = self.storms.entry(kind).or_insert(Storm { newest: new, lines: 0, rest: None });
        if lines.get(storm.newest).is_some_and(|line| gap(line, &record) > STORM_WITHIN_MS) {
            *storm = Storm { newest: new, lines: 0, rest: None };
        }
        let repeated = (self.latest.get(&like).copied()).filter(|at| {
            !record.rest && record.is_any(&REPEATED) && gap(&lines[*at], &record) <= REPEATS_WITHIN_MS
        });
        let is_rest = record.rest || storm.lines >= LINES_OF_A_STORM;
        let joined = repeated.or(storm.rest.filter(|_| is_rest));
        match joined {
            Some(at) => lines[at].absorb(&record),
            None if is_rest => {
                storm.rest = Some(new);
                lines.push(Record { label: None, cwd: None, rest: true, ..record });
            }
            None => {
                storm.lines += 1;
                self.latest.insert(like, new);
                lines.push(record);
            }
        }
        let at = joined.unwrap_or(new);
        if lines.get(storm.newest).is_none_or(|newest| newest.last_unix_ms <= lines[at].last_unix_ms) {
            storm.newest = at;
        }
        at
    }
}

/// Either may be the earlier, since the wall clock can be set back.
fn gap(one: &Record, other: &Record) -> u64 {
    let (later_start, sooner_end) =
        (one.first_unix_ms.max(other.first_unix_ms), one.last_unix_ms.min(other.last_unix_ms));
    later_start.saturating_sub(sooner_end).max(0) as u64
}
