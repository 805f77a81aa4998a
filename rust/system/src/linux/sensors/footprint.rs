//! How much memory some processes use together.
//!
//! `status` is quick, but shows a page in every process that has it. Anonymous pages are shared only by a *family*: a
//! process that has run a program, and its forks that have not. So the largest member of each family is a safe figure.
//! `smaps_rollup` shares the pages out, but takes 17 ms for a GiB. What it found to be shared is remembered, and stays
//! safe to take off: the same processes can come to share fewer anonymous pages, but never more.
//!
//! A fork also cannot have inherited more than its parent ever had. So the peak counts what forks have beyond that, and
//! shows the workers of a small parent before their pages have been shared out.
//!
//! Shared memory is a slot's use only if the slot made it, since unmapping what was there before it frees nothing. That
//! is certain only of a family's anonymous mappings. Any other shared memory counts toward the peak alone.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use procfs_core::process::{MMapPath, MemoryMap, MemoryMaps, Status};
use rustc_hash::FxHashMap;
use spawngate_protocol::{Footprint, Process, Row};

use super::processes::is_younger_than;
use crate::linux::text::parsed;
use crate::mutex::lock;
use crate::seam::Precision;

/// A doubt that is below both of these, in bytes and as one part in so many, is not worth a closer look.
const SLIGHT: (u64, u64) = (4 << 20, 32);
/// Until its `exec`, the child of a `vfork` shows all of its parent's pages as its own.
const UNTIL_EXEC: Duration = Duration::from_millis(100);
const REMEMBERED_FOR: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Default)]
struct Resident {
    anonymous: u64,
    shared_memory: u64,
    /// The most that it has had, less the files that it has now.
    highest: u64,
    /// The same with the files.
    ceiling: u64,
}

#[derive(Clone, Copy)]
struct Share {
    /// Of its anonymous pages, what is counted for other processes.
    others: u64,
    shared_memory: u64,
    /// The part of `shared_memory` that its family made.
    own_shared_memory: u64,
}

struct Closely {
    at: Instant,
    took: Duration,
    shares: FxHashMap<Process, Share>,
}

struct Member {
    process: Process,
    resident: Resident,
    /// Its first member's position. `None` for a fork of a process outside, whose pages were there before the slot.
    family: Option<usize>,
    /// The position of the member that forked it.
    parent: Option<usize>,
}

impl Member {
    fn read(proc: &Path, process: Process, family: Option<usize>, parent: Option<usize>) -> Self {
        Self { process, resident: resident(proc, process.pid).unwrap_or_default(), family, parent }
    }
}

/// By the first process of each tree.
#[derive(Default)]
pub struct Footprints(Mutex<FxHashMap<Process, Arc<Closely>>>);

impl Footprints {
    pub fn measure(&self, proc: &Path, trees: &[Vec<Row>], precision: Precision) -> Vec<Footprint> {
        lock(&self.0).retain(|_, it| it.at.elapsed() < REMEMBERED_FOR);
        let measure = |tree: &Vec<Row>| {
            let (first, members) = (tree.first()?.process, members(proc, tree));
            let known = lock(&self.0).get(&first).cloned();
            let found = footprint(proc, &members, known.as_deref());
            let Precision::Exact { one_in } = precision else { return Some(found) };
            let rest = |last: &Closely| last.took.saturating_mul(one_in.saturating_mul(trees.len() as u32));
            let is_slight = found.most - found.least < SLIGHT.0.max(found.most / SLIGHT.1);
            if is_slight || known.is_some_and(|last| last.at.elapsed() < rest(&last)) {
                return Some(found);
            }
            let (closely, members) = look_closely(proc, &members);
            let found = footprint(proc, &members, Some(&closely));
            lock(&self.0).insert(first, Arc::new(closely));
            Some(found)
        };
        trees.iter().map(|tree| measure(tree).unwrap_or_default()).collect()
    }
}

fn members(proc: &Path, tree: &[Row]) -> Vec<Member> {
    let mut families = FxHashMap::default();
    let member = |(position, row): (usize, &Row)| {
        let (parent, its_family) = families.get(&row.parent).copied().filter(|_| row.is_fork).unzip();
        let family = if row.is_fork { its_family.flatten() } else { Some(position) };
        families.insert(row.process.pid, (position, family));
        Member::read(proc, row.process, family, parent)
    };
    tree.iter().enumerate().map(member).collect()
}

/// `None` if it has ended, or if the system does not tell its own pages from those of files, as gVisor does not.
fn resident(proc: &Path, pid: u32) -> Option<Resident> {
    let status: Status = parsed(proc.join(format!("{pid}/status"))).ok()?;
    let bytes = |kilobytes: Option<u64>| kilobytes?.checked_mul(1024);
    Some(Resident {
        anonymous: bytes(status.rssanon)?,
        shared_memory: bytes(status.rssshmem)?,
        highest: bytes(status.vmhwm)?.saturating_sub(bytes(status.rssfile)?),
        ceiling: bytes(status.vmhwm)?,
    })
}

