//! Directories that only this user can reach.

use std::fs::{self, DirBuilder, Permissions};
use std::io::ErrorKind;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat, mkdirat};
use nix::unistd::geteuid;

use super::stat::{FileStat, fstat};
use super::user::is_outsider;
use crate::seam::{IoError, Location};

const FOLDER: OFlag = OFlag::O_RDONLY.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);

pub fn open_pool(location: &Location, create: bool) -> Result<OwnedFd, IoError> {
    let base = if location.chosen {
        open_chosen(&location.base, create)?
    } else {
        open_private(AT_FDCWD, &location.base, &location.base, create)?
    };
    if create && location.chosen && !location.path().exists() {
        refuse_as_root_in(&location.base)?;
    }
    open_private(base, Path::new(&location.folder), &location.path(), create)
}

pub fn is_private(stat: &FileStat) -> bool {
    stat.st_uid == geteuid().as_raw() && stat.st_mode & 0o077 == 0
}

/// Makes `path` and its missing parents, each for this user alone.
pub fn create_own_folders(path: &Path) -> Result<(), IoError> {
    let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    if let Some(parent) = missing.last().and_then(|first| first.parent()) {
        refuse_as_root_in(parent)?;
    }
    for folder in missing.into_iter().rev() {
        // The mode is set again because the umask may have taken some of it.
        let made = DirBuilder::new().mode(0o700).create(folder);
        match made.and_then(|()| fs::set_permissions(folder, Permissions::from_mode(0o700))) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                return Err(IoError::io(&error, folder));
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn create_folder_at(parent: impl AsFd, name: &Path) -> nix::Result<()> {
    mkdirat(&parent, name, Mode::S_IRWXU)?;
    fchmodat(parent, name, Mode::S_IRWXU, FchmodatFlags::FollowSymlink)
}

/// Root with a user's environment would leave a directory there that the user could never use or remove.
fn refuse_as_root_in(parent: &Path) -> Result<(), IoError> {
    match fs::metadata(parent).map(|found| found.uid()) {
        Ok(owner) if owner != 0 && geteuid().is_root() && !is_outsider(owner) => Err(refused(
            Errno::EACCES,
            parent,
            format!("it belongs to uid {owner}, so root creates nothing in it"),
        )),
        _ => Ok(()),
    }
}

fn open_chosen(path: &Path, create: bool) -> Result<OwnedFd, IoError> {
    if create {
        create_own_folders(path)?;
    }
    let fd =
        openat(AT_FDCWD, path, FOLDER, Mode::empty()).map_err(|errno| IoError::io(&errno.into(), path))?;
    let stat = fstat(&fd).map_err(|errno| IoError::io(&errno.into(), path))?;
    if stat.st_uid != 0 {
        check_owner(&stat, path)?;
    }
    if stat.st_mode & 0o022 != 0 {
        let cause =
            format!("others can write in it (mode {:04o}); name a private one", stat.st_mode & 0o7777);
        return Err(refused(Errno::EACCES, path, cause));
    }
    Ok(fd)
}

fn open_private(parent: impl AsFd, name: &Path, path: &Path, create: bool) -> Result<OwnedFd, IoError> {
    let open = || openat(&parent, name, FOLDER | OFlag::O_NOFOLLOW, Mode::empty());
    let opened = match open() {
        Err(Errno::ENOENT) if create => match create_folder_at(&parent, name) {
            Ok(()) | Err(Errno::EEXIST) => open(),
            Err(errno) => Err(errno),
        },
        other => other,
    };
    let fd = opened.map_err(|errno| match fs::symlink_metadata(path) {
        Ok(found) if found.is_symlink() => {
            refused(Errno::ELOOP, path, "it is a symlink, not a directory".into())
        }
        Ok(found) if found.uid() != geteuid().as_raw() => another_owner(found.uid(), path),
        _ => IoError::io(&errno.into(), path),
    })?;
    let stat = fstat(&fd).map_err(|errno| IoError::io(&errno.into(), path))?;
    check_owner(&stat, path)?;
    if !is_private(&stat) {
        let cause = format!("it is open to others (mode {:04o}); run chmod 700 on it", stat.st_mode & 0o7777);
        return Err(refused(Errno::EACCES, path, cause));
    }
    Ok(fd)
}

fn check_owner(stat: &FileStat, path: &Path) -> Result<(), IoError> {
    if stat.st_uid == geteuid().as_raw() { Ok(()) } else { Err(another_owner(stat.st_uid, path)) }
}

fn another_owner(owner: u32, path: &Path) -> IoError {
    refused(Errno::EACCES, path, format!("it belongs to uid {owner}, not to this user (uid {})", geteuid()))
}

fn refused(errno: Errno, path: &Path, cause: String) -> IoError {
    IoError::refused(errno as i32, path, cause)
}
