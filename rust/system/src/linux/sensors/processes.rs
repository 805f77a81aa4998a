//! The process table.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::DirEntryExt;
use std::path::Path;
use std::time::Duration;

use nix::libc::ESRCH;
use rustc_hash::FxHashMap;
use spawngate_protocol::{Process, Row};

use crate::linux::stat::{Stat, start_before};
use crate::linux::text::is_out_of_reach;

/// A process mostly takes its group and runs its program within this long.
const SETTLES: Duration = Duration::from_secs(2);

/// Each pid, with the inode number of its folder.
fn list(proc: &Path) -> io::Result<FxHashMap<u32, u64>> {
    if fs::read_link(proc.join("self"))?.as_os_str() != &*std::process::id().to_string() {
        return Err(io::Error::other(format!("{} shows another pid namespace", proc.display())));
    }
    let numbered = |found: fs::DirEntry| Some((found.file_name().to_str()?.parse().ok()?, found.ino()));
    fs::read_dir(proc)?.filter_map(|found| found.map(numbered).transpose()).collect()
}

fn row(proc: &Path, pid: u32) -> io::Result<Option<Row>> {
    let mut line = [0; 1024];
    match File::open(proc.join(format!("{pid}/stat"))).and_then(|mut file| file.read(&mut line)) {
        Ok(length) => {
            Ok(Stat::parse(&line[..length]).map(|Stat { parent, group, is_fork, start, .. }| Row {
                process: Process { pid, start },
                parent,
                group,
                is_fork,
            }))
        }
        // It has ended, before or after its file was opened.
        Err(error) if is_out_of_reach(&error) || error.raw_os_error() == Some(ESRCH) => Ok(None),
        // A table with holes in it would make the next whole one look like growth.
        Err(error) => Err(error),
    }
}

pub fn is_younger_than(process: Process, age: Duration) -> bool {
    start_before(age).is_none_or(|start| process.start > start)
}

/// The rows of settled processes, so that a table costs a listing and little more. A pid that is used again gets a
/// folder with a new inode number.
#[derive(Default)]
pub struct Table(FxHashMap<u32, (u64, Row)>);

impl Table {
    pub fn read(&mut self, proc: &Path) -> io::Result<Vec<Row>> {
        let (listed, settled) = (list(proc)?, start_before(SETTLES).unwrap_or(0));
        self.0.retain(|pid, (inode, _)| listed.get(pid) == Some(inode));
        let mut rows = Vec::with_capacity(listed.len());
        for (pid, inode) in &listed {
            // One whose parent has ended has another now.
            let has_parent = |row: &Row| row.parent == 0 || self.0.contains_key(&row.parent);
            if let Some(known) = self.0.get(pid).map(|(_, row)| *row).filter(has_parent) {
                rows.push(known);
            } else if let Some(read) = row(proc, *pid)? {
                self.0.extend((read.process.start < settled).then_some((*pid, (*inode, read))));
                rows.push(read);
            }
        }
        rows.sort_unstable_by_key(|row| (row.process.start, row.process.pid));
        Ok(rows)
    }
}
