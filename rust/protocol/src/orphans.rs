//! Finding the child of an owner that was killed between its fork and the write that would have named the child.
//!
//! The system keeps no record of a dead parent, so this goes by evidence. A child that is missed would pass the cap, and a
//! stranger that is taken for it only holds one slot, so in doubt a process is counted. Each keeps at most one slot.

use crate::fingerprint::fingerprint;
use crate::format::{Child, Slot, Spawn};
use crate::process::{Process, Row};

/// A fork mostly follows its claim within milliseconds. On a machine that is short of memory it can take far longer.
const SOON_SECONDS: u64 = 1;
const LATEST_SECONDS: u64 = 60;
/// A fork that has run no program for this long is not about to.
const EXEC_WITHIN_SECONDS: u64 = 10;

/// The hashes of a command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommandLine {
    pub whole: u32,
    /// An interpreter adds words in front, a wrapper such as `env` drops some, and a shell splits its script. So the last word
    /// is what stays the same, less any folder.
    pub last_word: u32,
}

impl CommandLine {
    /// The arguments may be separated by NULs.
    pub fn of(bytes: &[u8]) -> Self {
        let mut words = bytes.rsplit(|byte| b"\0 \t\n/\"'".contains(byte));
        let last_word = words.find(|word| !word.is_empty()).unwrap_or_default();
        Self { whole: fingerprint(bytes) as u32, last_word: fingerprint(last_word) as u32 }
    }
}

/// A process that an owner may have started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orphan {
    process: Process,
    group: u32,
    /// `None` if its parent is likely to have taken the owner's orphans.
    parent_group: Option<u32>,
    /// The owner is still shown as its parent, as it is on Windows.
    is_child: bool,
    has_lost_leader: bool,
    is_new: bool,
    is_fork: bool,
    command: Option<CommandLine>,
    /// One second, in the unit of its `start`.
    second: u64,
}

/// What a search of the process table has found for one owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Orphans {
    NotSearched,
    /// The table cannot be read from here.
    Hidden,
    Found(Vec<Orphan>),
}

impl Orphans {
    /// `now` is the `start` of a process that is born now, and `second` is one second in that unit.
    pub fn among(
        table: &[Row],
        owner: Process,
        after: u64,
        (now, second): (u64, u64),
        command_of: impl Fn(u32) -> Option<CommandLine>,
    ) -> Self {
        let row_of = |pid| table.iter().find(|row| row.process.pid == pid);
        // An orphan passes to one of its owner's ancestors, and all of those are at least as old as the owner.
        let oldest = if owner.start == 0 { after } else { owner.start };
        let may_be_orphan = |row: &&Row| {
            row.process.start >= after
                && row.process != owner
                && row_of(row.parent).is_none_or(|parent| parent.process.start <= oldest)
        };
        // Nothing shows which ancestor takes orphans, but the owner's earlier children have gone to it too.
        let takes_orphans = |parent: &Row| {
            let earlier = |it: &Row| (oldest..after).contains(&it.process.start) && it.process != owner;
            parent.process.pid == 1 || table.iter().any(|it| it.parent == parent.process.pid && earlier(it))
        };
        let orphans = table.iter().filter(may_be_orphan).map(|row| Orphan {
            process: row.process,
            group: row.group,
            parent_group: row_of(row.parent)
                .filter(|parent| !takes_orphans(parent))
                .map(|parent| parent.group),
            is_child: row.parent == owner.pid,
            // The kernel's own threads are in group 0.
            has_lost_leader: row.group != 0 && row_of(row.group).is_none(),
            is_new: now.saturating_sub(row.process.start) < EXEC_WITHIN_SECONDS * second,
            is_fork: row.is_fork,
            command: command_of(row.process.pid),
            second,
        });
        Self::Found(orphans.collect())
    }

    /// A server that forks its workers replaces a dead one with a fork that looks just like it. But a fork that has a gate
    /// of its own, and so is among the `owners`, is not on its way to a program.
    pub fn without_workers(mut self, owners: &[Process]) -> Self {
        if let Self::Found(orphans) = &mut self {
            orphans.retain(|it| !(it.is_fork && owners.contains(&it.process)));
        }
        self
    }
}

/// Why a process is taken for a spawn's child, the best reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Child,
    Command,
    /// It has yet to run its program, or is loading it.
    Fork,
    TimeAndGroup,
}

impl Orphan {
    pub(crate) fn process(&self) -> Process {
        self.process
    }

    /// The pids and groups of an owner in another namespace mean nothing here, so only one that `is_visible` has any.
    fn likeness(&self, spawn: &Spawn, is_visible: bool) -> Option<Likeness> {
        let delay =
            self.process.start.checked_sub(spawn.after).filter(|it| *it <= LATEST_SECONDS * self.second)?;
        let (has_stayed, is_leader) = (self.group == spawn.group, self.group == self.process.pid);
        let is_in_place = has_stayed || (is_leader && spawn.leads) || (self.has_lost_leader && spawn.follows);
        // A script shares its group with all that it starts, so its next command would pass for the child of the one before.
        let is_of_script = self.parent_group == Some(spawn.group);
        let is_on_time = is_visible && is_in_place && !is_of_script && delay <= SOON_SECONDS * self.second;
        // A program may make a group of its own without being asked to.
        let is_possible = !is_visible || is_in_place || is_leader;
        let has_word = self.command.is_some_and(|it| it.last_word == spawn.last_word);
        // A supervisor starts the daemon again at once, with the same command line.
        let is_like_owner = self.command.is_some_and(|it| it.whole == spawn.owner);
        let is_loading = self.command == Some(CommandLine::of(b""));
        [
            (Likeness::Child, is_visible && self.is_child),
            (Likeness::Command, has_word && if is_like_owner { is_on_time } else { is_possible }),
            (Likeness::Fork, is_possible && self.is_new && (is_loading || (self.is_fork && is_like_owner))),
            (Likeness::TimeAndGroup, is_on_time && !is_like_owner),
        ]
        .into_iter()
        .find_map(|(likeness, holds)| holds.then_some(likeness))
    }
}

/// For each of `slots`, the orphan that keeps it if it is an unfinished spawn. All of `orphans` must be running.
pub(crate) fn assign(slots: &[Slot], orphans: &[Orphan], is_visible: bool) -> Vec<Option<Child>> {
    let finished = slots.iter().filter(|slot| slot.spawn.is_none()).filter_map(Slot::tied);
    let mut taken: Vec<_> = finished.filter(|_| is_visible).map(|child| child.pid).collect();
    let spawns =
        slots.iter().enumerate().filter_map(|(position, slot)| Some((position, slot.spawn.as_deref()?)));
    let mut pairs: Vec<_> = spawns
        .flat_map(|(position, spawn)| {
            orphans.iter().filter_map(move |it| Some((it.likeness(spawn, is_visible)?, position, spawn, it)))
        })
        .collect();
    // A process can be the child only of a spawn that began before it. So each takes the latest such spawn, and leaves the
    // earlier ones to the processes that could have no other.
    pairs.sort_by_key(|(likeness, _, spawn, orphan)| {
        (*likeness, orphan.process.start, orphan.process.pid, std::cmp::Reverse(spawn.after))
    });
    let mut children = vec![None; slots.len()];
    for (_, position, spawn, Orphan { process: Process { pid, start }, group, .. }) in pairs {
        if children[position].is_none() && !taken.contains(pid) {
            let group = (spawn.follows && *group != spawn.group).then_some(*group);
            children[position] = Some(Child { pid: *pid, start: *start, group });
            taken.push(*pid);
        }
    }
    children
}

#[cfg(test)]
mod tests;