fn footprint(proc: &Path, members: &[Member], closely: Option<&Closely>) -> Footprint {
    let (mut all, mut largest_and_sum) = (Footprint::default(), vec![(0, 0); members.len()]);
    let (mut other_shared_memory, mut not_inherited) = (0, 0);
    for (position, Member { process, resident, family, parent }) in members.iter().enumerate() {
        let share = closely.and_then(|it| it.shares.get(process));
        let own = share.map_or(0, |share| resident.anonymous.saturating_sub(share.others));
        let shared_memory = share.map_or(0, |share| share.shared_memory.min(resident.shared_memory));
        let mut own_shared_memory = share.map_or(0, |share| share.own_shared_memory.min(shared_memory));
        if own_shared_memory > 0 {
            // Since the close look, it may have unmapped its own shared memory and mapped some other.
            let mappings = mappings(proc, process.pid, "maps").into_iter().filter(is_anonymous_shared);
            own_shared_memory = own_shared_memory.min(mappings.map(|it| it.address.1 - it.address.0).sum());
        }
        all.least += own_shared_memory;
        other_shared_memory += shared_memory - own_shared_memory;
        all.most += resident.anonymous + resident.shared_memory;
        match family.map(|first| &mut largest_and_sum[first]) {
            Some((largest, sum)) => (*largest, *sum) = (resident.anonymous.max(*largest), *sum + own),
            None => all.least += own,
        }
        if *family == Some(position) {
            all.spike = all.spike.max(resident.highest);
            not_inherited += resident.anonymous;
        } else if let Some(ceiling) = parent.map(|it| members[it].resident.ceiling).filter(|it| *it > 0) {
            not_inherited += resident.anonymous.saturating_sub(ceiling);
        }
    }
    all.least += largest_and_sum.into_iter().map(|(largest, sum)| largest.max(sum)).sum::<u64>();
    all.spike = all.spike.max(all.least + other_shared_memory).max(not_inherited);
    all
}

/// Returns each member's share of the pages, and the members as they are afterwards, to which the shares apply.
///
/// The kernel divides a page among the processes that map it at the moment of reading, and the members are read one
/// after another. If one maps or unmaps pages in between, the shares add up to too much. So any change in a member's
/// shared memory is subtracted from its share.
fn look_closely(proc: &Path, members: &[Member]) -> (Closely, Vec<Member>) {
    let (began, mut sizes) = (Instant::now(), vec![0; members.len()]);
    members.iter().filter_map(|it| it.family).for_each(|first| sizes[first] += 1);
    let share = |(position, member): (usize, &Member)| {
        let (pid, has_shared_memory) = (member.process.pid, member.resident.shared_memory > 0);
        let is_alone = member.family.is_some_and(|first| sizes[first] == 1);
        let is_new_fork = member.family != Some(position) && is_younger_than(member.process, UNTIL_EXEC);
        if (is_alone && !has_shared_memory) || is_new_fork {
            return None;
        }
        let rollup = mappings(proc, pid, "smaps_rollup").pop()?;
        // Before Linux 5.3 there is only the unshared part.
        let unshared = figure(&rollup, "Private_Dirty")?;
        let (anonymous, shared_memory) =
            (figure(&rollup, "Pss_Anon"), figure(&rollup, "Pss_Shmem").unwrap_or(0));
        let own =
            anonymous.map_or(unshared, |own| if member.family.is_some() { own } else { own.min(unshared) });
        let others = figure(&rollup, "Anonymous")?.saturating_sub(own);
        let share = match member.family {
            Some(_) if shared_memory > 0 => {
                Share { others, shared_memory, own_shared_memory: anonymous_shared_memory(proc, pid) }
            }
            _ => Share {
                others,
                shared_memory: shared_memory.min(unshared.saturating_sub(own)),
                own_shared_memory: 0,
            },
        };
        Some((member.process, share))
    };
    let mut shares: FxHashMap<_, _> = members.iter().enumerate().filter_map(share).collect();
    let afterwards: Vec<_> =
        members.iter().map(|it| Member::read(proc, it.process, it.family, it.parent)).collect();
    for (before, after) in members.iter().zip(&afterwards) {
        if let Some(share) = shares.get_mut(&before.process) {
            let change = before.resident.shared_memory.abs_diff(after.resident.shared_memory);
            share.shared_memory = share.shared_memory.saturating_sub(change);
            share.own_shared_memory = share.own_shared_memory.saturating_sub(change);
        }
    }
    (Closely { at: Instant::now(), took: began.elapsed(), shares }, afterwards)
}

/// `smaps` is as slow as `smaps_rollup`, so it is read only if `maps` shows such a mapping.
fn anonymous_shared_memory(proc: &Path, pid: u32) -> u64 {
    if !mappings(proc, pid, "maps").iter().any(is_anonymous_shared) {
        return 0;
    }
    mappings(proc, pid, "smaps")
        .iter()
        .filter(|it| is_anonymous_shared(it))
        .filter_map(|it| figure(it, "Pss"))
        .sum()
}

/// Such a mapping has no name and no descriptor, so it passes to other processes only by a fork.
fn is_anonymous_shared(mapping: &MemoryMap) -> bool {
    match &mapping.pathname {
        MMapPath::Path(path) => path.as_os_str() == "/dev/zero (deleted)",
        MMapPath::Other(name) => name.starts_with("anon_shmem:"),
        _ => false,
    }
}

/// From `maps`, or a `file` in its format. Empty if that cannot be read.
fn mappings(proc: &Path, pid: u32, file: &str) -> Vec<MemoryMap> {
    parsed::<MemoryMaps>(proc.join(format!("{pid}/{file}"))).map(|mappings| mappings.0).unwrap_or_default()
}

fn figure(mapping: &MemoryMap, name: &str) -> Option<u64> {
    mapping.extension.map.get(name).copied()
}

#[cfg(test)]
mod tests;
