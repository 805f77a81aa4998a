//! Who this process is, what time it is, and which other processes run.

use std::sync::Mutex;
use std::{io, mem, ptr};

use rustc_hash::FxHashMap;
use spawngate_protocol::{Identity, Instant, Process, Sighting};
use windows_sys::Wdk::System::SystemInformation::{NtQuerySystemInformation, SystemTimeOfDayInformation};
use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Registry::{
    HKEY_LOCAL_MACHINE, RRF_RT_REG_SZ, RRF_SUBKEY_WOW6464KEY, RegGetValueW,
};
use windows_sys::Win32::System::SystemInformation::GetSystemTimeAsFileTime;
use windows_sys::Win32::System::WindowsProgramming::QueryUnbiasedInterruptTime;
use windows_sys::core::{s, w};

use super::calls::before_nul;
use super::process::{start_of, table};

const NANOSECONDS_IN_A_UNIT: u64 = 100;

type Clock = unsafe extern "system" fn(*mut u64);

pub struct Machine {
    pub identity: Identity,
    /// For each leader of a group that has ended, the members that ran at the last search.
    pub(super) groups: Mutex<FxHashMap<Process, Vec<Process>>>,
    pub(super) searching: Mutex<()>,
    precise_clock: Option<Clock>,
}

impl Machine {
    pub fn guess() -> Self {
        let pid = std::process::id();
        let process = Process { pid, start: start_of(pid).unwrap_or(0) };
        let identity = Identity::new(process, boot_id().unwrap_or_default(), 0);
        Self {
            identity,
            groups: Mutex::default(),
            searching: Mutex::default(),
            precise_clock: precise_clock(),
        }
    }

    /// Handles do not run out as descriptors do, so the guess is as good as it gets.
    pub fn learn() -> io::Result<Self> {
        Ok(Self::guess())
    }

    pub fn sees_every_namespace(&self) -> bool {
        false
    }

    pub fn parent_of(&self, pid: u32) -> Option<u32> {
        table()?.iter().find(|row| row.process.pid == pid).map(|row| row.parent)
    }

    /// In the units of a `FILETIME`. Windows stamps a process by a clock that moves every 16 ms.
    pub fn start_now(&self) -> Option<u64> {
        let mut now = FILETIME::default();
        // SAFETY: it writes one `FILETIME`.
        unsafe { GetSystemTimeAsFileTime(&mut now) };
        Some(u64::from(now.dwHighDateTime) << 32 | u64::from(now.dwLowDateTime))
    }

    pub fn children_of_thread(&self) -> Option<Vec<u32>> {
        None
    }

    /// The unbiased interrupt time counts from the system's start, is never adjusted, and leaves out sleep.
    pub fn instant(&self) -> Instant {
        let mut awake = 0;
        match self.precise_clock {
            // SAFETY: it writes one `u64`.
            Some(read) => unsafe { read(&mut awake) },
            // SAFETY: as above.
            None => _ = unsafe { QueryUnbiasedInterruptTime(&mut awake) },
        }
        Instant(awake.saturating_mul(NANOSECONDS_IN_A_UNIT))
    }

    /// Only threads are ever suspended here. The queue skips such a process as it does one that hangs.
    pub fn inspect(&self, pid: u32) -> Option<Sighting> {
        start_of(pid).map(|start| Sighting { start, stopped: false })
    }
}

pub fn start_second() -> u64 {
    1_000_000_000 / NANOSECONDS_IN_A_UNIT
}

/// Looked up and not linked, since Wine has only the same clock in steps of 16 ms.
fn precise_clock() -> Option<Clock> {
    // SAFETY: both names end in a NUL, the library is never unloaded, and `Clock` is the function's signature.
    unsafe {
        let library = GetModuleHandleW(w!("kernelbase.dll"));
        let found = GetProcAddress(library, s!("QueryUnbiasedInterruptTimePrecise"))?;
        Some(mem::transmute::<unsafe extern "system" fn() -> isize, Clock>(found))
    }
}

/// The time of the boot as the clock then gave it. Setting the clock moves the boot time and its bias alike. Microsoft
/// calls the structure opaque. If the id did change within a boot, live owners would still count, by their markers.
fn boot_id() -> Option<String> {
    let mut fields = [0u64; 6];
    let (start, size) = (fields.as_mut_ptr().cast(), size_of_val(&fields) as u32);
    // SAFETY: the system writes at most `size` bytes at `start`.
    let status =
        unsafe { NtQuerySystemInformation(SystemTimeOfDayInformation, start, size, ptr::null_mut()) };
    let [boot_time, _now, _zone_bias, _zone, boot_time_bias, _sleep_bias] = fields;
    (status >= 0).then(|| format!("{:x}", boot_time.wrapping_sub(boot_time_bias)))
}

pub fn orca_machine_id() -> Option<String> {
    let id = machine_id().to_lowercase();
    (!id.is_empty()).then(|| format!("win32:win32-machine-guid:{id}"))
}

/// The registry's `MachineGuid`, which is not documented.
pub fn machine_id() -> String {
    let (key, value) = (w!(r"SOFTWARE\Microsoft\Cryptography"), w!("MachineGuid"));
    let (mut text, flags) = ([0u16; 64], RRF_RT_REG_SZ | RRF_SUBKEY_WOW6464KEY);
    let (start, mut size) = (text.as_mut_ptr().cast(), size_of_val(&text) as u32);
    // SAFETY: both names end in a NUL, and the system writes at most `size` bytes at `start`.
    unsafe { RegGetValueW(HKEY_LOCAL_MACHINE, key, value, flags, ptr::null_mut(), start, &mut size) };
    String::from_utf16_lossy(before_nul(&text))
}
