//! Which user this is to the rest of the machine. In a user namespace its own uid does not say: a sandbox or a rootless
//! container calls it 0, or 1000.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, Uid, User, access, geteuid};

const TMP: &str = "/tmp";
/// What a user namespace shows for every owner that it has no number for, the machine's root among them.
const UNMAPPED: u32 = 65534;

/// This user's folder in /tmp, whose name is `prefix` and the uid that the machine knows it by.
pub fn own_tmp_folder(prefix: &str) -> PathBuf {
    let named = |uid| Path::new(TMP).join(format!("{prefix}{uid}"));
    named(uid_outside().map_or(geteuid().as_raw(), |outside| shared_uid(prefix, outside)))
}

/// By the user database, since cron, sudo and services each have their own idea of `HOME`.
pub fn home() -> Option<PathBuf> {
    let of = |uid| Some(User::from_uid(Uid::from_raw(uid)).ok()??.dir).filter(|home| home.is_absolute());
    let inside = of(geteuid().as_raw());
    let is_own = |home: &PathBuf| owner_of(home) == Some(geteuid().as_raw());
    match uid_outside() {
        Some(outside) if !inside.as_ref().is_some_and(is_own) => of(outside).filter(is_own).or(inside),
        _ => inside,
    }
}

/// Whether root here has no say over this owner, and so is an ordinary user beside it.
pub fn is_outsider(owner: u32) -> bool {
    owner == UNMAPPED && uid_outside().is_some()
}

/// A folder's owner is shown in our own numbers whatever its name, so one that exists is better than any guess.
fn shared_uid(prefix: &str, outside: u32) -> u32 {
    let inside = geteuid().as_raw();
    let is_own = |uid: &u32| {
        let path = Path::new(TMP).join(format!("{prefix}{uid}"));
        let is_private =
            |found: fs::Metadata| found.is_dir() && found.uid() == inside && found.mode() & 0o077 == 0;
        // With no mapping at all, every owner is shown as we are.
        fs::symlink_metadata(&path).is_ok_and(is_private) && access(&path, AccessFlags::X_OK).is_ok()
    };
    let listed = || {
        let names = fs::read_dir(TMP).ok()?.flatten().map(|found| found.file_name());
        let uids = names.filter_map(|name| name.to_str()?.strip_prefix(prefix)?.parse().ok());
        uids.filter(|uid| *uid != inside).filter(is_own).min()
    };
    // In a container's own /tmp there is nobody outside to meet, and its other programs go by the inside.
    let is_shared = outside == 0 || owner_of(TMP) == Some(UNMAPPED);
    Some(outside).filter(is_own).or_else(listed).unwrap_or(if is_shared { outside } else { inside })
}

/// The best guess, or `None` outside a user namespace. A map leads only one namespace up, and sandboxes nest two.
fn uid_outside() -> Option<u32> {
    let inside = geteuid().as_raw();
    let Ok(map) = fs::read_to_string("/proc/self/uid_map") else {
        return (owner_of(TMP) == Some(UNMAPPED)).then_some(inside);
    };
    let numbers: Vec<u32> = map.split_whitespace().filter_map(|number| number.parse().ok()).collect();
    if numbers == [0, 0, u32::MAX] {
        return None;
    }
    // It is the machine's root's in every namespace.
    if inside != UNMAPPED && owner_of("/proc") == Some(inside) {
        return Some(0);
    }
    let above = numbers.chunks_exact(3).find_map(|range| {
        range[1].checked_add(inside.checked_sub(range[0]).filter(|offset| *offset < range[2])?)
    });
    // We are not root, so a 0 is of a namespace in between, and those who nest two keep the user's number.
    Some(above.filter(|uid| *uid != 0).unwrap_or(inside))
}

fn owner_of(path: impl AsRef<Path>) -> Option<u32> {
    Some(fs::metadata(path).ok()?.uid())
}
