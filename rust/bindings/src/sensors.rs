//! For tests of the sensors.

use std::io;
use std::path::PathBuf;

use pyo3::prelude::*;
use spawngate_system::{Sensors, System};

type ProcessTable = Vec<(u32, u32)>;

/// The available and total bytes of memory, and each pid with its parent's.
#[pyfunction]
pub fn read_sensors(py: Python<'_>) -> io::Result<(u64, u64, ProcessTable)> {
    py.detach(|| {
        let memory = System::current().memory()?;
        let table = System::current().process_table()?.into_iter();
        Ok((memory.available, memory.total, table.map(|row| (row.process.pid, row.parent)).collect()))
    })
}

/// Has Linux's sensors read a folder that stands in for /proc.
#[pyfunction]
pub fn read_sensors_from(proc: PathBuf) {
    System::current().read_sensors_from(proc);
}
