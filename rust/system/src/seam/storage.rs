//! Small files outside a ledger, which outlast a reboot.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use spawngate_protocol::Lock;

use super::io_error::IoError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Regular,
    Other,
}

/// All of these are slow: they flush to a disk, or touch a home folder that may be on a network.
pub trait Storage {
    /// Keeps a file's lock until it is dropped, or until this process and those that it forked have ended.
    type Locked: Send;

    /// Where this user's saved caps and pauses are, if the user has a home.
    fn saved_root(&self) -> Option<PathBuf>;
    /// The same after a reboot, and different on each machine that shares a home folder.
    fn machine_id(&self) -> String;
    /// The text by whose hash Orca keeps this machine's settings apart.
    fn orca_machine_id(&self) -> Option<String>;
    /// Without symlinks, and the same before and after the path has been made.
    fn resolve(&self, path: &Path) -> PathBuf;

    /// At most `most` bytes from the start of a regular file.
    fn read_file(&self, path: &Path, most: usize) -> io::Result<Vec<u8>>;
    fn list_folder(&self, path: &Path) -> io::Result<Vec<(OsString, FileKind)>>;
    /// Since it was last written; `None` if no such file or folder can be seen.
    fn file_age(&self, path: &Path) -> Option<Duration>;
    fn file_lock(&self, path: &Path) -> Lock;

    /// Writes `draft` and renames it, making any missing folder. A kill or a power cut at any instant leaves the old
    /// content or the new.
    fn write_file(&self, path: &Path, draft: &Path, bytes: &[u8]) -> Result<(), IoError>;
    /// The same, and the file is locked from before it has its name.
    fn write_locked_file(&self, path: &Path, draft: &Path, bytes: &[u8]) -> Result<Self::Locked, IoError>;
    /// Adds to the end of a file in one write, making the file and its folder if need be, and flushes nothing. Once it
    /// is open, `may_write` is given its size. Returns where the bytes end, if they were written.
    fn append_file(
        &self,
        path: &Path,
        bytes: &[u8],
        may_write: &dyn Fn(u64) -> bool,
    ) -> Result<Option<u64>, IoError>;
    /// Only an empty one.
    fn remove_folder(&self, path: &Path) -> io::Result<()>;
    /// It stays removed through a power cut.
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// The same, but it flushes nothing, so the file may come back.
    fn discard_file(&self, path: &Path) -> io::Result<()>;
}
