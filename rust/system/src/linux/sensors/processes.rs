//! The process table.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use nix::libc::ESRCH;

use super::text::is_out_of_reach;
use crate::linux::stat::Stat;

fn list(proc: &Path) -> io::Result<Vec<u32>> {
    if fs::read_link(proc.join("self"))?.as_os_str() != &*std::process::id().to_string() {
        return Err(io::Error::other(format!("{} shows another pid namespace", proc.display())));
    }
    let names = fs::read_dir(proc)?.map(|found| Ok(found?.file_name())).collect::<io::Result<Vec<_>>>()?;
    Ok(names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect())
}

/// Each pid, and its parent's.
pub fn table(proc: &Path) -> io::Result<Vec<(u32, u32)>> {
    let (mut table, mut line) = (Vec::new(), [0; 1024]);
    for pid in list(proc)? {
        match File::open(proc.join(format!("{pid}/stat"))).and_then(|mut file| file.read(&mut line)) {
            Ok(length) => table.extend(Stat::parse(&line[..length]).map(|stat| (pid, stat.parent))),
            // It has ended, before or after its file was opened.
            Err(error) if is_out_of_reach(&error) || error.raw_os_error() == Some(ESRCH) => {}
            // A table with holes in it would make the next whole one look like growth.
            Err(error) => return Err(error),
        }
    }
    Ok(table)
}
