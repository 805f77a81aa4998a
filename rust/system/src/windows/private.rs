//! Directories that only this user can reach.

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf, Prefix};

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_DIRECTORY, GENERIC_ALL, GENERIC_WRITE};
use windows_sys::Win32::Storage::FileSystem::{
    DELETE, FILE_ADD_FILE, FILE_ADD_SUBDIRECTORY, FILE_DELETE_CHILD, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, FILE_TRAVERSE, READ_CONTROL, SYNCHRONIZE, WRITE_DAC,
    WRITE_OWNER,
};

use super::access;
use crate::seam::{IoError, Location};

const CHANGING: u32 = FILE_ADD_FILE
    | FILE_ADD_SUBDIRECTORY
    | FILE_DELETE_CHILD
    | DELETE
    | WRITE_DAC
    | WRITE_OWNER
    | GENERIC_WRITE
    | GENERIC_ALL;
/// Every user may pass through every directory in any case.
const HARMLESS: u32 = FILE_TRAVERSE | FILE_READ_ATTRIBUTES | READ_CONTROL | SYNCHRONIZE;

/// The pool's directory, and a path to it in which no length is too long and no name is a device's.
pub fn open_pool(location: &Location, user: &str, create: bool) -> Result<(File, PathBuf), IoError> {
    let base = verbatim(&location.base);
    if create {
        create_own_folders(&location.base)?;
    }
    if location.chosen {
        check_chosen(&base, user).map_err(|error| IoError { path: location.base.clone(), ..error })?;
    } else {
        open_private(&base, user).map_err(|error| IoError { path: location.base.clone(), ..error })?;
    }
    let pool = base.join(&location.folder);
    let opened = match open_private(&pool, user) {
        Err(error) if create && error.is_not_found() => create_folder(&pool, user)
            .map_err(|error| IoError::io(&error, &pool))
            .and_then(|()| open_private(&pool, user)),
        other => other,
    };
    Ok((opened.map_err(|error| IoError { path: location.path(), ..error })?, pool))
}

pub fn open_private(path: &Path, user: &str) -> Result<File, IoError> {
    let (directory, allowed) = open_owned(path, user, FILE_FLAG_OPEN_REPARSE_POINT)?;
    match allowed.iter().find(|(_, rights)| rights & !HARMLESS != 0) {
        Some((sid, _)) => {
            let cause =
                format!("it is open to others ({sid}); take that out of its permissions, or delete it");
            Err(refused(ERROR_ACCESS_DENIED, path, cause))
        }
        None => Ok(directory),
    }
}

/// Makes `path` and its missing parents, each for this user alone.
pub fn create_own_folders(path: &Path) -> Result<(), IoError> {
    let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    missing.into_iter().rev().try_for_each(|folder| {
        let made = access::user().and_then(|user| create_folder(&verbatim(folder), &user));
        made.map_err(|error| IoError::io(&error, folder))
    })
}

/// Opens a file or a directory without reading it, which no other program's sharing mode forbids.
pub fn open_to_ask(path: &Path, flags: u32) -> io::Result<File> {
    let rights = READ_CONTROL | FILE_READ_ATTRIBUTES;
    OpenOptions::new().access_mode(rights).custom_flags(FILE_FLAG_BACKUP_SEMANTICS | flags).open(path)
}

fn create_folder(path: &Path, user: &str) -> io::Result<()> {
    match access::create_folder_for(user, path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        other => other,
    }
}

fn check_chosen(path: &Path, user: &str) -> Result<(), IoError> {
    let (_, allowed) = open_owned(path, user, 0)?;
    allowed.iter().find(|(_, rights)| rights & CHANGING != 0).map_or(Ok(()), |(sid, _)| {
        Err(refused(ERROR_ACCESS_DENIED, path, format!("others can write in it ({sid}); name a private one")))
    })
}

/// A directory of this user, and what it allows to strangers.
fn open_owned(path: &Path, user: &str, flags: u32) -> Result<(File, Vec<(String, u32)>), IoError> {
    let error = |error| IoError::io(&error, path);
    let directory = open_to_ask(path, flags).map_err(error)?;
    let found = directory.metadata().map_err(error)?;
    if !found.is_dir() {
        let what = if found.is_symlink() { "a symlink or a junction" } else { "a file" };
        return Err(refused(ERROR_DIRECTORY, path, format!("it is {what}, not a directory")));
    }
    let strangers = access::strangers_to(user, &directory).map_err(error)?;
    if let Some(owner) = strangers.owner {
        let cause = format!("it belongs to {owner}, not to this user ({user})");
        return Err(refused(ERROR_ACCESS_DENIED, path, cause));
    }
    Ok((directory, strangers.allowed))
}

/// With the prefix `\\?\`, which hands a path to the file system as it is.
fn verbatim(path: &Path) -> PathBuf {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let mut parts = whole.components();
    let Some(Component::Prefix(prefix)) = parts.next() else { return whole };
    let root: OsString = match prefix.kind() {
        Prefix::Disk(letter) => format!(r"\\?\{}:\", char::from(letter)).into(),
        Prefix::UNC(server, share) => [r"\\?\UNC".as_ref(), server, share, "".as_ref()].join(r"\".as_ref()),
        _ => return whole,
    };
    let mut path = PathBuf::from(root);
    path.extend(parts);
    path
}

fn refused(code: u32, path: &Path, cause: String) -> IoError {
    IoError::refused(code as i32, path, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_absolute_path_becomes_verbatim() {
        for (given, made) in [
            (r"C:/a/..\b", r"\\?\C:\b"),
            (r"\\server\share\a", r"\\?\UNC\server\share\a"),
            (r"\\?\C:\a", r"\\?\C:\a"),
        ] {
            assert_eq!(verbatim(Path::new(given)).as_os_str(), made);
        }
    }
}
