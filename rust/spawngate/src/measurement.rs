//! Reading the machine's memory, and what slots use of it. All of it is slow.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use spawngate_protocol::{CgroupPair, Child, Limits, Measurement, Member, Memory, Trees, Uses};
use spawngate_system::{Host, Precision};

/// With why a part of them is missing, if one is. `declared` is the setting for a limit that cannot be read.
pub fn read_limits(host: &impl Host, declared: Option<u64>) -> (Limits, io::Result<()>) {
    let (machine, cgroups) = (host.memory(), host.cgroups());
    let limits = Limits {
        machine: machine
            .as_ref()
            .ok()
            .copied()
            .or_else(|| host.total_memory().map(|total| Memory { available: total, total })),
        cgroups: cgroups.as_deref().unwrap_or_default().into(),
        declared: declared.map(|total| read_declared(host, total)),
        located: BTreeMap::new(),
    };
    (limits, machine.and(cgroups).map(drop))
}

pub fn read_declared(host: &impl Host, total: u64) -> Memory {
    Memory { available: total.saturating_sub(host.taken_in_outermost_cgroup().unwrap_or(0)), total }
}

pub fn pairs_to_locate(limits: &Limits, members: &[Member<'_>]) -> BTreeSet<CgroupPair> {
    members.iter().flat_map(|member| limits.pairs_to_locate(&member.entry.header.cgroups)).collect()
}

/// Returns a value for [`Limits::located`].
pub fn locate(host: &impl Host, pairs: BTreeSet<CgroupPair>) -> BTreeMap<CgroupPair, bool> {
    let mut searched = BTreeMap::new();
    let locate = |(limit, other): CgroupPair| {
        let under = searched.entry(limit).or_insert_with(|| host.cgroups_under_limit_of(limit));
        ((limit, other), under.as_ref().is_none_or(|ids| ids.contains(&other)))
    };
    pairs.into_iter().map(locate).collect()
}

pub fn read_uses(host: &impl Host, roots: &[Child], precision: Precision) -> io::Result<Uses> {
    if roots.is_empty() {
        return Ok(Uses::default());
    }
    let trees = Trees::find(&host.process_table()?, roots);
    Ok(trees.uses(&host.footprints(&trees.members, precision)))
}

/// `before` was read just now. Where the uses cannot be read, the measurement has none.
pub fn measure(
    host: &impl Host,
    before: &Limits,
    roots: &[Child],
    precision: Precision,
) -> (Measurement, io::Result<()>) {
    match read_uses(host, roots, precision) {
        Ok(uses) if !roots.is_empty() => {
            let (after, _) = read_limits(host, before.declared.map(|declared| declared.total));
            let limits = Limits { located: before.located.clone(), ..after.no_more_than(before) };
            (Measurement { limits, uses }, Ok(()))
        }
        read => (Measurement { limits: before.clone(), uses: Uses::default() }, read.map(drop)),
    }
}
