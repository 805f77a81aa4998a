//! Whether a process group still has a running member.

use nix::errno::Errno;
use nix::sys::signal::killpg;
use spawngate_protocol::{Group, Sighting};

use super::process::{group_of, single};

pub trait ProcessTable {
    /// `None` only on proof that no such process runs.
    fn inspect(&self, pid: u32) -> Option<Sighting>;
    /// The pids among which a group's members are, if they can be listed.
    fn candidates(&self, group: u32) -> Option<impl Iterator<Item = u32>>;
}

pub fn is_member(table: &impl ProcessTable, pid: u32, group: Group) -> bool {
    group_of(pid) == Some(group.id) && table.inspect(pid).is_some()
}

/// A zombie keeps its group in being, so a group can have ended without having vanished.
pub fn has_vanished(table: &impl ProcessTable, Group { id, first }: Group) -> bool {
    let exists = single(id).is_some_and(|id| killpg(id, None) != Err(Errno::ESRCH));
    // A group's number is not given out while the group exists, so a younger process with it ends the group.
    !exists || (first.start != 0 && table.inspect(id).is_some_and(|leader| leader.start > first.start))
}

pub fn search_group(table: &impl ProcessTable, group: Group) -> Option<u32> {
    // Twice, since a member that forks and exits during one listing can leave its child out of it.
    for _ in 0..2 {
        let Some(mut pids) = table.candidates(group.id) else { return Some(group.id) };
        if let Some(member) = pids.find(|pid| is_member(table, *pid, group)) {
            return Some(member);
        }
    }
    None
}
