//! One stored file, which is replaced in one step.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use spawngate_protocol::{FormatError, MAX_STORED, OwnerId, decode_stored, encode_stored, new_stem, scope};
use spawngate_system::{FileKind, Host, IoError};

/// The ending of a file that is still being written. The rest of its name is its writer's.
const DRAFT: &str = ".spawngate.tmp";
/// The writer of a draft this old is gone, even if its pid means nothing here.
const DRAFTED_WITHIN: Duration = Duration::from_secs(60);
const ABANDONED_AFTER: Duration = Duration::from_secs(90 * 24 * 3600);
const DIRECTORIES_EXAMINED: usize = 16;

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(host: &impl Host, path: &Path) -> Result<Option<T>, IoError> {
    read_with(host, path, decode_stored)
}

pub fn read_with<T>(
    host: &impl Host,
    path: &Path,
    decode: fn(&[u8]) -> Result<T, FormatError>,
) -> Result<Option<T>, IoError> {
    match host.read_file(path, MAX_STORED) {
        Ok(bytes) => decode(&bytes).map(Some).map_err(|error| IoError::invalid(error, path)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(IoError::io(&error, path)),
    }
}

pub fn write(host: &impl Host, path: &Path, content: &impl Serialize) -> Result<(), IoError> {
    write_bytes(host, path, &encode(path, content)?)
}

pub fn write_bytes(host: &impl Host, path: &Path, bytes: &[u8]) -> Result<(), IoError> {
    host.write_file(path, &new_draft(host, path), bytes)
}

pub fn write_locked<H: Host>(host: &H, path: &Path, content: &impl Serialize) -> Result<H::Locked, IoError> {
    host.write_locked_file(path, &new_draft(host, path), &encode(path, content)?)
}

pub fn remove(host: &impl Host, path: &Path) -> Result<(), IoError> {
    match host.remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(IoError::io(&error, path)),
        _ => Ok(()),
    }
}

/// The regular files in `folder` whose names `parse` accepts. A folder that is missing has none.
pub fn list<T>(
    host: &impl Host,
    folder: &Path,
    parse: impl Fn(&OsStr) -> Option<T>,
) -> Result<Vec<(PathBuf, T)>, IoError> {
    let listing = match host.list_folder(folder) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(IoError::io(&error, folder)),
        listing => listing.unwrap_or_default(),
    };
    let files = listing.into_iter().filter(|(_, kind)| *kind == FileKind::Regular);
    Ok(files.filter_map(|(name, _)| parse(&name).map(|parsed| (folder.join(name), parsed))).collect())
}

/// Removes what writers that were killed have left. A draft that stays is harmless, so this cannot fail.
pub fn sweep_drafts(host: &impl Host, folder: &Path) {
    let writer = |name: &OsStr| OwnerId::of_gate(name.to_str()?.strip_suffix(DRAFT)?);
    for (path, id) in list(host, folder, writer).unwrap_or_default() {
        let is_left = match id {
            OwnerId::Gate { process, .. } if id.is_in(scope(host.identity())) => host.find(process).is_none(),
            _ => host.file_age(&path).is_some_and(|age| age > DRAFTED_WITHIN),
        };
        if is_left {
            let _ = host.remove_file(&path);
        }
    }
}

/// The folder under `name` for all pools of a directory. It is not among the saved settings, whose folders say that
/// something was saved.
pub fn beside(saved_folder: &Path, name: &str) -> Option<PathBuf> {
    let of_directory = saved_folder.parent()?;
    Some(of_directory.with_file_name(name).join(of_directory.file_name()?))
}

/// The pool's own folder in that. A user who has no home has none.
pub fn of_pool(saved_folder: Option<&Path>, name: &str) -> Result<PathBuf, IoError> {
    saved_folder.and_then(|it| Some(beside(it, name)?.join(it.file_name()?))).ok_or_else(|| homeless(name))
}

/// Empty if it cannot be listed.
pub fn inside(host: &impl Host, folder: &Path) -> Vec<PathBuf> {
    host.list_folder(folder).unwrap_or_default().into_iter().map(|(name, _)| folder.join(name)).collect()
}

pub fn is_abandoned(host: &impl Host, path: &Path) -> bool {
    host.file_age(path).is_some_and(|age| age > ABANDONED_AFTER)
}

/// Each temporary ledger leaves behind a folder like `own`. This looks at a few, has `clear` empty those that are
/// abandoned, and removes them. What it fails to remove harms nothing.
pub fn remove_abandoned(host: &impl Host, own: &Path, clear: impl Fn(&Path)) {
    let mut directories = own.ancestors().nth(2).map(|root| inside(host, root)).unwrap_or_default();
    let first = host.nonce() as usize % directories.len().max(1);
    directories.rotate_left(first);
    for directory in directories.iter().take(DIRECTORIES_EXAMINED) {
        for pool in inside(host, directory).iter().filter(|pool| is_abandoned(host, pool)) {
            clear(pool);
            let _ = host.remove_folder(pool).and_then(|()| host.remove_folder(directory));
        }
    }
}

/// Of a file's name: only as it is written here, and small enough to count on from.
pub fn number_in(digits: &str) -> Option<u64> {
    digits.parse().ok().filter(|number: &u64| *number < 1 << 60 && number.to_string() == digits)
}

pub fn homeless(name: &str) -> IoError {
    IoError::invalid("this process can reach no home folder to save it in; set SPAWNGATE_SAVED_DIR", name)
}

fn new_draft(host: &impl Host, path: &Path) -> PathBuf {
    let folder = path.parent().unwrap_or(path);
    sweep_drafts(host, folder);
    folder.join(new_stem(host.identity(), host.nonce()) + DRAFT)
}

fn encode(path: &Path, content: &impl Serialize) -> Result<Vec<u8>, IoError> {
    encode_stored(content).map_err(|error| IoError::invalid(error, path))
}
