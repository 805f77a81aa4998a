//! The limits of a process's cgroups, in both versions of the interface.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use spawngate_protocol::{Cgroup, Memory, percent};

use super::mounts::children;
use crate::linux::text::text;

/// Version 1 says "no limit" with the largest number of pages that it can count.
const UNLIMITED: u64 = 1 << 62;
/// The inode number of a hierarchy's root, which has no limit and whose figures take long to add up.
const ROOT: u64 = 1;

/// The cgroups that account for a process's memory.
#[derive(Default)]
pub struct Ancestry {
    /// From its own outward, as far as they are shown.
    pub folders: Vec<PathBuf>,
    pub is_version_1: bool,
}

impl Ancestry {
    pub fn cgroups(&self) -> Vec<Cgroup> {
        let id_and_limit = |folder: &PathBuf| {
            let id = id(folder)?;
            Some((id, (id != ROOT).then(|| self.limit(folder)).flatten()))
        };
        let found: Vec<_> = self.folders.iter().filter_map(|it| Some((it, id_and_limit(it)?))).collect();
        let outermost = found.iter().rposition(|(_, (_, limit))| limit.is_some());
        let cgroups = found.into_iter().enumerate().map(|(position, (folder, (id, limit)))| {
            // A cgroup's figures can stand still for 2 s, unless those of the cgroups below it are read first.
            let stat = (Some(position) <= outermost).then(|| stat(folder)).flatten();
            let memory = limit.zip(stat).and_then(|(total, stat)| {
                Some(Memory { available: total.saturating_sub(self.taken(folder, &stat)?), total })
            });
            Cgroup { id, memory }
        });
        cgroups.collect()
    }

    /// Whether there may be a limit above the cgroups that are shown. Version 1 reports such a limit at their top.
    pub fn may_hide_a_limit(&self) -> bool {
        self.folders.last().and_then(|top| id(top)).is_none_or(|top| !self.is_version_1 && top != ROOT)
    }

    /// What the outermost cgroup that is shown has taken, unless that is the root.
    pub fn taken_at_top(&self) -> Option<u64> {
        let top = self.folders.last().filter(|top| id(top) != Some(ROOT))?;
        self.taken(top, &stat(top)?)
    }

    /// The ids of all cgroups under the limit of one of these. `None` if some of them cannot be seen.
    pub fn under_limit_of(&self, cgroup: u64) -> Option<Vec<u64>> {
        let folder = self.folders.iter().find(|folder| id(folder) == Some(cgroup))?;
        if self.is_version_1 && self.limit(folder) != number(folder, "memory.limit_in_bytes") {
            return None;
        }
        let (mut pending, mut ids) = (vec![folder.clone()], vec![cgroup]);
        while let Some(folder) = pending.pop() {
            // One that was removed meanwhile had no children.
            for (child, id) in children(&folder).or_else(|| (!folder.exists()).then(Vec::new))? {
                pending.push(child);
                ids.push(id);
            }
        }
        Some(ids)
    }

    fn limit(&self, folder: &PathBuf) -> Option<u64> {
        if !self.is_version_1 {
            return ["memory.max", "memory.high"].into_iter().filter_map(|name| number(folder, name)).min();
        }
        // At the top of a container, the hierarchical limit covers the ancestors that it does not show.
        let limit = if self.folders.last() == Some(folder) {
            sum(&stat(folder)?, &["hierarchical_memory_limit"])
        } else {
            number(folder, "memory.limit_in_bytes")
        };
        limit.filter(|limit| *limit < UNLIMITED)
    }

    /// What the kernel would reclaim before it refused anything is not taken: cached files and their names.
    fn taken(&self, folder: &Path, stat: &str) -> Option<u64> {
        if !self.is_version_1 {
            let files = cached_files(stat, ["active_file", "inactive_file"], "file", "shmem")?;
            let cached = files.saturating_add(sum(stat, &["slab_reclaimable"]).unwrap_or(0));
            return Some(number(folder, "memory.current")?.saturating_sub(cached));
        }
        // Version 1 does not say how much of the kernel's memory is cache. Its usage is up to date when `stat` is not.
        let by_usage = || {
            let cached = cached_files(
                stat,
                ["total_active_file", "total_inactive_file"],
                "total_cache",
                "total_shmem",
            )?;
            let kernel = number(folder, "memory.kmem.usage_in_bytes")?;
            Some(number(folder, "memory.usage_in_bytes")?.saturating_sub(kernel).saturating_sub(cached))
        };
        let by_list = sum(stat, &["total_active_anon", "total_inactive_anon", "total_unevictable"]);
        by_list.max(sum(stat, &["total_rss", "total_shmem"])).max(by_usage())
    }
}

/// The file lists also hold pages that were freed with `MADV_FREE` and may be in use again. The page cache does not, but
/// it holds shared memory and locked files, which cannot be dropped either. So the lower of the two counts.
fn cached_files(stat: &str, lists: [&str; 2], page_cache: &str, shared_memory: &str) -> Option<u64> {
    let files =
        sum(stat, &[page_cache]).map(|all| all.saturating_sub(sum(stat, &[shared_memory]).unwrap_or(0)));
    Some(sum(stat, &lists)?.min(files.unwrap_or(u64::MAX)))
}

pub fn tasks(folder: &Path, left_out: u64) -> Option<f64> {
    let limit = number(folder, "pids.max")?;
    Some(percent(number(folder, "pids.current")?.saturating_sub(left_out), limit))
}

fn id(folder: &Path) -> Option<u64> {
    Some(fs::metadata(folder).ok()?.ino())
}

fn stat(folder: &Path) -> Option<String> {
    text(&folder.join("memory.stat")).ok()
}

/// `None` for `max`, too.
fn number(folder: &Path, name: &str) -> Option<u64> {
    text(&folder.join(name)).ok()?.trim().parse().ok()
}

fn sum(stat: &str, names: &[&str]) -> Option<u64> {
    let wanted =
        stat.lines().filter_map(|line| line.split_once(' ')).filter(|(name, _)| names.contains(name));
    wanted.filter_map(|(_, value)| value.parse().ok()).reduce(u64::saturating_add)
}
