use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use spawngate_protocol::{Cgroup, Footprint, Memory, Reading, Row, percent};

use super::cgroup::{self, Mount};
use super::footprint::Footprints;
use super::processes::Table;
use super::text::{is_out_of_reach, kilobytes, short_text, text};
use crate::mutex::lock;
use crate::seam::{Scrutiny, Sensors};

pub struct MachineSensors {
    proc: PathBuf,
    /// Read once, since the list can be very long.
    mounts: OnceLock<Vec<Mount>>,
    /// Our own short-lived threads. The one that was started to take a reading must not show in it.
    workers: Arc<AtomicU64>,
    table: Mutex<Table>,
    footprints: Footprints,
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
    fn membership(&self) -> io::Result<String> {
        self.text_if_shown("self/cgroup")
    }

    fn cgroups_of(&self, membership: &str) -> io::Result<Vec<Cgroup>> {
        let mounts = self.mounts()?.iter().filter(|mount| mount.has_memory(membership));
        let widest = mounts.map(|mount| (mount, mount.folders(membership))).max_by_key(|(_, it)| it.len());
        Ok(widest.map(|(mount, folders)| mount.cgroups(&folders)).unwrap_or_default())
    }

    fn text_if_shown(&self, name: &str) -> io::Result<String> {
        match text(&self.proc.join(name)) {
            Err(error) if is_out_of_reach(&error) => Ok(String::new()),
            other => other,
        }
    }

    fn mounts(&self) -> io::Result<&[Mount]> {
        if let Some(mounts) = self.mounts.get() {
            return Ok(mounts);
        }
        let listed = self.text_if_shown("self/mountinfo")?;
        Ok(self.mounts.get_or_init(|| listed.lines().filter_map(Mount::parse).collect()))
    }
}

impl Sensors for MachineSensors {
    fn memory(&self) -> io::Result<Memory> {
        let path = self.proc.join("meminfo");
        let lines = short_text(&path)?;
        let bytes = |name: &str| {
            kilobytes(&lines, name)
                .ok_or_else(|| io::Error::other(format!("{} gives no {name}", path.display())))
        };
        let (available, total) = (bytes("MemAvailable")?, bytes("MemTotal")?);
        let cache = zfs_cache(&self.proc.join("spl/kstat/zfs/arcstats")).unwrap_or(0);
        Ok(Memory { available: available.saturating_add(cache).min(total), total })
    }

    fn cgroups(&self) -> io::Result<Vec<Cgroup>> {
        self.cgroups_of(&self.membership()?)
    }

    fn kernel_signals(&self) -> io::Result<Reading> {
        let membership = self.membership()?;
        let mut reading =
            Reading { stalls: stalls(&self.proc.join("pressure/memory")), ..Reading::default() };
        for folder in self.mounts()?.iter().flat_map(|mount| mount.folders(&membership)) {
            worsen(&mut reading.stalls, stalls(&folder.join("memory.pressure")));
            worsen(&mut reading.cgroup_tasks, cgroup::tasks(&folder, self.workers.load(Ordering::Relaxed)));
        }
        for Memory { available, total } in self.cgroups_of(&membership)?.iter().filter_map(|it| it.memory) {
            worsen(&mut reading.cgroup_memory, Some(percent(total - available, total)));
        }
        Ok(reading)
    }

    fn process_table(&self) -> io::Result<Vec<Row>> {
        lock(&self.table).read(&self.proc)
    }

    fn footprints(&self, trees: &[Vec<Row>], scrutiny: Scrutiny) -> Vec<Footprint> {
        self.footprints.measure(&self.proc, trees, scrutiny)
    }
}

/// ZFS keeps a cache of its own, which the kernel does not count as available. All above its least size gives way.
fn zfs_cache(path: &Path) -> Option<u64> {
    let lines = text(path).ok()?;
    let figure = |name| {
        let mut words = lines.lines().map(str::split_ascii_whitespace);
        words
            .find_map(|mut words| (words.next() == Some(name)).then(|| words.next_back()))??
            .parse::<u64>()
            .ok()
    };
    figure("size")?.checked_sub(figure("c_min")?)
}

fn worsen(worst: &mut Option<f64>, value: Option<f64>) {
    if value > *worst {
        *worst = value;
    }
}

/// The share of the last 10 s in which every task that had work to do was waiting for memory.
fn stalls(path: &Path) -> Option<f64> {
    let lines = text(path).ok()?;
    let full = lines.lines().find_map(|line| line.strip_prefix("full avg10="))?;
    full.split(' ').next()?.parse().ok().filter(|share: &f64| share.is_finite())
}
