//! Who this process is, what time it is, and which other processes run.

use std::fs::{self, File};
use std::io::{self, Read};
use std::iter;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::time::{ClockId, clock_gettime};
use procfs_core::process::{MountInfos, Status};
use spawngate_protocol::{Identity, Instant, Process, Sighting, fingerprint};

use super::namespaces::{TOP_NAMESPACE, offset_of};
use super::pid::open_pidfd;
use super::stat::{Stat, start_before};
use super::text::{parsed, text};
use crate::seam::Directory;
use crate::unix::{self, Folder, ProcessTable};

/// `PID_MAX_LIMIT`
const MOST_PIDS: u32 = 1 << 22;

pub struct Machine {
    pub identity: Identity,
    /// How far this process's time namespace is ahead of the machine, in nanoseconds.
    clock_offset: i64,
    /// False after an `unshare` that mounted no new /proc: its numbers are then another namespace's.
    proc_is_ours: bool,
    is_on_top: bool,
}

impl Machine {
    pub fn guess() -> Self {
        let process = Process { pid: std::process::id(), start: 0 };
        Self {
            identity: Identity::new(process, String::new(), 0),
            clock_offset: 0,
            proc_is_ours: true,
            is_on_top: false,
        }
    }

    /// Fails only for want of descriptors or memory. What this machine does not say stays unknown.
    pub fn learn() -> io::Result<Self> {
        let read = |path: &str| match text(Path::new(path)) {
            Err(error) if Folder::is_shortage(error.raw_os_error()) => Err(error),
            other => Ok(other.unwrap_or_default()),
        };
        let pid = std::process::id();
        let shown_as = fs::read_link("/proc/self").ok().and_then(|link| link.to_str()?.parse().ok());
        let own_line = shown_as.map(|it| read(&own_stat_path(it))).transpose()?.unwrap_or_default();
        let start = Stat::parse(own_line.as_bytes()).map_or(0, |stat| stat.start);
        let offsets = read("/proc/self/timens_offsets")?;
        // Without /proc, nothing says whose pids are ours. A namespace of its own has every owner judged by its lock.
        let inode = fs::metadata("/proc/self/ns/pid").ok().map(|found| found.ino());
        let pid_namespace =
            inode.map_or_else(|| format!("{pid} {:?}", SystemTime::now()), |it| it.to_string());
        // Start times are shown shifted by the reader's time namespace, so they compare only within one.
        let namespace =
            fingerprint(format!("{pid_namespace} {}", offset_of("boottime", &offsets)).as_bytes());
        let boot = read("/proc/sys/kernel/random/boot_id")?.trim().into();
        Ok(Self {
            identity: Identity::new(Process { pid, start }, boot, namespace),
            clock_offset: offset_of("monotonic", &offsets),
            is_on_top: inode == Some(TOP_NAMESPACE) && offset_of("boottime", &offsets) == 0,
            proc_is_ours: shown_as == Some(pid),
        })
    }

    /// This clock is the whole system's, never jumps, and leaves out sleep (clock_gettime(2), time_namespaces(7)).
    pub fn instant(&self) -> Instant {
        let now = clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from).unwrap_or_default();
        Instant((now.as_nanos() as u64).saturating_add_signed(-self.clock_offset))
    }

    pub fn start_now(&self) -> Option<u64> {
        start_before(Duration::ZERO)
    }

    pub fn children_of_thread(&self) -> Option<Vec<u32>> {
        let listed = fs::read_to_string("/proc/thread-self/children").ok().filter(|_| self.proc_is_ours)?;
        listed.split_ascii_whitespace().map(|pid| pid.parse().ok()).collect()
    }

    pub fn sees_every_namespace(&self) -> bool {
        self.is_on_top && self.proc_is_ours
    }

    pub fn parent_of(&self, pid: u32) -> Option<u32> {
        let shown_as = self.stat(pid)?.parent;
        if self.proc_is_ours {
            return Some(shown_as);
        }
        let pids = |name: &str| parsed::<Status>(format!("/proc/{name}/status")).ok()?.nspid;
        let depth = pids("self")?.len().checked_sub(1)?;
        pids(&shown_as.to_string())?.get(depth).map(|pid| *pid as u32)
    }

    fn stat(&self, pid: u32) -> Option<Stat> {
        let shown_as = if self.proc_is_ours { pid } else { number_in_proc(pid)? };
        let mut buffer = [0; 1024];
        let is_own = pid == self.identity.process.pid;
        let path = if is_own { own_stat_path(shown_as) } else { format!("/proc/{shown_as}/stat") };
        let length = File::open(path).ok()?.read(&mut buffer).ok()?;
        Stat::parse(&buffer[..length])
    }
}

