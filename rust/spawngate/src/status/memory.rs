//! The memory that is left, and where the rest has gone.

use std::cmp::Reverse;
use std::fmt;

use serde::Serialize;
use spawngate_protocol::{Balance, Promised};

use crate::sizes::size;
use crate::text::{pid_words, printable, shortened};

const PROMISES_NAMED: usize = 3;

/// The limit that leaves the least, over all pools of the directory. All figures are bytes.
#[derive(Clone, Debug, Serialize)]
pub struct MemoryStatus {
    /// Whether it is a cgroup's, and not the machine's.
    pub cgroup: bool,
    pub total: u64,
    pub available: u64,
    pub floor: u64,
    pub promised: u64,
    pub used: u64,
    /// What a request could have.
    pub free: u64,
    #[serde(skip)]
    pub(crate) room: u64,
    #[serde(skip)]
    kept: u64,
    #[serde(skip)]
    largest: Vec<String>,
}

impl MemoryStatus {
    pub(crate) fn of(balance: &Balance<'_>, scope: u32) -> Self {
        let mut largest: Vec<_> =
            balance.promises.iter().filter(|(it, left)| *left > 0 && !it.slot.adopted).collect();
        largest.sort_by_key(|(_, left)| Reverse(*left));
        let named = |(it, left): &&(Promised<'_>, u64)| {
            let (header, id) = (&it.member.entry.header, it.member.id);
            let pid = pid_words(it.slot.tied().map_or(id.pid(), |child| child.pid), !id.is_in(scope));
            let label =
                it.slot.label.iter().map(|label| format!("{}, ", shortened(label))).collect::<String>();
            let name = if header.name.is_empty() { "a program".into() } else { shortened(&header.name) };
            printable(&format!("{} to {name} ({label}{pid}) in {}", size(*left), shortened(&header.pool)))
        };
        let Balance { is_of_cgroup, memory, floor, promised, used, kept, free, room, .. } = *balance;
        let largest = largest.iter().take(PROMISES_NAMED).map(named).collect();
        Self {
            cgroup: is_of_cgroup,
            total: memory.total,
            available: memory.available,
            floor,
            promised,
            used,
            free,
            room,
            kept,
            largest,
        }
    }
}

impl fmt::Display for MemoryStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.cgroup { "in the cgroup" } else { "on the machine" };
        let [free, available, floor] = [self.free, self.available, self.floor].map(size);
        write!(out, "{free} is free: {available} available {place}, less a floor of {floor}")?;
        for (bytes, why) in [(self.promised, "promised"), (self.kept, "kept for earlier waiters")] {
            if bytes > 0 {
                write!(out, ", less {} {why}", size(bytes))?;
            }
        }
        if self.largest.is_empty() {
            Ok(())
        } else {
            write!(out, "; largest promises: {}", self.largest.join(", "))
        }
    }
}
