//! What bounds a process's memory: the machine, each cgroup above it that has a limit, and a limit that the user
//! has declared because the process cannot read it.

use std::collections::BTreeMap;

/// On a larger machine a tenth would be more than anything needs to spare. This is 3.2 GiB.
const LARGEST_FLOOR: u64 = (32 << 30) / 10;

/// Marks the domain of a declared limit. No cgroup's id comes near a number with this bit.
const DECLARED: u64 = 1 << 62;

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    /// With the caches that can be dropped.
    pub available: u64,
    pub total: u64,
}

impl Memory {
    /// What no request may take.
    pub(crate) fn floor(self, chosen: Option<u64>) -> u64 {
        chosen.unwrap_or((self.total / 10).min(LARGEST_FLOOR))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cgroup {
    /// Its folder's inode number, which is the same in every namespace. Its path is not.
    pub id: u64,
    /// `None` if it has no limit.
    pub memory: Option<Memory>,
}

/// What could be read of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub machine: Option<Memory>,
    /// From the process's own outward, as far as it can see.
    pub cgroups: Vec<Cgroup>,
    /// Nothing says which processes are under it, so all promises count against it.
    pub declared: Option<Memory>,
    /// For the pairs from [`Limits::pairs_to_locate`]: whether the first one's limit binds the second.
    pub located: BTreeMap<CgroupPair, bool>,
}

/// The ids of one of our cgroups that has a limit, and of another process's own cgroup.
pub type CgroupPair = (u64, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Machine,
    Declared,
    /// With its position.
    Cgroup(usize),
}

impl Limits {
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.cgroups.iter().map(|cgroup| cgroup.id)
    }

    /// The most that a request could ever be given, and whether a cgroup is the cause.
    pub fn most(&self, floor: Option<u64>) -> Option<(u64, bool)> {
        self.each()
            .map(|(level, it)| (it.total.saturating_sub(it.floor(floor)), level != Level::Machine))
            .min()
    }

    /// Equal for processes that are under the same limits: the id of the innermost cgroup that has one, or else a number
    /// for the declared limit, or else 0.
    pub fn domain(&self) -> u64 {
        let of_declared = self.declared.map_or(0, |declared| declared.total | DECLARED);
        self.limited().next().unwrap_or(of_declared)
    }

    /// Whether the promise of a gate that sees the cgroups `theirs` above itself is sure to count in `domain`.
    pub(crate) fn surely_binds(domain: u64, theirs: &[u64]) -> bool {
        domain == 0 || domain >= DECLARED || theirs.contains(&domain)
    }

    /// These, with no more available than an `earlier` reading found.
    pub fn no_more_than(mut self, earlier: &Self) -> Self {
        let lower = |now: &mut Option<Memory>, then: Option<Memory>| {
            if let (Some(now), Some(then)) = (now, then) {
                now.available = now.available.min(then.available);
            }
        };
        lower(&mut self.machine, earlier.machine);
        lower(&mut self.declared, earlier.declared);
        for cgroup in &mut self.cgroups {
            let then = earlier.cgroups.iter().find(|it| it.id == cgroup.id);
            lower(&mut cgroup.memory, then.and_then(|it| it.memory));
        }
        self
    }

    /// A process in a cgroup namespace sees nothing above that namespace, so the cgroups that it publishes, `theirs`, may
    /// include none of ours although it is under our limits. Only a search below each of those limits can tell.
    pub fn pairs_to_locate(&self, theirs: &[u64]) -> impl Iterator<Item = CgroupPair> {
        let other = theirs.first().copied().filter(|_| !self.ids().any(|id| theirs.contains(&id)));
        self.limited().filter_map(move |limit| Some((limit, other?)))
    }

    pub(crate) fn each(&self) -> impl Iterator<Item = (Level, Memory)> {
        let cgroups = self.cgroups.iter().enumerate().map(|(at, it)| (Level::Cgroup(at), it.memory));
        let all = cgroups.chain([(Level::Declared, self.declared), (Level::Machine, self.machine)]);
        all.filter_map(|(level, memory)| Some((level, memory?)))
    }

    /// Whether the limit at `level` may be above a process that sees the cgroups `theirs` above itself. In doubt it is.
    pub(crate) fn is_shared(&self, level: Level, theirs: &[u64]) -> bool {
        let Level::Cgroup(level) = level else { return true };
        match self.ids().position(|id| theirs.contains(&id)) {
            Some(nearest_common) => nearest_common <= level,
            None => {
                theirs.first().and_then(|own| self.located.get(&(self.cgroups[level].id, *own)))
                    != Some(&false)
            }
        }
    }

    fn limited(&self) -> impl Iterator<Item = u64> {
        self.cgroups.iter().filter(|cgroup| cgroup.memory.is_some()).map(|cgroup| cgroup.id)
    }
}
