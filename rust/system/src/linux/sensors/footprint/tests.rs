//! A parent and its fork share 100 MiB, and one of them changes between the readings of the two.

use std::fs;

use super::*;

const MIB: u64 = 1 << 20;
const PARENT: u32 = 10;
const FORK: u32 = 11;

/// A stand-in for /proc. Its figures are in MiB, of anonymous pages and of shared memory.
struct Proc(tempfile::TempDir);

impl Proc {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, pid: u32, file: &str, text: &str) {
        let folder = self.0.path().join(pid.to_string());
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(file), text).unwrap();
    }

    fn set_resident(&self, pid: u32, anonymous: u64, shared: u64) {
        let real = fs::read_to_string("/proc/self/status").unwrap();
        let is_kept = |line: &&str| !line.starts_with("Rss") && !line.starts_with("VmHWM");
        let rest: Vec<_> = real.lines().filter(is_kept).collect();
        let (anonymous, shared) = (anonymous << 10, shared << 10);
        let figures =
            format!("VmHWM:\t0 kB\nRssAnon:\t{anonymous} kB\nRssFile:\t0 kB\nRssShmem:\t{shared} kB\n");
        self.write(pid, "status", &(figures + &rest.join("\n")));
    }

    /// As the kernel shares the pages out at the moment that this process is read.
    fn set_share(&self, pid: u32, (own, anonymous): (u64, u64), shared: u64) {
        let (own, anonymous, shared) = (own << 10, anonymous << 10, shared << 10);
        let mapping = "10000000-16400000 rw-s 00000000 00:01 7 /dev/zero (deleted)\n";
        let rollup = "10000000-16400000 ---p 00000000 00:00 0 [rollup]\nPrivate_Dirty: 0 kB\n";
        let figures = format!("Anonymous: {anonymous} kB\nPss_Anon: {own} kB\nPss_Shmem: {shared} kB\n");
        self.write(pid, "maps", mapping);
        self.write(pid, "smaps", &format!("{mapping}Pss: {shared} kB\n"));
        self.write(pid, "smaps_rollup", &format!("{rollup}{figures}"));
    }

    /// The use and the peak in MiB, where `change` happens after the quick reading.
    fn measure(&self, change: impl FnOnce()) -> (u64, u64) {
        let row =
            |pid, is_fork| Row { process: Process { pid, start: 1 }, parent: PARENT, group: 1, is_fork };
        let proc = self.0.path();
        let before = members(proc, &[row(PARENT, false), row(FORK, true)]);
        change();
        let (closely, after) = look_closely(proc, &before);
        let found = footprint(proc, &after, Some(&closely));
        (found.least / MIB, found.spike / MIB)
    }
}

#[test]
fn shared_memory_that_stays_mapped_counts_once() {
    let proc = Proc::new();
    for pid in [PARENT, FORK] {
        proc.set_resident(pid, 0, 100);
        proc.set_share(pid, (0, 0), 50);
    }
    assert_eq!(proc.measure(|| ()), (100, 100));
}

#[test]
fn shared_memory_that_a_fork_maps_meanwhile_counts_once() {
    let proc = Proc::new();
    proc.set_resident(PARENT, 0, 100);
    proc.set_resident(FORK, 0, 0);
    proc.set_share(PARENT, (0, 0), 100);
    proc.set_share(FORK, (0, 0), 50);
    assert_eq!(proc.measure(|| proc.set_resident(FORK, 0, 100)), (100, 100));
}

#[test]
fn shared_memory_that_the_parent_unmaps_meanwhile_counts_at_most_once() {
    let proc = Proc::new();
    proc.set_resident(PARENT, 0, 100);
    proc.set_resident(FORK, 0, 100);
    proc.set_share(PARENT, (0, 0), 50);
    proc.set_share(FORK, (0, 0), 75);
    assert_eq!(proc.measure(|| proc.set_resident(PARENT, 0, 50)), (75, 75));
}

#[test]
fn anonymous_pages_that_the_parent_lets_go_of_meanwhile_count_once() {
    let proc = Proc::new();
    proc.set_resident(PARENT, 100, 0);
    proc.set_resident(FORK, 100, 0);
    proc.set_share(PARENT, (50, 100), 0);
    proc.set_share(FORK, (100, 100), 0);
    assert_eq!(proc.measure(|| proc.set_resident(PARENT, 0, 0)), (100, 100));
}

#[test]
fn what_forks_have_beyond_the_most_that_their_parent_had_is_in_the_peak_without_a_close_look() {
    let (proc, pids) = (Proc::new(), [PARENT, FORK, FORK + 1]);
    pids.into_iter().zip([10, 100, 100]).for_each(|(pid, mib)| proc.set_resident(pid, mib, 0));
    let status = fs::read_to_string(proc.0.path().join("10/status")).unwrap();
    proc.write(PARENT, "status", &status.replace("VmHWM:\t0", "VmHWM:\t30720"));
    let row =
        |pid| Row { process: Process { pid, start: 1 }, parent: PARENT, group: 1, is_fork: pid != PARENT };
    let found = footprint(proc.0.path(), &members(proc.0.path(), &pids.map(row)), None);
    assert_eq!((found.least / MIB, found.spike / MIB), (100, 10 + 70 + 70));
}
