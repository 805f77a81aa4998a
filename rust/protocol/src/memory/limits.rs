//! What bounds a process's memory: the machine, and each cgroup above it that has a limit.

/// On a larger machine a tenth would be more than anything needs to spare. This is 3.2 GiB.
const LARGEST_FLOOR: u64 = (32 << 30) / 10;

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    /// With the caches that can be dropped.
    pub available: u64,
    pub total: u64,
}

impl Memory {
    /// What no request may take.
    pub(super) fn floor(self, chosen: Option<u64>) -> u64 {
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
}

/// The machine, or a position among the cgroups.
pub(super) type Level = Option<usize>;

impl Limits {
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.cgroups.iter().map(|cgroup| cgroup.id)
    }

    /// The most that a request could ever be given, and whether a cgroup is the cause.
    pub fn most(&self, floor: Option<u64>) -> Option<(u64, bool)> {
        self.each().map(|(level, it)| (it.total.saturating_sub(it.floor(floor)), level.is_some())).min()
    }

    /// Equal for processes that are under the same limits.
    pub fn domain(&self) -> u64 {
        self.cgroups.iter().find(|cgroup| cgroup.memory.is_some()).map_or(0, |cgroup| cgroup.id)
    }

    /// These, with no more available than an `earlier` reading found.
    pub fn no_more_than(mut self, earlier: &Self) -> Self {
        let lower = |now: &mut Option<Memory>, then: Option<Memory>| {
            if let (Some(now), Some(then)) = (now, then) {
                now.available = now.available.min(then.available);
            }
        };
        lower(&mut self.machine, earlier.machine);
        for cgroup in &mut self.cgroups {
            let then = earlier.cgroups.iter().find(|it| it.id == cgroup.id);
            lower(&mut cgroup.memory, then.and_then(|it| it.memory));
        }
        self
    }

    pub(super) fn each(&self) -> impl Iterator<Item = (Level, Memory)> {
        let cgroups = self.cgroups.iter().enumerate().filter_map(|(at, it)| Some((Some(at), it.memory?)));
        cgroups.chain(self.machine.map(|memory| (None, memory)))
    }

    /// Whether the limit at `level` may be above a process that sees the cgroups `theirs` above itself.
    ///
    /// A container sees nothing above its own top, and a sandbox may see no cgroup at all. Two that see none in common
    /// are apart only if we are the one in a container, which shows in that our top has a limit.
    pub(super) fn is_shared(&self, level: Level, theirs: &[u64]) -> bool {
        level.is_none_or(|level| match self.ids().position(|id| theirs.contains(&id)) {
            Some(nearest_common) => nearest_common <= level,
            None => theirs.is_empty() || self.cgroups.last().is_some_and(|top| top.memory.is_none()),
        })
    }
}
