//! The machine's memory, and that of its processes.

use std::io;

use rustc_hash::FxHashMap;
use spawngate_protocol::{Memory, Row};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

use super::process::table;
use crate::elsewhere::no_answer;
use crate::readings::of_windows;

pub fn memory() -> io::Result<Memory> {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: it writes one record, whose length it is told.
    if unsafe { GlobalMemoryStatusEx(&mut status) } == 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(of_windows(status.ullTotalPhys, status.ullAvailPhys, status.ullAvailPageFile))
}

/// A group is a process and its descendants here. Its children keep its pid as their parent's after its end.
pub fn process_table() -> io::Result<Vec<Row>> {
    let rows = table().ok_or_else(no_answer)?.into_iter();
    Ok(rows
        .map(|it| Row { process: it.process, parent: it.parent, group: it.parent, is_fork: false })
        .collect())
}

pub fn own_memory() -> impl Fn(u32) -> Option<u64> {
    let sizes: FxHashMap<_, _> =
        table().into_iter().flatten().map(|it| (it.process.pid, it.private)).collect();
    move |pid| sizes.get(&pid).copied()
}

pub fn total_memory() -> Option<u64> {
    Some(memory().ok()?.total)
}
