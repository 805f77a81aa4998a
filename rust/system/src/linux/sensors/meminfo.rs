//! The machine's memory.
//!
//! Each request with a `memory` reads `meminfo`, and procfs-core rejects a file that lacks any of 17 fields, as gVisor's
//! does. So the few fields that matter are picked out here.

use std::path::Path;
use std::{fs, io};

use spawngate_protocol::Memory;

use crate::linux::text::text;

/// `is_emulated` says that something such as lxcfs is mounted over `meminfo`, which then describes a container.
pub fn read(proc: &Path, is_emulated: impl FnOnce() -> bool) -> io::Result<Memory> {
    let path = proc.join("meminfo");
    let lines = text(&path)?;
    let field = |name: &str| {
        let value = lines.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        value.trim().strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024)
    };
    let required = |name: &str| {
        field(name).ok_or_else(|| io::Error::other(format!("{} gives no {name}", path.display())))
    };
    let reported = Memory { available: required("MemAvailable")?, total: required("MemTotal")? };
    let lazily_freed = || {
        let cached = field("Cached")?.saturating_add(field("Buffers")?).saturating_sub(field("Shmem")?);
        Some(field("Active(file)")?.saturating_add(field("Inactive(file)")?).saturating_sub(cached))
    };
    let zfs_cache = zfs_cache(&proc.join("spl/kstat/zfs/arcstats"), reported).filter(|_| !is_emulated());
    // Pages that a program has freed with `MADV_FREE` move to the file lists, and stay there when it uses them again. The
    // kernel then counts them as available although they are in use. They show as list entries that no cache explains.
    let available = reported.available.saturating_sub(lazily_freed().unwrap_or(0));
    Ok(Memory { available: available.saturating_add(zfs_cache.unwrap_or(0)), ..reported })
}

/// For a service with `ProcSubset=pid`, which hides `meminfo`. Each NUMA node has a file like it, with no `MemAvailable`.
pub fn of_nodes(sys: &Path) -> Option<Memory> {
    let nodes = fs::read_dir(sys.join("devices/system/node")).ok()?.flatten();
    let lines: String = nodes.filter_map(|node| text(&node.path().join("meminfo")).ok()).collect();
    let sum = |names: &[&str]| {
        let rows = lines.lines().map(|line| line.split_ascii_whitespace().skip(2));
        let kib = rows.filter_map(|mut words| {
            names.contains(&words.next()?).then(|| words.next()?.parse::<u64>().ok())?
        });
        kib.fold(0, u64::saturating_add).saturating_mul(1024)
    };
    // As in `read`, the file lists may hold pages that are in use and that no cache explains.
    let cached = sum(&["FilePages:"]).saturating_sub(sum(&["Shmem:", "SwapCached:"]));
    let available = sum(&["MemFree:", "SReclaimable:"])
        .saturating_add(cached.min(sum(&["Active(file):", "Inactive(file):"])));
    Some(Memory { available, total: sum(&["MemTotal:"]) }).filter(|memory| memory.total > 0)
}

/// ZFS keeps a cache of its own, which the kernel does not count as available. All above its least size gives way.
///
/// A container can read its host's figures. They are ignored if they do not fit in the `memory` that is seen from here.
fn zfs_cache(path: &Path, memory: Memory) -> Option<u64> {
    let lines = text(path).ok()?;
    let figure = |name| {
        let mut rows = lines.lines().map(str::split_ascii_whitespace);
        rows.find_map(|mut words| (words.next() == Some(name)).then(|| words.next_back()))??
            .parse::<u64>()
            .ok()
    };
    let (size, of_machine) = (figure("size")?, figure("memory_all_bytes").or(figure("c_max")));
    let fits = size <= memory.total.saturating_sub(memory.available) && of_machine <= Some(memory.total);
    size.checked_sub(figure("c_min")?).filter(|_| fits)
}
