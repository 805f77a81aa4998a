//! Whether this process is cut off from the machine's /tmp, and can reach its /dev/shm.
//!
//! systemd gives a service a /tmp of its own for `PrivateTmp=`, and a read-only one for `ProtectSystem=strict`. It leaves
//! /dev/shm alone, even for `PrivateDevices=`. Containers and most sandboxes have a /dev/shm of their own.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{AccessFlags, access};
use procfs_core::process::{MountInfo, MountOptFields};

use crate::seam::Location;

const SHM: &str = "/dev/shm";
/// The kernel fixes this name for the machine's own pid namespace.
const TOP_NAMESPACE: &str = "pid:[4026531836]";

pub fn with_mirror(usual: Location) -> Location {
    let in_shm = Path::new(SHM).join(usual.base.file_name().unwrap_or_default());
    // An isolated process never creates its base in /tmp. So other processes read their mounts only until one has.
    if access(&usual.base, AccessFlags::W_OK).is_err() && is_isolated(&usual.base) {
        return Location { base: in_shm, mirror: Some(usual.base), is_isolated: true, ..usual };
    }
    Location { mirror: Some(in_shm), ..usual }
}

fn is_isolated(base: &Path) -> bool {
    let is_on_top = fs::read_link("/proc/self/ns/pid").is_ok_and(|name| name == Path::new(TOP_NAMESPACE));
    let mounts = fs::read("/proc/self/mountinfo").unwrap_or_default();
    let device_of = |path| fs::metadata(path).ok().map(|found| found.dev());
    // `bwrap --dev` covers /dev/shm with a plain folder, and leaves the covered mount in the list.
    mounts_isolate(&String::from_utf8_lossy(&mounts), base, is_on_top) && device_of(SHM) != device_of("/dev")
}

fn mounts_isolate(mounts: &str, base: &Path, is_on_top: bool) -> bool {
    // Of the deepest mounts above a path, the last covers the others.
    let above = |path: &Path| {
        let lines = mounts.lines().filter_map(|line| Some((line.split(' ').nth(4)?, line)));
        let (_, line) =
            lines.filter(|(point, _)| path.starts_with(point)).max_by_key(|(point, _)| point.len())?;
        MountInfo::from_line(line).ok()
    };
    let (Some(tmp), Some(shm)) = (above(base), above(Path::new(SHM))) else { return false };
    let is_writable = |mount: &MountInfo| mount.mount_options.contains_key("rw");
    // A mount that a namespace has inherited from the machine goes on receiving its mount events.
    let is_inherited =
        |mount: &MountInfo| mount.opt_fields.iter().any(|field| matches!(field, MountOptFields::Master(_)));
    let is_cut_off = tmp.root.contains("/systemd-private-")
        || (!is_writable(&tmp) && (is_inherited(&shm) || is_on_top))
        || (!is_inherited(&tmp) && is_inherited(&shm));
    is_cut_off && shm.mount_point == Path::new(SHM) && is_writable(&shm)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: &str = "/ / rw master:1";
    const READ_ONLY: &str = "/ / ro master:1";
    const SHARED_SHM: &str = "/ /dev/shm rw master:3";

    fn isolate(mounts: &[&str], is_on_top: bool) -> bool {
        let lines: String = mounts.iter().map(|it| format!("1 1 0:1 {it} - tmpfs tmpfs rw\n")).collect();
        mounts_isolate(&lines, Path::new("/tmp/.spawngate-1000"), is_on_top)
    }

    #[test]
    fn a_service_without_the_machines_tmp_is_isolated() {
        let private = "/tmp/systemd-private-1-web.service-2/tmp /tmp rw master:1";
        assert!(isolate(&[ROOT, SHARED_SHM, "/ /tmp rw master:2", private], true));
        assert!(isolate(&[READ_ONLY, SHARED_SHM], false));
        assert!(isolate(&[ROOT, SHARED_SHM, "/ /tmp rw shared:9"], false));
    }

    #[test]
    fn a_shell_a_container_and_a_sandbox_with_its_own_dev_are_not() {
        assert!(!isolate(&["/ / rw shared:1", "/ /dev/shm rw shared:3", "/ /tmp rw shared:4"], true));
        assert!(!isolate(&[ROOT, SHARED_SHM, "/ /tmpfiles ro"], true));
        assert!(!isolate(&["/ / ro", "/ /dev/shm rw"], false));
        assert!(!isolate(&[READ_ONLY, "/ /dev rw"], true));
        assert!(!isolate(&[READ_ONLY, "/ /dev/shm ro master:3"], true));
    }
}
