//! A pool's directory.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use spawngate_protocol::Lock;

use super::io_error::IoError;

pub const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

/// Where a pool's ledger is: `<base>/<folder>/`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub base: PathBuf,
    /// A base that the user chose may be a symlink, or readable by others.
    pub chosen: bool,
    pub folder: String,
    /// A second base, which the same user's isolated services can reach. The runtime's `ledger/mirror.rs` says when it is used.
    pub mirror: Option<PathBuf>,
    /// This process cannot write in the machine's `/tmp`, so for it the two bases have changed places.
    pub is_isolated: bool,
}

impl Location {
    pub fn new(base: PathBuf, chosen: bool, folder: &str) -> Self {
        Self { base, chosen, folder: folder.into(), mirror: None, is_isolated: false }
    }

    pub fn path(&self) -> PathBuf {
        self.base.join(&self.folder)
    }

    /// Another ledger in the same directory.
    pub fn beside(&self, folder: &str) -> Self {
        Self { folder: folder.into(), ..self.clone() }
    }

    /// The same ledger under the second base.
    pub fn in_mirror(&self) -> Option<Self> {
        Some(Self::new(self.mirror.clone()?, false, &self.folder))
    }

    /// The base that a process which is not isolated has.
    pub fn usual_base(&self) -> &Path {
        self.mirror.as_deref().filter(|_| self.is_isolated).unwrap_or(&self.base)
    }
}

pub trait Ledgers {
    type Directory: Directory;

    /// For the user that this process is now.
    fn default_location(&self, folder: &str) -> Location;
    fn orca_location(&self) -> Location;
    /// Cheaper than a failed `open`.
    fn exists(&self, location: &Location) -> bool;
    /// Opens the ledger, and refuses one that is not private. Only `create` makes missing directories.
    fn open(&self, location: &Location, create: bool) -> Result<Self::Directory, IoError>;
}

/// What was learnt of a file by reading it.
pub struct Version<Pin> {
    pub size: u64,
    /// The file's inode number, and what keeps that number from being reused. `None` where numbers cannot be
    /// trusted, so that the file is read at every scan.
    pub pinned: Option<(u64, Pin)>,
}

/// What one gate writes to the FIFO of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// It has something to do now, such as taking its turn.
    Urgent = 1,
    /// A gate just before it has left the queue.
    MovedUp = 2,
}

/// An open ledger. Names are relative to it. No call follows a symlink or waits on what it finds.
///
/// Any call may fail with a bare [`io::ErrorKind::WouldBlock`] while another program has the file open. A file is that busy
/// for under a second: then the call succeeds, or gives the real error.
pub trait Directory: Send {
    type Spare: Send;
    type Pin: Send;
    type Marker: Send;

    /// Whether the ledger's path still leads to this directory, and it is still private.
    fn is_current(&self) -> bool;
    /// Gives `visit` each name and inode number until it returns false. A name that is renamed meanwhile may be
    /// missed or given twice.
    fn list(&mut self, visit: impl FnMut(&[u8], u64) -> bool) -> io::Result<()>;
    /// The same for a folder in the ledger.
    fn list_folder(&self, name: &str, visit: impl FnMut(&[u8]) -> bool) -> io::Result<()>;
    /// Replaces `into` with at most `most` bytes from the start of a regular file.
    fn read(&self, name: &str, most: usize, into: &mut Vec<u8>) -> io::Result<Version<Self::Pin>>;
    /// For a reader that scans only once, and so has no use for pins.
    fn stop_pinning(&mut self) {}
    /// Whether an error says that this process is out of descriptors or memory, and nothing about the file.
    fn is_shortage(os_error: Option<i32>) -> bool;

    /// Makes an empty file that must not exist yet. One that `may_outlive` its writer is marked for cleaners to leave alone,
    /// where they have such a mark.
    fn create(&self, name: &str, may_outlive: bool) -> io::Result<Self::Spare>;
    /// Fills `spare`, which is called `from`, and makes it `to` in one step. The old `to` may become `from`.
    fn publish(&self, spare: Self::Spare, bytes: &[u8], from: &str, to: &str) -> io::Result<()>;
    /// Adds to the end of a file that exists. A reader may meet any beginning of `bytes`.
    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn create_folder(&self, name: &str) -> io::Result<()>;
    fn remove_folder(&self, name: &str) -> io::Result<()>;

    /// Dates a file's last use [`KEPT_FOR`] ahead, if it can. macOS deletes what has been idle in /tmp for three days,
    /// locked or not, and a laptop can sleep for longer than that.
    fn keep_from_cleaners(&self, name: &str);

    fn has_fifos(&self) -> bool;
    /// Wakes whoever listens to a FIFO, if anyone does.
    fn notify(&self, name: &str, notice: Notice);
    /// True only on proof that nobody listens to it.
    fn has_no_listener(&self, name: &str) -> bool;

    /// Leaves in `held` a marker that is locked for as long as it is kept and this process lives, but not by a
    /// forked child. One that is still in place is kept, since replacing it would let go of its lock.
    fn hold_marker(&self, name: &str, held: &mut Option<Self::Marker>) -> io::Result<()>;
    /// Makes a marker's lock last through an `exec`, for as long as a child that is forked after this keeps it.
    fn share_marker(&self, marker: &Self::Marker);
    /// Neither of these is ever called for a marker of this process.
    fn marker_lock(&self, name: &str) -> Lock;
    /// The pid that the holder of its lock has in this namespace, if it has one.
    fn marker_holder(&self, name: &str) -> Option<u32>;
}
