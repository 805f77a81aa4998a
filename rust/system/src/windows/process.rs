//! Questions about processes, none of which touches the process.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};

use spawngate_protocol::Process;
use windows_sys::Wdk::System::SystemInformation::{NtQuerySystemInformation, SystemProcessInformation};
use windows_sys::Win32::Foundation::{
    ERROR_INVALID_PARAMETER, FILETIME, HANDLE, STATUS_INFO_LENGTH_MISMATCH, WAIT_OBJECT_0,
};
use windows_sys::Win32::System::Threading::{
    GetProcessId, GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE,
    WaitForSingleObject,
};
use windows_sys::Win32::System::WindowsProgramming::SYSTEM_PROCESS_INFORMATION;

use super::calls::{is_among, own};

const FIRST_TABLE_SIZE: usize = 512 * 1024;
const LAST_TABLE_SIZE: usize = 256 * 1024 * 1024;

/// A running process, as the system's table shows it.
#[derive(Clone, Copy)]
pub struct Row {
    pub process: Process,
    /// The pid that its parent had, which may have passed to another since.
    pub parent: u32,
    /// The bytes of its working set that no other process has.
    pub private: u64,
}

/// `None` on proof that no such process runs. A protected process is denied, and an absent one is an invalid parameter,
/// which Microsoft documents only for pid 0.
pub fn open_running(pid: u32) -> io::Result<Option<OwnedHandle>> {
    // SAFETY: `OpenProcess` takes no pointers, and gives a new handle or null.
    match unsafe { own(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE, 0, pid)) } {
        Ok(process) => {
            // Opening ignores the two lowest bits of a pid.
            // SAFETY: the handle is open.
            let is_another = ![0, pid].contains(&unsafe { GetProcessId(process.as_raw_handle()) });
            // One that has ended can be opened for as long as anyone has a handle to it.
            Ok((!is_another && !is_signalled(process.as_raw_handle())).then_some(process))
        }
        Err(error) if is_among(&error, &[ERROR_INVALID_PARAMETER]) => Ok(None),
        Err(error) => Err(error),
    }
}

pub fn is_signalled(handle: HANDLE) -> bool {
    // SAFETY: the system checks the handle, and a wait of zero returns at once.
    unsafe { WaitForSingleObject(handle, 0) == WAIT_OBJECT_0 }
}

/// `None` only on proof that no such process runs; 0 if its start cannot be read. No page says that setting the clock leaves
/// a creation time alone.
pub fn start_of(pid: u32) -> Option<u64> {
    let Ok(opened) = open_running(pid) else {
        // Pids are soon reused, also by services that we may not open.
        let Some(table) = table() else { return Some(0) };
        return table.iter().find(|row| row.process.pid == pid).map(|row| row.process.start);
    };
    let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the handle is open, and each pointer is to a `FILETIME`, which stays zero if the call fails.
    unsafe { GetProcessTimes(opened?.as_raw_handle(), &mut start, &mut end, &mut kernel, &mut user) };
    Some(u64::from(start.dwHighDateTime) << 32 | u64::from(start.dwLowDateTime))
}

pub fn was_reaped(pid: u32) -> bool {
    matches!(open_running(pid), Ok(None))
}

/// A child's pid is not kept for its parent, so only its start time proves anything.
pub fn is_running_child(_pid: u32) -> bool {
    false
}

/// Microsoft says that this call may change. A parent's pid stays in it after the parent's end, and may be reused.
pub fn table() -> Option<Vec<Row>> {
    let mut size = FIRST_TABLE_SIZE;
    while size <= LAST_TABLE_SIZE {
        let mut buffer = vec![0u64; size / size_of::<u64>()];
        let (start, mut filled) = (buffer.as_mut_ptr().cast(), 0);
        // SAFETY: the system writes at most `size` bytes at `start`.
        match unsafe { NtQuerySystemInformation(SystemProcessInformation, start, size as u32, &mut filled) } {
            STATUS_INFO_LENGTH_MISMATCH => size *= 2,
            // SAFETY: the call has succeeded.
            0.. => return Some(unsafe { rows(&buffer) }),
            _ => break,
        }
    }
    None
}

/// # Safety
/// `buffer` holds the system's answer to `SystemProcessInformation`.
unsafe fn rows(buffer: &[u64]) -> Vec<Row> {
    let (mut rows, mut next) = (Vec::new(), buffer.as_ptr().cast::<SYSTEM_PROCESS_INFORMATION>());
    loop {
        // SAFETY: there is at least one record, and each says where the next one is.
        let record = unsafe { next.read_unaligned() };
        // The headers call the private working set, the creation time and the parent reserved.
        let reserved =
            |at: usize| record.Reserved1[at..].first_chunk().map_or(0, |it| u64::from_le_bytes(*it));
        // Where the first is not filled, as under Wine, two documented figures bound it.
        let bound = record.WorkingSetSize.min(record.PagefileUsage) as u64;
        let (private, start) = (Some(reserved(0)).filter(|it| *it > 0).unwrap_or(bound), reserved(24));
        let process = Process { pid: record.UniqueProcessId.addr() as u32, start };
        if record.NumberOfThreads > 0 && process.pid != 0 {
            rows.push(Row { process, parent: record.Reserved2.addr() as u32, private });
        }
        if record.NextEntryOffset == 0 {
            return rows;
        }
        next = next.wrapping_byte_add(record.NextEntryOffset as usize);
    }
}
