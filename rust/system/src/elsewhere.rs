//! What macOS and Windows take from the standard library and from `sysinfo`, where Linux has code of its own.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use spawngate_protocol::{Child, Reading};
use sysinfo::{MemoryRefreshKind, Pid, ProcessRefreshKind, ProcessesToUpdate};

use crate::seam::{Memory, Sensors};

/// A flag that a thread can sleep on. A signal does not end the sleep.
#[derive(Default)]
pub struct Flag(Mutex<bool>, Condvar);

impl Flag {
    pub fn raise(&self) {
        self.set(true);
        self.1.notify_all();
    }

    pub fn lower(&self) {
        self.set(false);
    }

    /// The answer is whether it is raised.
    pub fn wait(&self, longest: Duration) -> bool {
        let is_raised = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        self.1
            .wait_timeout_while(is_raised, longest, |is_raised| !*is_raised)
            .is_ok_and(|(is_raised, _)| *is_raised)
    }

    fn set(&self, is_raised: bool) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = is_raised;
    }
}

pub struct MachineSensors;

impl MachineSensors {
    pub fn new(_proc: PathBuf, _workers: Arc<AtomicU64>) -> Self {
        Self
    }
}

/// `sysinfo` reports no errors. It leaves empty what it could not read.
impl Sensors for MachineSensors {
    fn memory(&self) -> io::Result<Memory> {
        let mut system = sysinfo::System::new();
        system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        // On macOS `available_memory` has the active pages in it, and so would never run low.
        let total = system.total_memory();
        let memory = Memory { available: total.saturating_sub(system.used_memory()), total };
        if memory.total == 0 { Err(no_answer()) } else { Ok(memory) }
    }

    fn kernel_signals(&self) -> io::Result<Reading> {
        Ok(Reading::default())
    }

    fn process_table(&self) -> io::Result<Vec<(u32, u32)>> {
        let mut system = sysinfo::System::new();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing());
        let rows =
            system.processes().iter().filter_map(|(pid, it)| Some((pid.as_u32(), it.parent()?.as_u32())));
        Some(rows.collect::<Vec<_>>()).filter(|table| !table.is_empty()).ok_or_else(no_answer)
    }
}

pub fn parent_of(pid: u32) -> Option<u32> {
    let (mut system, pid) = (sysinfo::System::new(), Pid::from_u32(pid));
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    Some(system.process(pid)?.parent()?.as_u32())
}

/// There are no pid namespaces here, so nothing is known of one.
pub fn search_foreign(child: Child) -> Option<u32> {
    Some(child.pid)
}

fn no_answer() -> io::Error {
    io::Error::other("the system gave no answer")
}
