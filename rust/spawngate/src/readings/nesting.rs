//! What a gate knows of the slots around it. `nesting.rs` of the protocol has the rule.

use spawngate_protocol::{Cycle, Lineage, Member, Nesting, Rank, Requester};
use spawngate_system::Host;

use crate::all_pools::{Findings, read_lineage};

/// How often a request is put off for the gate of a slot outside its sandbox to say whether it is inside that slot.
const ASKS: u32 = 15;

#[derive(Default)]
pub struct Surroundings {
    nesting: Nesting,
    /// Read when some slot is old enough to be around this process.
    lineage: Option<Lineage>,
    /// The last search through all pools.
    found: Findings,
    /// The gate's waiter that two searches in a row have found to be the youngest of the same cycle.
    deadlock: Option<Cycle>,
    awaits_word: bool,
    asks: u32,
}

impl Surroundings {
    pub fn nesting(&self) -> &Nesting {
        &self.nesting
    }

    /// The stems of the gates in sandboxes that run inside this gate's program.
    pub fn encloses(&self) -> &[String] {
        &self.found.encloses
    }

    /// Whether a gate outside its sandbox has yet to say that it runs inside that gate's promise.
    pub fn awaits_word(&self) -> bool {
        self.awaits_word && self.asks < ASKS
    }

    pub fn note_asked(&mut self) {
        self.asks += 1;
    }

    /// A process loses ancestors and never gains any. So only a lineage that has put it inside a slot can mislead.
    pub fn expire_lineage(&mut self) {
        self.lineage.take_if(|_| !self.nesting.inside.is_empty());
    }

    /// From the other members of its pool, and of the ledger of memory.
    pub fn update(
        &mut self,
        host: &impl Host,
        requester: &Requester<'_>,
        pool: &[Member<'_>],
        memory: &[Member<'_>],
    ) {
        let members = [pool, memory].concat();
        if self.lineage.is_none() && members.iter().any(|member| requester.may_descend_from(member)) {
            self.lineage = Some(read_lineage(host, requester.process.pid));
        }
        let lineage = self.lineage.take();
        self.nesting = Nesting::find(
            requester,
            lineage.as_ref().unwrap_or(&Lineage::default()),
            &members,
            &self.found.nesting,
        );
        (self.lineage, self.awaits_word) =
            (lineage, memory.iter().any(|member| requester.awaits_word_from(member)));
    }

    /// Returns whether one of the gate's waiters may be deadlocked, which the next search is to confirm.
    pub fn note_findings(&mut self, found: Findings, own_stem: &str) -> bool {
        let own =
            found.cycles.iter().find(|cycle| cycle.first().is_some_and(|youngest| youngest.stem == own_stem));
        // The ledgers are not read at one instant. But what is seen twice was there all the while in between.
        self.deadlock = own.filter(|cycle| self.found.cycles.contains(cycle)).cloned();
        let is_suspected = own.is_some();
        self.found = found;
        is_suspected
    }

    /// The rank of the waiter that must be refused.
    pub fn deadlocked(&self) -> Option<Rank> {
        Some(self.deadlock.as_ref()?.first()?.rank)
    }

    pub fn take_deadlock(&mut self, rank: Rank) -> Option<Cycle> {
        self.deadlock.take_if(|cycle| cycle.first().is_some_and(|youngest| youngest.rank == rank))
    }
}
