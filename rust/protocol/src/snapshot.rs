//! The other owners of one ledger as a gate last read them, with their totals kept ready.

use crate::budget::{Budget, Debts};
use crate::count::{Member, State};
use crate::format::{Entry, Names, Overrides, Pass, PoolPause};
use crate::liveness::Liveness;
use crate::time::Instant;
use crate::usage::Usage;

const MOST_PASSES: usize = 16;

/// `File` is whatever the reader remembers of the owner's files.
pub struct Peer<File> {
    pub names: Names,
    /// What counts of its entry: examining it takes out what has ended. Empty unless it `is_readable`.
    pub entry: Entry,
    pub is_readable: bool,
    pub state: State,
    pub liveness: Liveness,
    pub file: File,
}

impl<File> Peer<File> {
    pub fn new(names: Names, file: File) -> Self {
        let (entry, liveness) = Default::default();
        Self { names, entry, is_readable: false, state: State::Running, liveness, file }
    }

    /// Takes what was just read at `now`, or `None` if there is no entry that can be read.
    pub fn replace_entry(&mut self, entry: Option<Entry>, now: impl FnOnce() -> Instant) {
        (self.is_readable, self.state) = (entry.is_some(), State::Running);
        let mut entry = entry.unwrap_or_default();
        entry.header.bucket = entry.header.bucket.filter(|checkpoint| checkpoint.is_plausible(now()));
        // The name of a ticket has no time, so opening the ticket shows no new write.
        if entry.header.updated != self.entry.header.updated && self.entry.header.version != 0 {
            self.liveness.note_write();
        }
        self.entry = entry;
    }

    pub fn is_present(&self) -> bool {
        self.is_readable && self.state != State::Gone && !self.entry.header.closed
    }

    /// Whether it could be the cause of a refusal or a wait, other than by its waiters. A plain entry may be
    /// rewritten in place, which no listing shows, so it always could.
    pub fn takes_something(&self) -> bool {
        let header = &self.entry.header;
        !header.usage.is_nothing() || header.bucket.is_some() || self.names.id.is_plain()
    }

    /// A command's slot can outlast its process, in a followed group. Its cap holds for as long as that slot does.
    pub fn own_limit(&self) -> Option<u32> {
        let header = &self.entry.header;
        let is_running_command = header.borrows_budget && header.usage.in_use > 0;
        header.own_terms().limit.filter(|_| self.is_present() || is_running_command)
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
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    usage: Usage,
    debts: Debts,
    anyone_waits: bool,
    has_overlap: bool,
    recoveries: Vec<Instant>,
    lowest_limit: Option<u32>,
    lowest_budget: Option<Budget>,
}

impl<File> Default for Snapshot<File> {
    fn default() -> Self {
        Self {
            peers: Vec::new(),
            pool_pause: PoolPause::default(),
            saved_copy: None,
            totals: Totals::default(),
        }
    }
}

impl<File> Snapshot<File> {
    pub fn recount(&mut self) {
        let entries = || self.peers.iter().map(|peer| &peer.entry);
        self.totals = Totals {
            usage: entries().map(|entry| entry.header.usage).sum(),
            debts: Debts::new(
                entries().filter_map(|entry| entry.header.bucket).collect(),
                entries().flat_map(|entry| &entry.admits).copied().collect(),
            ),
            anyone_waits: entries().any(|entry| !entry.header.waiters.is_empty()),
            has_overlap: entries().flat_map(Entry::slots).any(|slot| slot.adopted || slot.loan.is_some()),
            recoveries: entries().filter_map(|entry| entry.header.recovering).collect(),
            lowest_limit: self.peers.iter().filter_map(Peer::own_limit).min(),
            lowest_budget: self.peers.iter().filter_map(Peer::own_budget).reduce(Budget::lowest),
        };
        let of_entry = |Entry { header, .. }: &Entry| {
            header.passes.iter().map(|it| (*it, header.updated)).collect::<Vec<_>>()
        };
        for (pass, written) in entries().flat_map(of_entry).collect::<Vec<_>>() {
            let passed = self.peers.iter_mut().find(|peer| peer.entry.header.updated == pass.updated);
            passed.into_iter().for_each(|peer| peer.liveness.take_for_hung(pass.until, written));
        }
    }

    /// The hung gates that are being skipped.
    pub fn passes(&self, now: Instant) -> Vec<Pass> {
        let pass = |peer: &Peer<File>| {
            Some(Pass { updated: peer.entry.header.updated, until: peer.liveness.hung_until(now)? })
        };
        let waiting = if self.anyone_waits() { &self.peers[..] } else { &[] };
        waiting.iter().filter_map(pass).take(MOST_PASSES).collect()
    }

    /// The sum of the peers' headers.
    pub fn usage(&self) -> Usage {
        self.totals.usage
    }

    /// Whether that sum counts an adopted or a borrowed slot twice, as far as the slots have been read.
    pub fn has_overlap(&self) -> bool {
        self.totals.has_overlap
    }

    /// Each peer's `recovering`.
    pub fn recoveries(&self) -> &[Instant] {
        &self.totals.recoveries
    }

    pub fn debts(&self) -> &Debts {
        &self.totals.debts
    }

    pub fn lowest_limit(&self) -> Option<u32> {
        self.totals.lowest_limit
    }

    /// The same among the caps that were set, and are not just the number of a gate's items.
    pub fn lowest_set_limit(&self) -> Option<u32> {
        let set = |peer: &Peer<File>| {
            peer.own_limit().filter(|limit| peer.entry.header.items.is_none_or(|it| *limit < it.count))
        };
        self.peers.iter().filter_map(set).min()
    }

    /// The fewest items that a gate lists.
    pub fn fewest_items(&self) -> Option<u32> {
        self.members().filter_map(|it| Some(it.entry.header.items?.count)).min()
    }

    pub fn lowest_budget(&self) -> Option<Budget> {
        self.totals.lowest_budget
    }

    pub fn anyone_waits(&self) -> bool {
        self.totals.anyone_waits
    }

    /// Whether it has a gate of a release up to 0.2, or a plain entry. Those wake nobody, and see no tickets or appended ties.
    pub fn has_older_owner(&self) -> bool {
        self.members().any(|member| !member.entry.header.notifies)
    }

    /// The owners that are there, and those that are gone and still hold something.
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        let listed = self.peers.iter().filter(|peer| peer.is_present() || peer.entry.header.usage.in_use > 0);
        listed.map(|Peer { names, state, entry, liveness, .. }| Member {
            id: names.id,
            stem: &names.stem,
            state: *state,
            entry,
            skipped_until: liveness.skipped_until(),
        })
    }
}

#[cfg(test)]
mod tests;
