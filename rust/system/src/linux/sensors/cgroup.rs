//! The limits of a process's cgroups, in both versions of the interface.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use spawngate_protocol::{Cgroup, Memory, percent};

use super::text::{short_text, text};

/// Version 1 says "no limit" with the largest number of pages that it can count.
const UNLIMITED: u64 = 1 << 62;
/// The inode number of a hierarchy's root, which has no limit and whose figures take long to add up.
const ROOT: u64 = 1;

pub struct Mount {
    /// Empty in version 2, which has one hierarchy for all controllers.
    controller: &'static str,
    /// The cgroup that is shown at `point`. In a container it is often not the top one.
    root: PathBuf,
    point: PathBuf,
}

impl Mount {
    /// From a line of `mountinfo`.
    pub fn parse(line: &str) -> Option<Self> {
        let (mount, system) = line.split_once(" - ")?;
        let controller = match system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => "",
            ["cgroup", _, options] => ["memory", "pids"].into_iter().find(|name| lists(options, name))?,
            _ => return None,
        };
        let mut paths = mount.split(' ').skip(3).map(unescaped);
        Some(Self { controller, root: paths.next()?, point: paths.next()? })
    }

    /// The process's cgroup and those above it, as far as they are shown. `membership` is its `cgroup` file.
    pub fn folders(&self, membership: &str) -> Vec<PathBuf> {
        let mut lines = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let own = lines.find(|(controllers, _)| lists(controllers, self.controller));
        let inside = own.and_then(|(_, path)| Path::new(path).strip_prefix(&self.root).ok());
        // A process that was moved out of its cgroup namespace has a path that leads upward.
        let shown = inside.filter(|path| !path.components().any(|part| part == Component::ParentDir));
        shown.into_iter().flat_map(Path::ancestors).map(|path| self.point.join(path)).collect()
    }

    /// Whether the process's memory is accounted for here. A controller is in only one hierarchy.
    pub fn has_memory(&self, membership: &str) -> bool {
        let is_in_version_1 =
            membership.lines().filter_map(|line| line.split(':').nth(1)).any(|it| lists(it, "memory"));
        self.controller == if is_in_version_1 { "memory" } else { "" }
    }

    /// `folders` are this mount's.
    pub fn cgroups(&self, folders: &[PathBuf]) -> Vec<Cgroup> {
        let id_and_limit = |folder: &PathBuf| {
            let (id, is_top) = (fs::metadata(folder).ok()?.ino(), folders.last() == Some(folder));
            Some((id, (id != ROOT).then(|| self.limit(folder, is_top)).flatten()))
        };
        let found: Vec<_> = folders.iter().filter_map(|it| Some((it, id_and_limit(it)?))).collect();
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

    fn limit(&self, folder: &Path, is_top: bool) -> Option<u64> {
        if self.controller.is_empty() {
            return ["memory.max", "memory.high"].into_iter().filter_map(|name| number(folder, name)).min();
        }
        // At the top of a container, the hierarchical limit covers the ancestors that it does not show.
        let limit = if is_top {
            sum(&stat(folder)?, &["hierarchical_memory_limit"])
        } else {
            number(folder, "memory.limit_in_bytes")
        };
        limit.filter(|limit| *limit < UNLIMITED)
    }

    /// What the kernel would reclaim before it refused anything is not taken: cached files and their names.
    fn taken(&self, folder: &Path, stat: &str) -> Option<u64> {
        if self.controller.is_empty() {
            let cached = sum(stat, &["active_file", "inactive_file", "slab_reclaimable"])?;
            return Some(number(folder, "memory.current")?.saturating_sub(cached));
        }
        // Version 1 does not say how much of the kernel's memory is cache. Its usage is up to date when `stat` is not.
        let by_usage = || {
            let cached = sum(stat, &["total_active_file", "total_inactive_file"])?;
            let kernel = number(folder, "memory.kmem.usage_in_bytes")?;
            Some(number(folder, "memory.usage_in_bytes")?.saturating_sub(kernel).saturating_sub(cached))
        };
        sum(stat, &["total_active_anon", "total_inactive_anon", "total_unevictable"]).max(by_usage())
    }
}

fn stat(folder: &Path) -> Option<String> {
    text(&folder.join("memory.stat")).ok()
}

pub fn tasks(folder: &Path, left_out: u64) -> Option<f64> {
    let limit = number(folder, "pids.max")?;
    Some(percent(number(folder, "pids.current")?.saturating_sub(left_out), limit))
}

/// `None` for `max`, too.
fn number(folder: &Path, name: &str) -> Option<u64> {
    short_text(&folder.join(name)).ok()?.trim().parse().ok()
}

fn sum(stat: &str, names: &[&str]) -> Option<u64> {
    let wanted =
        stat.lines().filter_map(|line| line.split_once(' ')).filter(|(name, _)| names.contains(name));
    wanted.filter_map(|(_, value)| value.parse().ok()).reduce(u64::saturating_add)
}

fn lists(list: &str, name: &str) -> bool {
    list.split(',').any(|listed| listed == name)
}

fn unescaped(path: &str) -> PathBuf {
    path.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\").into()
}
