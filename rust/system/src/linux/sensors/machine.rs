use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use spawngate_protocol::Reading;

use super::cgroup::{self, Mount};
use super::processes;
use super::text::{is_out_of_reach, text};
use crate::seam::{Memory, Sensors};

pub struct MachineSensors {
    proc: PathBuf,
    /// Read once, since the list can be very long.
    mounts: OnceLock<Vec<Mount>>,
    /// Our own short-lived threads. The one that was started to take a reading must not show in it.
    workers: Arc<AtomicU64>,
}

impl MachineSensors {
    /// `proc` is where procfs is mounted.
    pub fn new(proc: PathBuf, workers: Arc<AtomicU64>) -> Self {
        Self { proc, mounts: OnceLock::new(), workers }
    }

    fn mounts(&self) -> io::Result<&[Mount]> {
        if let Some(mounts) = self.mounts.get() {
            return Ok(mounts);
        }
        let listed = match text(&self.proc.join("self/mountinfo")) {
            Err(error) if is_out_of_reach(&error) => String::new(),
            other => other?,
        };
        Ok(self.mounts.get_or_init(|| listed.lines().filter_map(Mount::parse).collect()))
    }
}

impl Sensors for MachineSensors {
    fn memory(&self) -> io::Result<Memory> {
        let path = self.proc.join("meminfo");
        let lines = text(&path)?;
        let bytes = |name: &str| {
            let value = lines.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
            let bytes =
                value.and_then(|it| it.trim().strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024));
            bytes.ok_or_else(|| io::Error::other(format!("{} gives no {name}", path.display())))
        };
        Ok(Memory { available: bytes("MemAvailable")?, total: bytes("MemTotal")? })
    }

    fn kernel_signals(&self) -> io::Result<Reading> {
        // Read each time, since a process may be moved to another cgroup.
        let membership = text(&self.proc.join("self/cgroup")).unwrap_or_default();
        let mut reading =
            Reading { stalls: stalls(&self.proc.join("pressure/memory")), ..Reading::default() };
        for mount in self.mounts()? {
            for folder in mount.folders(&membership) {
                worsen(&mut reading.stalls, stalls(&folder.join("memory.pressure")));
                worsen(&mut reading.cgroup_memory, mount.memory(&folder));
                worsen(
                    &mut reading.cgroup_tasks,
                    cgroup::tasks(&folder, self.workers.load(Ordering::Relaxed)),
                );
            }
        }
        Ok(reading)
    }

    fn process_table(&self) -> io::Result<Vec<(u32, u32)>> {
        processes::table(&self.proc)
    }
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
