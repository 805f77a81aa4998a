//! What /proc says about the processes of other pid namespaces.

use std::fs;
use std::io::{self, ErrorKind};

use nix::libc::ESRCH;
use procfs_core::process::Status;
use spawngate_protocol::Child;

use super::stat::Stat;
use super::text::parsed;

/// The inode number that the kernel fixes for the machine's own pid namespace, which has all the others below it.
pub const TOP_NAMESPACE: u64 = 0xEFFF_FFFC;

/// A process that may be `child` or of its group, by its pid in the top namespace. `None` only on proof that there is
/// none. Namespaces soon pass their inode numbers on, so it goes by pid and start time, in whichever namespace.
pub fn search_foreign(child: Child) -> Option<u32> {
    let search = || -> io::Result<Option<u32>> {
        // With `hidepid`, what is not listed may still run.
        fs::metadata("/proc/1/status")?;
        for found in fs::read_dir("/proc")? {
            let Some(pid) = found?.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            match may_keep(pid, child) {
                Err(error) if error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(ESRCH) => {}
                keeps => {
                    if keeps? {
                        return Ok(Some(pid));
                    }
                }
            }
        }
        Ok(None)
    };
    // Twice for a group, since a member that forks and exits during one listing can leave its child out of it.
    (0..=u8::from(child.group.is_some())).find_map(|_| search().unwrap_or(Some(1)))
}

fn may_keep(pid: u32, child: Child) -> io::Result<bool> {
    let status: Status = parsed(format!("/proc/{pid}/status"))?;
    // Each list has a number for each namespace, from that of /proc down to the process's own.
    let lists =
        |numbers: &Option<Vec<i32>>, wanted: u32| numbers.iter().flatten().any(|it| *it as u32 == wanted);
    let is_child = lists(&status.nspid, child.pid);
    let is_member = child.group.is_some_and(|group| lists(&status.nspgid, group));
    if !(is_child || is_member) {
        return Ok(false);
    }
    let Some(stat) = Stat::parse(&fs::read(format!("/proc/{pid}/stat"))?) else { return Ok(true) };
    // In another time namespace its owner saw another start time.
    let offsets = fs::read_to_string(format!("/proc/{pid}/timens_offsets")).unwrap_or_default();
    let is_then = child.process().may_be(stat.start) || offset_of("boottime", &offsets) != 0;
    Ok(stat.runs && (is_then || (is_member && stat.start > child.start)))
}

pub fn offset_of(clock: &str, offsets: &str) -> i64 {
    let line = offsets.lines().find_map(|line| line.strip_prefix(clock)).unwrap_or_default();
    let parts = line.split_whitespace().filter_map(|part| part.parse::<i64>().ok());
    parts.zip([1_000_000_000, 1]).map(|(part, unit)| part.saturating_mul(unit)).fold(0, i64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_are_seconds_and_nanoseconds() {
        let offsets = "monotonic       -5         7\nboottime     86400         0\n";
        assert_eq!(offset_of("monotonic", offsets), -4_999_999_993);
        assert_eq!(offset_of("boottime", ""), 0);
    }
}
