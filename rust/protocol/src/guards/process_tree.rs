//! Counting descendants in a process table.

use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProcessTrees {
    /// The descendants of each root, without those of another root below it.
    pub(super) descendants: FxHashMap<u32, u32>,
}

impl ProcessTrees {
    /// `table` has each pid and its parent's. It was read over some time, so it may hold a cycle.
    pub fn count(table: &[(u32, u32)], roots: &FxHashSet<u32>) -> Self {
        let mut children = FxHashMap::<u32, Vec<u32>>::default();
        for (pid, parent) in table {
            children.entry(*parent).or_default().push(*pid);
        }
        let count = |root: &u32| {
            let (mut found, mut pending) = (0, vec![*root]);
            while let Some(parent) = pending.pop() {
                for child in children.remove(&parent).unwrap_or_default() {
                    found += 1;
                    pending.extend((!roots.contains(&child)).then_some(child));
                }
            }
            (*root, found)
        };
        Self { descendants: roots.iter().map(count).collect() }
    }

    pub(super) fn total(&self) -> u32 {
        self.descendants.values().sum()
    }

    /// The roots that have gained since `earlier`, each with its gain, the fastest first.
    pub(super) fn gains(&self, earlier: &Self) -> Vec<(u32, u32)> {
        let gain = |(root, now): (&u32, &u32)| {
            (*root, now.saturating_sub(earlier.descendants.get(root).copied().unwrap_or(0)))
        };
        let mut gains: Vec<_> = self.descendants.iter().map(gain).filter(|(_, gain)| *gain > 0).collect();
        gains.sort_by_key(|(root, gain)| (std::cmp::Reverse(*gain), *root));
        gains
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(table: &[(u32, u32)], roots: &[u32]) -> ProcessTrees {
        ProcessTrees::count(table, &roots.iter().copied().collect())
    }

    #[test]
    fn a_process_counts_once_under_its_nearest_root() {
        let table = [(10, 1), (11, 10), (12, 11), (13, 12), (14, 12), (20, 1), (21, 20), (30, 1), (31, 30)];
        let trees = take(&table, &[10, 11, 20]);
        assert_eq!(trees.total(), 5);
        assert_eq!(trees.gains(&ProcessTrees::default()), [(11, 3), (10, 1), (20, 1)]);
        assert_eq!(trees.gains(&take(&table[..4], &[10, 11])), [(11, 1), (20, 1)]);
    }

    #[test]
    fn a_cycle_ends_and_a_deep_chain_needs_no_stack() {
        assert_eq!(take(&[(1, 3), (2, 1), (3, 2), (0, 0)], &[1]).total(), 3);
        let chain: Vec<_> = (1..200_000).map(|pid| (pid + 1, pid)).collect();
        assert_eq!(take(&chain, &[1]).total(), 199_999);
    }
}
