use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use nix::sys::sysinfo::sysinfo;
use procfs_core::process::MountInfo;
use procfs_core::{MemoryPressure, ProcessCGroups};
use spawngate_protocol::{Cgroup, Footprint, Memory, Reading, Row, percent};

use super::cgroup::{self, Ancestry};
use super::footprint::Footprints;
use super::meminfo;
use super::mounts::Mount;
use super::processes::Table;
use crate::linux::text::{is_out_of_reach, parsed, text};
use crate::mutex::lock;
use crate::seam::{Precision, Sensors};

pub struct MachineSensors {
    proc: PathBuf,
    /// Read once, since the list can be very long.
    mounts: OnceLock<Mounts>,
    /// Our own short-lived threads. The one that was started to take a reading must not show in it.
    workers: Arc<AtomicU64>,
    table: Mutex<Table>,
    footprints: Footprints,
}

struct Mounts {
    cgroups: Vec<Mount>,
    covers_meminfo: bool,
}

impl MachineSensors {
    /// `proc` is where procfs is mounted.
    pub fn new(proc: PathBuf, workers: Arc<AtomicU64>) -> Self {
        Self {
            proc,
            mounts: OnceLock::new(),
            workers,
            table: Mutex::default(),
            footprints: Footprints::default(),
        }
    }

    /// Read each time, since a process may be moved to another cgroup.
    fn membership(&self) -> io::Result<ProcessCGroups> {
        Ok(if_shown(parsed(self.proc.join("self/cgroup")))?.unwrap_or(ProcessCGroups(Vec::new())))
    }

    fn ancestry(&self, membership: &ProcessCGroups) -> io::Result<Ancestry> {
        let mounts = self.mounts()?.cgroups.iter().filter(|mount| mount.has_memory(membership));
        let ancestries = mounts
            .map(|it| Ancestry { folders: it.folders(membership), is_version_1: it.controller.is_some() });
        Ok(ancestries.max_by_key(|it| it.folders.len()).unwrap_or_default())
    }

    fn mounts(&self) -> io::Result<&Mounts> {
        if let Some(mounts) = self.mounts.get() {
            return Ok(mounts);
        }
        let listed = if_shown(text(&self.proc.join("self/mountinfo")))?.unwrap_or_default();
        // A command reads this on its way to the spawn, so only the lines that could matter are parsed.
        let lines = listed.lines().filter(|line| line.contains("cgroup") || line.contains("meminfo"));
        let found: Vec<_> = lines.filter_map(|line| MountInfo::from_line(line).ok()).collect();
        Ok(self.mounts.get_or_init(|| Mounts {
            cgroups: found.iter().filter_map(Mount::of).collect(),
            covers_meminfo: found.iter().any(|mount| mount.mount_point.ends_with("proc/meminfo")),
        }))
    }
}

impl Sensors for MachineSensors {
    fn memory(&self) -> io::Result<Memory> {
        meminfo::read(&self.proc, || self.mounts().map_or(true, |mounts| mounts.covers_meminfo)).or_else(
            |error| {
                meminfo::of_nodes(&self.proc.with_file_name("sys"))
                    .filter(|_| is_out_of_reach(&error))
                    .ok_or(error)
            },
        )
    }

    fn total_memory(&self) -> Option<u64> {
        Some(sysinfo().ok()?.ram_total())
    }

    fn cgroups(&self) -> io::Result<Vec<Cgroup>> {
        Ok(self.ancestry(&self.membership()?)?.cgroups())
    }

    fn cgroups_under_limit_of(&self, cgroup: u64) -> Option<Vec<u64>> {
        self.ancestry(&self.membership().ok()?).ok()?.under_limit_of(cgroup)
    }

    fn shares_cgroups_with(&self, pid: u32) -> bool {
        let [ours, theirs] =
            ["self".into(), pid.to_string()].map(|it| text(&self.proc.join(it).join("cgroup")).ok());
        ours.is_some() && ours == theirs
    }

    fn taken_in_outermost_cgroup(&self) -> Option<u64> {
        self.ancestry(&self.membership().ok()?).ok()?.taken_at_top()
    }

    fn may_have_hidden_limit(&self) -> bool {
        let membership = self.membership().ok().filter(|membership| !membership.0.is_empty());
        membership.is_some_and(|it| self.ancestry(&it).is_ok_and(|ancestry| ancestry.may_hide_a_limit()))
    }

    fn kernel_signals(&self) -> io::Result<Reading> {
        let membership = self.membership()?;
        let mut reading =
            Reading { stalls: stalls(&self.proc.join("pressure/memory")), ..Reading::default() };
        for folder in self.mounts()?.cgroups.iter().flat_map(|mount| mount.folders(&membership)) {
            worsen(&mut reading.stalls, stalls(&folder.join("memory.pressure")));
            worsen(&mut reading.cgroup_tasks, cgroup::tasks(&folder, self.workers.load(Ordering::Relaxed)));
        }
        for Memory { available, total } in
            self.ancestry(&membership)?.cgroups().iter().filter_map(|it| it.memory)
        {
            worsen(&mut reading.cgroup_memory, Some(percent(total - available, total)));
        }
        Ok(reading)
    }

    fn process_table(&self) -> io::Result<Vec<Row>> {
        lock(&self.table).read(&self.proc)
    }

    fn footprints(&self, trees: &[Vec<Row>], precision: Precision) -> Vec<Footprint> {
        self.footprints.measure(&self.proc, trees, precision)
    }
}

/// `None` for a file that this system does not show.
fn if_shown<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    read.map(Some).or_else(|error| if is_out_of_reach(&error) { Ok(None) } else { Err(error) })
}

fn worsen(worst: &mut Option<f64>, value: Option<f64>) {
    if value > *worst {
        *worst = value;
    }
}

/// The share of the last 10 s in which every task that had work to do was waiting for memory.
fn stalls(path: &Path) -> Option<f64> {
    Some(f64::from(parsed::<MemoryPressure>(path).ok()?.full.avg10)).filter(|share| share.is_finite())
}
