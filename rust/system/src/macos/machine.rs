//! Who this process is, what time it is, and which other processes run.

use std::ffi::{CStr, c_int};
use std::mem::offset_of;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{io, ptr};

use nix::errno::Errno;
use nix::libc;
use nix::time::{ClockId, clock_gettime};
use spawngate_protocol::{Identity, Instant, Process, Row, Sighting};

use crate::readings;
use crate::unix::{self, ProcessTable};

/// `P_WEXIT` in <sys/proc.h>.
const EXITING: c_int = 0x2000;
/// Room for the processes that appear between asking how many there are and asking for them.
const SLACK: usize = 16;

pub struct Machine {
    pub identity: Identity,
}

impl Machine {
    pub fn guess() -> Self {
        let pid = std::process::id();
        let process = Process { pid, start: Record::of(pid).map_or(0, |record| record.start()) };
        Self { identity: Identity::new(process, boot_id().unwrap_or_default(), 0) }
    }

    /// Nothing here needs a descriptor, so the guess is as good as it gets.
    pub fn learn() -> io::Result<Self> {
        Ok(Self::guess())
    }

    pub fn sees_every_namespace(&self) -> bool {
        false
    }

    pub fn parent_of(&self, pid: u32) -> Option<u32> {
        Some(Record::of(pid)?.parent)
    }

    pub fn start_now(&self) -> Option<u64> {
        Some(SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_micros() as u64)
    }

    pub fn children_of_thread(&self) -> Option<Vec<u32>> {
        None
    }

    pub fn instant(&self) -> Instant {
        // CLOCK_MONOTONIC goes on during sleep here. No page says that all processes share this one's origin.
        let awake = clock_gettime(ClockId::from_raw(libc::CLOCK_UPTIME_RAW));
        Instant(0) + awake.map(Duration::from).unwrap_or_default()
    }
}

impl ProcessTable for Machine {
    fn inspect(&self, pid: u32) -> Option<Sighting> {
        let Some(record) = Record::of(pid) else {
            // A sandbox may hide a process.
            return (!unix::was_reaped(pid)).then_some(Sighting { start: 0, stopped: false });
        };
        let stopped = u32::from(record.state) == libc::SSTOP;
        record.runs().then(|| Sighting { start: record.start(), stopped })
    }

    fn candidates(&self, group: u32) -> Option<impl Iterator<Item = u32>> {
        Some(records(libc::KERN_PROC_PGRP, group)?.map(|record| record.pid))
    }
}

pub fn start_second() -> u64 {
    1_000_000
}

pub fn rows() -> Option<Vec<Row>> {
    let row = |it: Record| Row {
        process: Process { pid: it.pid, start: it.start() },
        parent: it.parent,
        group: it.group,
        is_fork: false,
    };
    Some(records(libc::KERN_PROC_ALL, 0)?.filter(Record::runs).map(row).collect())
}

fn records(by: c_int, number: u32) -> Option<impl Iterator<Item = Record>> {
    let mut records = vec![Record::EMPTY; query(by, number, None)? + SLACK];
    let count = query(by, number, Some(&mut records))?;
    Some(records.into_iter().take(count))
}

/// A `kinfo_proc` of <sys/sysctl.h>, which the libc crate lacks. Unlike `proc_pidinfo`, it also gives the start of a
/// child that has changed its user, as `login` and `sudo` do.
#[repr(C)]
#[derive(Clone, Copy)]
struct Record {
    started: libc::timeval,
    _pointers: [usize; 2],
    flags: c_int,
    state: u8,
    pid: u32,
    _between: [u8; 516],
    parent: u32,
    group: u32,
    _rest: [u8; 80],
}

const _: () = assert!(
    size_of::<Record>() == 648 && offset_of!(Record, state) == 36 && offset_of!(Record, parent) == 560
);

impl Record {
    // SAFETY: every field is made of integers.
    const EMPTY: Self = unsafe { std::mem::zeroed() };

    fn of(pid: u32) -> Option<Self> {
        let mut found = [Self::EMPTY];
        let count = query(libc::KERN_PROC_PID, pid, Some(&mut found))?;
        // Pid 0 is the kernel, and never an owner or a child.
        (count == 1 && pid != 0 && found[0].pid == pid).then_some(found[0])
    }

    /// A watch fires while the process is still exiting, before it is a zombie. One that leads a terminal's session
    /// stays so until its output has been read.
    fn runs(&self) -> bool {
        u32::from(self.state) != libc::SZOMB && self.flags & EXITING == 0
    }

    /// In microseconds of the wall clock at the fork. An `exec` keeps it. No page says that setting the clock does.
    fn start(&self) -> u64 {
        self.started.tv_sec as u64 * 1_000_000 + self.started.tv_usec as u64
    }
}

/// How many records were written, or without `into` how many there are.
fn query(by: c_int, number: u32, into: Option<&mut [Record]>) -> Option<usize> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROC, by, number.try_into().ok()?];
    let (start, mut size) = into.map_or((ptr::null_mut(), 0), |into| (into.as_mut_ptr(), size_of_val(into)));
    // SAFETY: the kernel writes at most `size` bytes at `start`, and any bytes are a valid record.
    let done = unsafe { libc::sysctl(name.as_mut_ptr(), 4, start.cast(), &mut size, ptr::null_mut(), 0) };
    Errno::result(done).ok().map(|_| size / size_of::<Record>())
}

/// It is not documented, but `kern.boottime` moves with the wall clock. Agents' sandboxes deny both.
fn boot_id() -> Option<String> {
    read_text(c"kern.bootsessionuuid")
}

pub fn orca_machine_id() -> Option<String> {
    readings::orca_id_of_mac(host_uuid())
}

fn read_text(name: &CStr) -> Option<String> {
    Some(CStr::from_bytes_until_nul(&read_setting::<64>(name)?).ok()?.to_str().ok()?.into())
}

pub fn read_setting<const SIZE: usize>(name: &CStr) -> Option<[u8; SIZE]> {
    let (mut value, mut size) = ([0; SIZE], SIZE);
    // SAFETY: `name` ends in a NUL, and the kernel writes at most `size` bytes to `value`.
    let done = unsafe {
        libc::sysctlbyname(name.as_ptr(), value.as_mut_ptr().cast(), &mut size, ptr::null_mut(), 0)
    };
    Errno::result(done).ok().map(|_| value)
}

pub fn machine_id() -> String {
    format!("{:032x}", host_uuid())
}

/// The one that `ioreg` shows as `IOPlatformUUID`, or 0 if the system does not say.
fn host_uuid() -> u128 {
    // A wait of zero would be one without end.
    let (mut id, wait) = ([0u8; 16], libc::timespec { tv_sec: 1, tv_nsec: 0 });
    // SAFETY: `id` has the size of a `uuid_t`. It stays zero if the call fails.
    unsafe { libc::gethostuuid(id.as_mut_ptr(), &wait) };
    u128::from_be_bytes(id)
}
