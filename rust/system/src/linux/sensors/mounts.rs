//! Where cgroups are mounted, and which of their folders are this process's.

use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use procfs_core::ProcessCGroups;
use procfs_core::process::MountInfo;

use crate::linux::text::text;
use crate::mutex::lock;

pub struct Mount {
    /// `None` in version 2, which has one hierarchy for all controllers.
    pub controller: Option<&'static str>,
    /// The cgroup that is shown at `point`. In a container it is often not the top one.
    root: PathBuf,
    point: PathBuf,
    /// The last path that had to be searched for, and where it was found below `point`.
    searched: Mutex<Option<(PathBuf, PathBuf)>>,
}

impl Mount {
    pub fn of(mount: &MountInfo) -> Option<Self> {
        let controller = match &*mount.fs_type {
            "cgroup2" => None,
            "cgroup" => {
                Some(["memory", "pids"].into_iter().find(|it| mount.super_options.contains_key(*it))?)
            }
            _ => return None,
        };
        let (root, point) = (unescaped(&mount.root), unescaped(mount.mount_point.to_str()?));
        Some(Self { controller, root, point, searched: Mutex::default() })
    }

    /// The process's cgroup and those above it, as far as they are shown.
    pub fn folders(&self, membership: &ProcessCGroups) -> Vec<PathBuf> {
        let own = path_in(membership, self.controller).and_then(|path| self.locate(path));
        own.iter().flat_map(|path| path.ancestors()).map(|path| self.point.join(path)).collect()
    }

    /// Whether the process's memory is accounted for here. A controller is in only one hierarchy.
    pub fn has_memory(&self, membership: &ProcessCGroups) -> bool {
        self.controller == Some("memory").filter(|name| path_in(membership, Some(name)).is_some())
    }

    /// Returns the folder of the process's cgroup, relative to `point`.
    ///
    /// The kernel gives `path` and `root` relative to the top of the process's cgroup namespace. A mount that was made
    /// outside the namespace has a root such as `/../..`, which says how deep that top lies but not what the folders in
    /// between are called. So each folder at that depth is tried.
    fn locate(&self, path: &Path) -> Option<PathBuf> {
        let ((path_ups, below), (root_ups, root_below)) = (split_ups(path), split_ups(&self.root));
        let depth = root_ups.checked_sub(path_ups)?;
        if depth == 0 {
            return below.strip_prefix(root_below).ok().map(Into::into);
        }
        let known = lock(&self.searched).clone().filter(|(searched, _)| searched == path);
        let found = known.map(|(_, found)| found).or_else(|| {
            let tops = (0..depth).fold(vec![self.point.clone()], |folders, _| {
                folders.iter().flat_map(|it| children(it).unwrap_or_default()).map(|(it, _)| it).collect()
            });
            let own = tops.into_iter().map(|top| top.join(&below)).find(|folder| has_this_process(folder))?;
            own.strip_prefix(&self.point).ok().map(Into::into)
        })?;
        *lock(&self.searched) = Some((path.into(), found.clone()));
        Some(found)
    }
}

/// The cgroups directly below one, each with its id. `None` if they cannot be listed.
pub fn children(folder: &Path) -> Option<Vec<(PathBuf, u64)>> {
    // A cgroup's folder has two links, and one more for each child. That saves listing the many files of a leaf.
    if fs::metadata(folder).is_ok_and(|found| found.nlink() == 2) {
        return Some(Vec::new());
    }
    let listed: Vec<_> = fs::read_dir(folder).ok()?.collect::<Result<_, _>>().ok()?;
    let folders = listed.into_iter().filter(|found| found.file_type().is_ok_and(|kind| kind.is_dir()));
    Some(folders.map(|found| (found.path(), found.ino())).collect())
}

fn has_this_process(folder: &Path) -> bool {
    let own = std::process::id().to_string();
    text(&folder.join("cgroup.procs")).is_ok_and(|pids| pids.lines().any(|pid| pid == own))
}

fn path_in<'a>(membership: &'a ProcessCGroups, controller: Option<&str>) -> Option<&'a Path> {
    let own = membership.0.iter().find(|line| match controller {
        Some(controller) => line.controllers.iter().any(|it| it == controller),
        None => line.controllers.is_empty(),
    });
    own.map(|line| Path::new(&line.pathname))
}

/// How many `..` a path has, which all come first, and the names after them.
fn split_ups(path: &Path) -> (usize, PathBuf) {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
    (path.components().filter(|part| *part == Component::ParentDir).count(), names.collect())
}

/// procfs-core leaves the kernel's escapes in the paths of `mountinfo`.
fn unescaped(path: &str) -> PathBuf {
    path.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\").into()
}
