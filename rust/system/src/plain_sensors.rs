//! The sensors of macOS and Windows, which have no cgroups and charge each page to one process.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use spawngate_protocol::{Cgroup, Footprint, Memory, Reading, Row};

use crate::os;
use crate::seam::{Precision, Sensors};

pub struct MachineSensors;

impl MachineSensors {
    pub fn new(_proc: PathBuf, _workers: Arc<AtomicU64>) -> Self {
        Self
    }
}

impl Sensors for MachineSensors {
    fn memory(&self) -> io::Result<Memory> {
        os::memory()
    }

    fn total_memory(&self) -> Option<u64> {
        os::total_memory()
    }

    fn cgroups(&self) -> io::Result<Vec<Cgroup>> {
        Ok(Vec::new())
    }

    fn kernel_signals(&self) -> io::Result<Reading> {
        Ok(Reading::default())
    }

    fn process_table(&self) -> io::Result<Vec<Row>> {
        os::process_table()
    }

    fn footprints(&self, trees: &[Vec<Row>], _: Precision) -> Vec<Footprint> {
        let own_memory = os::own_memory();
        let sums = trees.iter().map(|tree| tree.iter().filter_map(|row| own_memory(row.process.pid)).sum());
        sums.map(|sum| Footprint { least: sum, most: sum, spike: 0 }).collect()
    }
}
