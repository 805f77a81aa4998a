//! What a gate has for the pool's log. A caller only tallies it, and the keeper has it written.

use std::cmp::Reverse;
use std::time::Duration;

use spawngate_protocol::{
    Entry, Event, Instant, LargestHolder, Member, Record, Tally, Usage, WaitReason, counted,
};
use spawngate_system::{Directory, Host, IoError};

use super::effects::Errand;
use super::state::Owner;
use crate::diagnostic::Diagnostic;

/// So that a burst is one write.
const GATHER_FOR: Duration = Duration::from_millis(10);
/// After a few writes at once, a gate makes one in this long.
const WRITE_EVERY: Duration = Duration::from_secs(1);
const WRITES_AT_ONCE: u32 = 10;
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// For a log that cannot be written.
const MOST_LINES: usize = 1024;

/// How full the pool was, as a record tells it.
#[derive(Debug)]
pub struct Occupancy {
    pub in_use: u32,
    pub limit: u32,
    pub holder: Option<LargestHolder>,
}

impl<H: Host> Owner<H> {
    pub fn take_records(&mut self) -> Vec<Record> {
        let (has_fault, is_closed, unwritten) =
            (self.membership.fault().is_some(), self.is_closed(), &mut self.unwritten);
        // Closing forgets a fault.
        unwritten.is_excused = has_fault || (is_closed && unwritten.is_excused);
        (unwritten.due, unwritten.rested) = (None, unwritten.rested.max(self.host.instant()) + WRITE_EVERY);
        std::mem::take(&mut unwritten.tally).into_lines()
    }

    /// `left` could not be written.
    pub fn note_written(&mut self, written: Result<(), IoError>, left: Vec<Record>) {
        if !left.is_empty() {
            let newer = std::mem::replace(&mut self.unwritten.tally, Tally::of(left)).into_lines();
            newer.into_iter().for_each(|record| self.tally(record));
            self.write_by(self.host.instant() + RETRY_AFTER);
        }
        let is_its_own = |it: &IoError| !self.unwritten.is_excused && !H::Directory::is_shortage(it.os_error);
        let problem = written.err().filter(is_its_own).map(Diagnostic::Log);
        self.reports.has_news |= self.unwritten.problem != problem;
        self.unwritten.problem = problem;
    }

    /// Of this gate and its pool as they are now.
    pub(super) fn new_record(&mut self, event: Event) -> Record {
        // Headers alone count a borrowed or adopted slot twice.
        self.membership.read_slots(&self.host);
        self.published.overlap = Usage::default();
        self.record_of(event, self.occupancy(None))
    }

    pub(super) fn record_of(&self, event: Event, Occupancy { in_use, limit, holder }: Occupancy) -> Record {
        let (name, pid) = (self.settings.options.name.clone(), self.host.identity().process.pid);
        Record { name, pid, in_use, limit, holder, ..Record::new(event, self.host.unix_ms()) }
    }

    /// Its holder is the owner that has the most of what is `awaited`, or else the most slots.
    pub(super) fn occupancy(&self, awaited: Option<WaitReason>) -> Occupancy {
        let own = Entry { header: self.own_header(), ..Entry::default() };
        let members =
            if awaited == Some(WaitReason::Memory) { self.promise_members() } else { self.members(&own) };
        let held = |Member { entry, .. }: &Member<'_>| match awaited {
            Some(WaitReason::Memory) => {
                let promises = entry.slots().iter().filter_map(|slot| slot.memory.as_ref());
                promises.fold(0, |sum, promise| promise.bytes.saturating_add(sum))
            }
            Some(WaitReason::Live) => entry.header.usage.automatic.into(),
            Some(WaitReason::Starting) => entry.header.usage.starting.into(),
            _ => entry.header.usage.in_use.into(),
        };
        // A borrower and a racer's claim are younger than the true holder, so a tie goes to the oldest.
        let largest = members
            .iter()
            .filter(|it| held(it) > 0)
            .min_by_key(|it| (Reverse(held(it)), it.entry.header.oldest));
        let holder = largest.map(|member| LargestHolder {
            name: member.entry.header.name.clone(),
            pid: member.id.pid(),
            in_use: member.entry.header.usage.in_use,
            memory: (awaited == Some(WaitReason::Memory)).then(|| held(member)),
        });
        let others = self.membership.reader.snapshot.usage();
        Occupancy {
            in_use: counted(self.slots.usage, others, self.find_overlap()).in_use,
            limit: self.limit(),
            holder,
        }
    }

    pub(super) fn record(&mut self, record: Record) {
        self.tally(record);
        self.unwritten.is_new = true;
    }

    pub(super) fn record_words(&mut self, event: Event, detail: impl ToString) {
        let detail = detail.to_string().chars().take(1000).collect::<String>();
        let record = Record { detail: Some(detail.into()), ..self.new_record(event) };
        self.record(record);
    }

    /// For a gate that may get no later chance.
    pub(super) fn hurry_records(&mut self) {
        self.unwritten.is_new = !self.unwritten.tally.lines().is_empty();
    }

    /// At the end of each call.
    pub(super) fn plan_writing(&mut self) {
        if !std::mem::take(&mut self.unwritten.is_new) {
            return;
        }
        if self.is_closed() || self.guards.is_winding_down || !self.schedule.has_keeper {
            self.effects.errands.push(Errand::WriteLog);
        } else if self.unwritten.due.is_none() {
            let now = self.host.instant();
            let owed = self.unwritten.rested.since(now).saturating_sub(WRITE_EVERY * WRITES_AT_ONCE);
            self.write_by(now + owed.max(GATHER_FOR));
        }
    }

    /// The keeper's share. Returns when it is next needed.
    pub(super) fn tend_records(&mut self, now: Instant) -> Instant {
        self.plan_writing();
        if self.unwritten.due.is_some_and(|due| now >= due) {
            self.effects.errands.push(Errand::WriteLog);
            // In case the last write hangs, or there is no thread for this one.
            self.unwritten.due = Some(now + WRITE_EVERY);
        }
        self.unwritten.due.unwrap_or(Instant::NEVER)
    }

    fn tally(&mut self, record: Record) {
        if self.unwritten.tally.lines().len() < MOST_LINES {
            self.unwritten.tally.add(record);
        }
    }

    fn write_by(&mut self, due: Instant) {
        self.unwritten.due = Some(due);
        self.wake_keeper_by(due);
    }
}
