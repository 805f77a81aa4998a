//! The machine's memory, and that of its processes.

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;

use nix::libc;
use spawngate_protocol::{Memory, Row};

use super::machine::{read_setting, rows};
use crate::elsewhere::no_answer;
use crate::readings::of_macos;

/// All that is not application, wired or compressed memory.
const AVAILABLE_PAGES: [&CStr; 3] =
    [c"vm.page_free_count", c"vm.page_pageable_external_count", c"vm.page_purgeable_count"];

/// Not by `host_statistics64`: after a few calls in a second it gives any program but Apple's an old copy, in which a
/// job's growth would be missing.
pub fn memory() -> io::Result<Memory> {
    let read = || {
        let pages: Option<u64> = AVAILABLE_PAGES.into_iter().map(|name| number(name).map(u64::from)).sum();
        // The kernel's own size of a page, which under Rosetta is not this process's.
        let available = pages? * u64::from(number(c"vm.pagesize")?);
        let total = u64::from_ne_bytes(read_setting(c"hw.memsize")?);
        let level = number(c"kern.memorystatus_level");
        Some(of_macos(total, available, level, number(c"kern.memorystatus_vm_pressure_level")))
    };
    read().ok_or_else(no_answer)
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