impl ProcessTable for Machine {
    fn inspect(&self, pid: u32) -> Option<Sighting> {
        match self.stat(pid) {
            Some(stat) => stat.runs.then_some(Sighting { start: stat.start, stopped: stat.stopped }),
            // /proc may hide a process, or be out of reach.
            None => {
                (!unix::was_reaped(pid) && !is_zombie(pid)).then_some(Sighting { start: 0, stopped: false })
            }
        }
    }

    fn candidates(&self, group: u32) -> Option<impl Iterator<Item = u32>> {
        let listing = fs::read_dir("/proc").ok().filter(|_| self.proc_is_ours)?;
        let listed = listing.filter_map(|found| found.ok()?.file_name().to_str()?.parse().ok());
        Some(listed.chain(iter::once(group).filter(|_| hides_processes()).flat_map(possible_members)))
    }
}

/// By its first thread. qemu-user makes up a process's own /proc/PID/stat, with a start time that can differ from the
/// one that others read, and they would then take it for dead.
fn own_stat_path(shown_as: u32) -> String {
    format!("/proc/{shown_as}/task/{shown_as}/stat")
}

/// With `hidepid`, /proc leaves out even the user's own processes once they are not dumpable, as ssh-agent is not.
fn hides_processes() -> bool {
    let mounts = parsed::<MountInfos>("/proc/self/mountinfo").map(|mounts| mounts.0).unwrap_or_default();
    let proc = mounts.iter().rfind(|mount| mount.mount_point.as_os_str() == "/proc");
    proc.is_some_and(|mount| mount.super_options.contains_key("hidepid"))
}

/// The pids that were given out since the group's own. Trying all takes a second, so the rest come only if no zombie
/// leader explains why the group exists.
fn possible_members(group: u32) -> impl Iterator<Item = u32> {
    let last_word = |path| fs::read_to_string(path).ok()?.split_ascii_whitespace().next_back()?.parse().ok();
    let most: u32 = last_word("/proc/sys/kernel/pid_max").unwrap_or(MOST_PIDS);
    let last = last_word("/proc/loadavg").filter(|_| !unix::was_reaped(group)).unwrap_or(most);
    (group..most).chain(1..group).take_while(move |pid| *pid != last).chain([last])
}

fn is_zombie(pid: u32) -> bool {
    open_pidfd(pid).is_some_and(|pidfd| {
        poll(&mut [PollFd::new(pidfd.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
    })
}

fn number_in_proc(pid: u32) -> Option<u32> {
    let pidfd = open_pidfd(pid)?;
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd())).ok()?;
    info.lines().find_map(|line| line.strip_prefix("Pid:"))?.trim().parse().ok()
}

pub fn machine_id() -> String {
    let files = ["/etc/machine-id", "/var/lib/dbus/machine-id", "/proc/sys/kernel/hostname"];
    let mut ids = files.iter().filter_map(|path| Some(fs::read_to_string(path).ok()?.trim().to_owned()));
    ids.find(|id| !id.is_empty() && id != "uninitialized").unwrap_or_default()
}

pub fn orca_machine_id() -> Option<String> {
    Some(format!("linux:{}", fs::read_to_string("/etc/machine-id").ok()?.trim()))
}
