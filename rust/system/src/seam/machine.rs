//! Time, processes, the environment and the sensors.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use spawngate_protocol::{
    Cgroup, Child, CommandLine, Footprint, Group, Identity, Instant, Memory, Now, Process, Reading, Row,
    Sighting,
};

const MOST_ANCESTORS: usize = 1024;

pub trait Clock {
    fn instant(&self) -> Instant;
    fn unix_ms(&self) -> i64;
    /// Differs from call to call, and almost surely between two programs that one process runs in turn.
    fn nonce(&self) -> u32;
    /// Slow.
    fn sleep(&self, span: Duration);

    /// The thread may stall between the readings. In this order, that can only make `Now::unix_ms_at` early.
    fn now(&self) -> Now {
        let unix_ms = self.unix_ms();
        Now { instant: self.instant(), unix_ms }
    }
}

/// No question touches the process that it is about, or reaps it.
pub trait Processes {
    fn identity(&self) -> &Identity;
    /// `None` only on proof that no such process runs. A zombie does not run.
    fn inspect(&self, pid: u32) -> Option<Sighting>;
    /// A cheaper proof of the same, which must succeed once the process's parent has seen it exit.
    fn was_reaped(&self, pid: u32) -> bool;
    /// A cheap proof that `pid` is a child of this process and still runs.
    fn is_running_child(&self, pid: u32) -> bool;

    fn parent_of(&self, pid: u32) -> Option<u32>;
    /// The `start` of a process that was born now, where that can be told.
    fn start_now(&self) -> Option<u64>;
    /// One second, in the unit of a `start`.
    fn start_second(&self) -> u64;
    /// Slow, but for this process's own. `None` where it cannot be read.
    fn command_line(&self, pid: u32) -> Option<CommandLine>;
    /// Slow: those of the calling thread if the system says, and else those of the process.
    fn children(&self) -> Vec<u32>;

    fn group_of(&self, pid: u32) -> Option<u32>;
    /// Whether `pid`, which a search once found in the group, still runs in it.
    fn is_member(&self, pid: u32, group: Group) -> bool;
    /// A cheap proof that a group has ended. Without it, only a search can tell.
    fn has_vanished(&self, group: Group) -> bool;
    /// Slow: a running member, from the process table. `None` only on proof that there is none.
    fn search_group(&self, group: Group) -> Option<u32>;

    /// Whether every pid namespace of the machine is below this one.
    fn sees_every_namespace(&self) -> bool;
    /// Slow, and only if so: the pid here of a process that may be another namespace's `child`, or in its group.
    /// `None` only on proof that there is none.
    fn search_foreign(&self, child: Child) -> Option<u32>;

    /// The process itself, its parent, and so on as far as they can be seen.
    fn ancestors(&self, pid: u32) -> Vec<Process> {
        let named = |pid| Some(Process { pid, start: self.inspect(pid)?.start });
        // On Windows a parent's pid is kept after its end, and may have passed to a younger process.
        let parent = |child: &Process| named(self.parent_of(child.pid)?).filter(|it| it.start <= child.start);
        std::iter::successors(named(pid), parent).take(MOST_ANCESTORS).collect()
    }

    /// `process`, unless it has ended or its pid has passed to a stranger.
    fn find(&self, process: Process) -> Option<Sighting> {
        self.inspect(process.pid).filter(|seen| process.may_be(seen.start))
    }
}

/// Another thread may be changing the environment, so this is asked only while a gate is being made.
pub trait Environment {
    /// Without the ASCII white space around it.
    fn variable(&self, name: &str) -> Option<OsString>;
    /// The cores that this process may use, by its affinity and its cgroup's quota.
    fn cpus(&self) -> u32;
    /// With a leading `~` expanded.
    fn absolute(&self, path: &Path) -> io::Result<PathBuf>;
}

/// What is done about pages that several processes share, on a system where telling them apart takes long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// The last exact result is reused.
    Rough,
    /// They are divided among their users again, unless that would take more than one part in `one_in` of the time.
    Exact { one_in: u32 },
}

/// All of these are slow, the more so on a machine that is short of memory.
pub trait Sensors {
    fn memory(&self) -> io::Result<Memory>;
    /// All that the machine has, which a sandbox may tell although it hides how much is available.
    fn total_memory(&self) -> Option<u64>;
    /// Those that account for this process's memory, from its own outward.
    fn cgroups(&self) -> io::Result<Vec<Cgroup>>;
    /// The ids of all cgroups that the limit of one of those binds. `None` if some of them cannot be seen.
    fn cgroups_under_limit_of(&self, _cgroup: u64) -> Option<Vec<u64>> {
        None
    }
    /// True only if the process is known to be in the same cgroups as this one.
    fn shares_cgroups_with(&self, _pid: u32) -> bool {
        false
    }
    /// The bytes in use in the outermost of those, unless that is the root and so stands for the whole machine.
    fn taken_in_outermost_cgroup(&self) -> Option<u64> {
        None
    }
    /// Whether there are cgroups above this process whose limits it cannot read.
    fn may_have_hidden_limit(&self) -> bool {
        false
    }
    /// Stalls and the limits of cgroups, on systems that have them.
    fn kernel_signals(&self) -> io::Result<Reading>;
    fn process_table(&self) -> io::Result<Vec<Row>>;
    /// One for each tree, in which a parent comes before its children.
    fn footprints(&self, trees: &[Vec<Row>], precision: Precision) -> Vec<Footprint>;
}
