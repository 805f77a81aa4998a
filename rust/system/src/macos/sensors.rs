//! The machine's memory, and that of its processes.

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;

use nix::libc;
use spawngate_protocol::{Memory, Row};
use sysinfo::MemoryRefreshKind;

use super::machine::{read_setting, rows};
use crate::elsewhere::no_answer;
use crate::readings::of_macos;

/// `sysinfo` reports no errors. It leaves empty what it could not read.
pub fn memory() -> io::Result<Memory> {
    let mut system = sysinfo::System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let (level, pressure) =
        (number(c"kern.memorystatus_level"), number(c"kern.memorystatus_vm_pressure_level"));
    Some(of_macos(system.total_memory(), system.used_memory(), level, pressure))
        .filter(|memory| memory.total > 0)
        .ok_or_else(no_answer)
}

pub fn process_table() -> io::Result<Vec<Row>> {
    rows().ok_or_else(no_answer)
}

/// A footprint has the pages that a process has dirtied, compressed ones too, and none that another is charged for.
pub fn own_memory() -> impl Fn(u32) -> Option<u64> {
    |pid| {
        let mut usage = MaybeUninit::<libc::rusage_info_v0>::zeroed();
        // SAFETY: the kernel writes one record of the version that is named, and all zeroes are a valid one.
        unsafe {
            let done =
                libc::proc_pid_rusage(pid.try_into().ok()?, libc::RUSAGE_INFO_V0, usage.as_mut_ptr().cast());
            (done == 0).then(|| usage.assume_init().ri_phys_footprint)
        }
    }
}

fn number(name: &CStr) -> Option<u32> {
    read_setting(name).map(u32::from_ne_bytes)
}
