//! Stored files on a real file system.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use spawngate_protocol::Lock;

use crate::family;
use crate::seam::{FileKind, IoError, not_a_file};

pub fn resolve(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (_, Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.into(),
    }
}

pub fn read(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let file = family::open_to_read(path)?;
    if !file.metadata()?.is_file() {
        return Err(not_a_file());
    }
    let mut bytes = Vec::new();
    file.take(most as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn list(folder: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
    let named = |found: fs::DirEntry| {
        let kind = if found.file_type().ok()?.is_file() { FileKind::Regular } else { FileKind::Other };
        Some((found.file_name(), kind))
    };
    Ok(fs::read_dir(folder)?.map_while(Result::ok).filter_map(named).collect())
}

pub fn age(path: &Path) -> Option<Duration> {
    Some(fs::metadata(path).ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

pub fn lock_of(path: &Path) -> Lock {
    match family::open_to_read(path).map_err(TryLockError::Error).and_then(|file| file.try_lock_shared()) {
        Ok(()) => Lock::Abandoned,
        Err(TryLockError::WouldBlock) => Lock::Held,
        Err(TryLockError::Error(_)) => Lock::Unknown,
    }
}

pub fn write(
    path: &Path,
    draft: &Path,
    bytes: &[u8],
    before_renaming: impl FnOnce(&File),
) -> Result<File, IoError> {
    let folder = path.parent().unwrap_or(path);
    let new_folders = folder.ancestors().take_while(|folder| !folder.exists()).count();
    family::create_own_folders(folder)?;
    let replace = || {
        let mut file = family::create_private_file(draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        before_renaming(&file);
        family::rename(draft, path)?;
        // A name is on the disk only once its folder is flushed, and so on up through the folders that are new.
        folder.ancestors().take(new_folders + 1).try_for_each(family::sync_folder)?;
        Ok(file)
    };
    replace().map_err(|error| {
        let _ = fs::remove_file(draft);
        IoError::io(&error, path)
    })
}

pub fn append(path: &Path, bytes: &[u8], may_write: &dyn Fn(u64) -> bool) -> Result<Option<u64>, IoError> {
    family::create_own_folders(path.parent().unwrap_or(path))?;
    let append = || {
        let mut file = family::open_to_append(path)?;
        match file.metadata()? {
            found if !found.is_file() => Err(not_a_file()),
            found if !may_write(found.len()) => Ok(None),
            _ => file.write_all(bytes).and_then(|()| file.stream_position()).map(Some),
        }
    };
    append().map_err(|error| IoError::io(&error, path))
}

pub fn remove(path: &Path) -> io::Result<()> {
    family::remove_file(path)?;
    family::sync_folder(path.parent().unwrap_or(path))
}
