//! Which processes are a slot's: the tied one, its descendants, and its group if that is followed.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::format::Child;
use crate::process::{Process, Row};

/// The memory that some processes use, in bytes. Cached files are not in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// They use at least this. Only this may be taken off a promise.
    pub least: u64,
    /// What a closer look at their shared pages could find.
    pub most: u64,
    /// They are known to have had this much at some time, with any shared memory that they did not make.
    pub spike: u64,
}

/// No process runs in no memory, so a figure of 0 means that nothing could be measured.
impl Footprint {
    pub fn used(&self) -> Option<u64> {
        Some(self.least).filter(|bytes| *bytes > 0)
    }

    pub fn peak(&self) -> Option<u64> {
        Some(self.least.max(self.spike)).filter(|bytes| *bytes > 0)
    }
}

/// What the processes of each slot use. A slot is found by its root, the process that it is tied to.
#[derive(Clone, Debug, Default)]
pub struct Uses {
    /// Without the slots inside it, and with the root that it descends from. Following those never leads in a circle.
    trees: FxHashMap<Process, (Footprint, Option<Process>)>,
}

impl Uses {
    /// For each root that is `kept`: its footprint together with that of the kept roots inside it.
    pub fn totals(&self, kept: impl Fn(&Process) -> bool) -> FxHashMap<Process, Footprint> {
        let mut totals = FxHashMap::<Process, Footprint>::default();
        for (root, (own, _)) in self.trees.iter().filter(|(root, _)| kept(root)) {
            let outward = std::iter::successors(Some(*root), |it| self.trees.get(it)?.1);
            for around in outward.filter(&kept) {
                let sum = totals.entry(around).or_default();
                sum.least = sum.least.saturating_add(own.least);
                sum.most = sum.most.saturating_add(own.most);
                sum.spike = sum.spike.max(own.spike);
            }
        }
        totals
    }

    /// What all slots use whose roots are not `held`.
    pub(crate) fn of_all_but(&self, held: impl Iterator<Item = Process>) -> u64 {
        let held: FxHashSet<_> = held.collect();
        let others = self.trees.iter().filter(|(root, _)| !held.contains(root));
        others.map(|(_, (own, _))| own.least).fold(0, u64::saturating_add)
    }

    /// Without the slots inside it.
    pub(crate) fn own(&self, root: &Process) -> Footprint {
        self.trees.get(root).map(|(own, _)| *own).unwrap_or_default()
    }

    #[cfg(test)]
    pub(crate) fn of(trees: impl IntoIterator<Item = (Process, Footprint, Option<Process>)>) -> Self {
        Self { trees: trees.into_iter().map(|(root, own, above)| (root, (own, above))).collect() }
    }
}

pub struct Trees {
    roots: Vec<Process>,
    /// Each process is in one tree: that of the nearest root above it.
    pub members: Vec<Vec<Row>>,
    /// The tree that each root descends from.
    above: Vec<Option<usize>>,
}

impl Trees {
    /// `table` was read over some time, so it may hold a cycle.
    pub fn find(table: &[Row], roots: &[Child]) -> Self {
        let mut roots = roots.to_vec();
        roots.sort_by_key(|root| (root.start, root.pid, root.group.is_none()));
        roots.dedup_by_key(|root| root.process());
        let by_pid: FxHashMap<_, _> = roots.iter().enumerate().map(|(tree, it)| (it.pid, tree)).collect();
        let by_group: FxHashMap<_, _> =
            roots.iter().enumerate().filter_map(|(tree, it)| Some((it.group?, tree))).collect();
        let root_of = |row: &Row| {
            by_pid.get(&row.process.pid).copied().filter(|it| roots[*it].process().may_be(row.process.start))
        };
        let mut children = FxHashMap::<u32, Vec<usize>>::default();
        for (position, row) in table.iter().enumerate() {
            children.entry(row.parent).or_default().push(position);
        }

        let (mut members, mut above) = (vec![Vec::new(); roots.len()], vec![None; roots.len()]);
        let mut is_taken = vec![false; table.len()];
        let tied = table.iter().enumerate().filter_map(|(position, row)| Some((position, root_of(row)?)));
        let tree_of_group =
            |row: &Row| by_group.get(&row.group).filter(|it| roots[**it].start <= row.process.start);
        let grouped = table.iter().enumerate().filter_map(|(at, row)| Some((at, *tree_of_group(row)?)));
        for (first, tree) in tied.chain(grouped) {
            let mut pending = vec![first];
            while let Some(position) = pending.pop() {
                if std::mem::replace(&mut is_taken[position], true) {
                    continue;
                }
                let parent = table[position];
                members[tree].push(parent);
                for child in children.remove(&parent.process.pid).unwrap_or_default() {
                    match root_of(&table[child]) {
                        // Its parent was an earlier process with that pid.
                        _ if table[child].process.start < parent.process.start => {}
                        Some(inner) if !outward(&above, tree).any(|it| it == inner) => {
                            above[inner] = Some(tree)
                        }
                        Some(_) => {}
                        None => pending.push(child),
                    }
                }
            }
        }
        Self { roots: roots.iter().map(Child::process).collect(), members, above }
    }

    /// `footprints` has one for the `members` of each tree.
    pub fn uses(&self, footprints: &[Footprint]) -> Uses {
        let above = self.above.iter().map(|tree| tree.map(|tree| self.roots[tree]));
        Uses { trees: self.roots.iter().copied().zip(footprints.iter().copied().zip(above)).collect() }
    }
}

fn outward(above: &[Option<usize>], tree: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(tree), |it| above[*it])
}
