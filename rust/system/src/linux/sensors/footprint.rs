//! How much memory some processes use together.
//!
//! `status` is quick, but shows a page in every process that has it. Anonymous pages are shared only by a *family*: a
//! process that has run a program, and its forks that have not. So the largest member of each family is a safe figure.
//! `smaps_rollup` shares the pages out, but takes 17 ms for a GiB. What it found to be shared is remembered, and stays
//! safe to take off: the same processes can come to share fewer pages, but never more.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use spawngate_protocol::{Footprint, Process, Row};

use super::processes::is_younger_than;
use super::text::{kilobytes, short_text};
use crate::mutex::lock;
use crate::seam::Scrutiny;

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
}

#[derive(Clone, Copy)]
struct Share {
    /// Of its anonymous pages, what is counted for other processes.
    others: u64,
    shared_memory: u64,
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
}

/// By the first process of each tree.
#[derive(Default)]
pub struct Footprints(Mutex<FxHashMap<Process, Arc<Closely>>>);

impl Footprints {
    pub fn measure(&self, proc: &Path, trees: &[Vec<Row>], scrutiny: Scrutiny) -> Vec<Footprint> {
        lock(&self.0).retain(|_, it| it.at.elapsed() < REMEMBERED_FOR);
        let measure = |tree: &Vec<Row>| {
            let (first, members) = (tree.first()?.process, members(proc, tree));
            let known = lock(&self.0).get(&first).cloned();
            let found = footprint(&members, known.as_deref());
            let Scrutiny::Close { one_in } = scrutiny else { return Some(found) };
            let rest = |last: &Closely| last.took.saturating_mul(one_in.saturating_mul(trees.len() as u32));
            let is_slight = found.most - found.least < SLIGHT.0.max(found.most / SLIGHT.1);
            if is_slight || known.is_some_and(|last| last.at.elapsed() < rest(&last)) {
                return Some(found);
            }
            let closely = Arc::new(look_closely(proc, &members));
            lock(&self.0).insert(first, closely.clone());
            Some(footprint(&members, Some(&closely)))
        };
        trees.iter().map(|tree| measure(tree).unwrap_or_default()).collect()
    }
}

fn members(proc: &Path, tree: &[Row]) -> Vec<Member> {
    let mut families = FxHashMap::default();
    let member = |(position, row): (usize, &Row)| {
        let family = if row.is_fork { families.get(&row.parent).copied().flatten() } else { Some(position) };
        families.insert(row.process.pid, family);
        Member { process: row.process, resident: resident(proc, row.process.pid).unwrap_or_default(), family }
    };
    tree.iter().enumerate().map(member).collect()
}

/// `None` if it has ended.
fn resident(proc: &Path, pid: u32) -> Option<Resident> {
    let status = short_text(&proc.join(format!("{pid}/status"))).ok()?;
    let memory = &status[status.find("VmHWM:")?..];
    Some(Resident {
        anonymous: kilobytes(memory, "RssAnon")?,
        shared_memory: kilobytes(memory, "RssShmem")?,
        highest: kilobytes(memory, "VmHWM")?.saturating_sub(kilobytes(memory, "RssFile")?),
    })
}

fn footprint(members: &[Member], closely: Option<&Closely>) -> Footprint {
    let (mut all, mut largest_and_sum) = (Footprint::default(), vec![(0, 0); members.len()]);
    for (position, Member { process, resident, family }) in members.iter().enumerate() {
        let share = closely.and_then(|it| it.shares.get(process));
        let own = share.map_or(0, |share| resident.anonymous.saturating_sub(share.others));
        all.least += share.map_or(0, |share| share.shared_memory.min(resident.shared_memory));
        all.most += resident.anonymous + resident.shared_memory;
        match family.map(|first| &mut largest_and_sum[first]) {
            Some((largest, sum)) => (*largest, *sum) = (resident.anonymous.max(*largest), *sum + own),
            None => all.least += own,
        }
        if *family == Some(position) {
            all.spike = all.spike.max(resident.highest);
        }
    }
    all.least += largest_and_sum.into_iter().map(|(largest, sum)| largest.max(sum)).sum::<u64>();
    all
}

fn look_closely(proc: &Path, members: &[Member]) -> Closely {
    let (began, mut sizes) = (Instant::now(), vec![0; members.len()]);
    members.iter().filter_map(|it| it.family).for_each(|first| sizes[first] += 1);
    let share = |(position, member): (usize, &Member)| {
        let is_alone = member.family.is_some_and(|first| sizes[first] == 1);
        let is_new_fork = member.family != Some(position) && is_younger_than(member.process, UNTIL_EXEC);
        if (is_alone && member.resident.shared_memory == 0) || is_new_fork {
            return None;
        }
        let rollup = short_text(&proc.join(format!("{}/smaps_rollup", member.process.pid))).ok()?;
        // Before Linux 5.3 there is only the unshared part.
        let unshared = kilobytes(&rollup, "Private_Dirty")?;
        let (anonymous, shared_memory) = (kilobytes(&rollup, "Pss_Anon"), kilobytes(&rollup, "Pss_Shmem"));
        let own =
            anonymous.map_or(unshared, |own| if member.family.is_some() { own } else { own.min(unshared) });
        let others = kilobytes(&rollup, "Anonymous")?.saturating_sub(own);
        let most_shared = if member.family.is_some() { u64::MAX } else { unshared - own.min(unshared) };
        Some((member.process, Share { others, shared_memory: shared_memory.unwrap_or(0).min(most_shared) }))
    };
    let shares = members.iter().enumerate().filter_map(share).collect();
    Closely { at: Instant::now(), took: began.elapsed(), shares }
}
