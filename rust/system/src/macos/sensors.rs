//! The machine's memory, and what its processes use.

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;
use std::time::Duration;

use nix::libc;
use spawngate_protocol::{Memory, Row};

use super::machine::{read_setting, rows};
use crate::elsewhere::no_answer;
use crate::readings::of_macos;

/// All that is not application, wired or compressed memory.
const AVAILABLE_PAGES: [&CStr; 3] =
    [c"vm.page_free_count", c"vm.page_pageable_external_count", c"vm.page_purgeable_count"];

pub fn memory() -> io::Result<Memory> {
    let (total, available) =
        total_memory().zip(available_by_name().or_else(available_by_host)).ok_or_else(no_answer)?;
    let level = number(c"kern.memorystatus_level");
    Ok(of_macos(total, available, level, number(c"kern.memorystatus_vm_pressure_level")))
}

pub fn total_memory() -> Option<u64> {
    read_setting(c"hw.memsize").map(u64::from_ne_bytes)
}

fn available_by_name() -> Option<u64> {
    let pages: Option<u64> = AVAILABLE_PAGES.into_iter().map(|name| number(name).map(u64::from)).sum();
    // The kernel's own size of a page, which under Rosetta is not this process's.
    Some(pages? * u64::from(number(c"vm.pagesize")?))
}

/// For agents' sandboxes, which deny those names. It is the second choice: after a few calls in a second it gives any
/// program but Apple's an old copy, in which a job's growth in that second is missing.
fn available_by_host() -> Option<u64> {
    // The libc crate deprecates the first, and lacks the second.
    unsafe extern "C" {
        safe fn mach_host_self() -> libc::mach_port_t;
        safe static vm_kernel_page_size: libc::vm_size_t;
    }
    let (mut found, mut count) = (MaybeUninit::<libc::vm_statistics64>::zeroed(), libc::HOST_VM_INFO64_COUNT);
    // SAFETY: the kernel writes at most `count` integers, which is the size of `found`, and all zeroes are a valid one.
    let found = unsafe {
        let done = libc::host_statistics64(
            mach_host_self(),
            libc::HOST_VM_INFO64,
            found.as_mut_ptr().cast(),
            &mut count,
        );
        (done == libc::KERN_SUCCESS).then(|| found.assume_init())?
    };
    // Pages that were read ahead are counted both as free and as those of files.
    let pages = [
        found.free_count.saturating_sub(found.speculative_count),
        found.external_page_count,
        found.purgeable_count,
    ];
    Some(pages.into_iter().map(u64::from).sum::<u64>() * vm_kernel_page_size as u64)
}

pub fn process_table() -> io::Result<Vec<Row>> {
    rows().ok_or_else(no_answer)
}

/// A footprint has the pages that a process has dirtied, compressed ones too, and none that another is charged for.
pub fn own_memory() -> impl Fn(u32) -> Option<u64> {
    |pid| Some(usage_of(pid)?.ri_phys_footprint)
}

/// What a process has used, with the children that it has reaped.
pub fn cpu_time(pid: u32) -> Option<Duration> {
    // The libc crate deprecates it.
    unsafe extern "C" {
        safe fn mach_timebase_info(ratio: &mut [u32; 2]) -> libc::c_int;
    }
    let (usage, mut ratio) = (usage_of(pid)?, [1, 1]);
    mach_timebase_info(&mut ratio);
    let ticks =
        usage.ri_user_time + usage.ri_system_time + usage.ri_child_user_time + usage.ri_child_system_time;
    Some(Duration::from_nanos(ticks.saturating_mul(ratio[0].into()) / u64::from(ratio[1].max(1))))
}

fn usage_of(pid: u32) -> Option<libc::rusage_info_v1> {
    let mut usage = MaybeUninit::<libc::rusage_info_v1>::zeroed();
    // SAFETY: the kernel writes one record of the version that is named, and all zeroes are a valid one.
    unsafe {
        let done =
            libc::proc_pid_rusage(pid.try_into().ok()?, libc::RUSAGE_INFO_V1, usage.as_mut_ptr().cast());
        (done == 0).then(|| usage.assume_init())
    }
}

fn number(name: &CStr) -> Option<u32> {
    read_setting(name).map(u32::from_ne_bytes)
}
