//! All the ledgers of one gate.

use spawngate_protocol::{Health, Record};
use spawngate_system::Host;

use super::peer_file::PeerOf;
use super::probe::Rules;
use super::reader::Reading;
use super::single::Ledger;
use crate::searches::Searches;
use crate::settings::Settings;

pub struct Ledgers<H: Host> {
    pub pool: Ledger<H>,
    /// The one that all pools of a directory share. It has the slots that have a `memory`, the waiters that lack only
    /// memory, and the names of the slots that have a waiter inside them. A gate that has none of these never opens it.
    pub memory: Ledger<H>,
    /// For the log: the waiters of the dead owners whose entries this gate has removed.
    killed: Vec<Record>,
}

impl<H: Host> Ledgers<H> {
    pub fn new(host: &H, settings: &Settings) -> Self {
        Self {
            pool: Ledger::new(host.clone(), settings.location.clone(), Reading::Queue),
            memory: Ledger::new(host.clone(), settings.memory_location(host), Reading::Slots),
            killed: Vec::new(),
        }
    }

    /// The pool's first.
    pub fn each(&mut self) -> [&mut Ledger<H>; 2] {
        [&mut self.pool, &mut self.memory]
    }

    /// A gate has the same in both, unless its entry in the pool is a plain one, which nobody refers to by its stem.
    pub fn stem(&self) -> &str {
        Some(self.memory.stem()).filter(|stem| !stem.is_empty()).unwrap_or(self.pool.stem())
    }

    pub fn has_health(&self, health: Health) -> bool {
        self.pool.health() == health || self.memory.health() == health
    }

    pub fn probe_pool(
        &mut self,
        searches: &mut Searches,
        rules: Rules,
        wanted: impl Fn(&PeerOf<H::Directory>) -> bool,
    ) {
        self.killed.append(&mut self.pool.probe(searches, rules, wanted));
    }

    pub fn take_killed(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.killed)
    }
}
