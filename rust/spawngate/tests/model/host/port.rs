use std::io::{self, ErrorKind};
use std::sync::Arc;

use spawngate_system::Notice;

use crate::machine::{Op, Reply};

/// What the simulated machine says when it is out of descriptors.
pub const SHORTAGE: i32 = 1024;

/// Takes from the protocol one thing that it relies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// The listing that follows a write is made before it.
    ReadBeforeWrite,
    /// Listings show no marker but the reader's own.
    NoMarker,
    /// A pin does not keep an inode's number from being reused.
    NoPin,
    /// Readers do not see this field of an entry.
    Unseen(&'static str),
    /// Every process but the one that asks seems to have ended.
    FalseDeaths,
    /// A zombie seems to run.
    NoDeaths,
    /// The available memory is read before the uses, and not again after them.
    AvailableFirst,
    /// It is read only after them.
    AvailableLast,
    /// No file is kept from the cleaner.
    NoKeeping,
    /// Only isolated gates see their flag.
    NoFlag,
    /// Markers are never removed.
    NoRemoval,
    /// No search finds a dead owner's child. The protocol must not need one once the child is tied, unless ties go unseen too.
    NoOrphans { sees_ties: bool },
    /// A process that has detached itself still seems to have its parent.
    NoDetaching,
}

/// A use of the seam that no other process can notice, so that the machine does not record it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    OpenLedger,
    StartThread,
    Storage,
    Sensor,
    SearchGroup,
    Sleep,
}

/// How a process's steps reach the machine: at once, from a recording, or when a scheduler allows.
pub trait Port: Send + Sync {
    fn call(&self, op: Op) -> Reply;

    fn allow(&self, _: Call) -> io::Result<()> {
        Ok(())
    }

    /// Of a pid, or else of the directory.
    fn watch(&self, _pid: Option<u32>) -> Option<Arc<()>> {
        None
    }

    /// FIFOs are no files here, since they hold nothing.
    fn listen(&self, _fifo: &str) -> Option<Arc<()>> {
        None
    }

    fn has_listeners(&self) -> bool {
        false
    }

    fn has_listener(&self, _fifo: &str) -> bool {
        false
    }

    fn notify(&self, _fifo: &str, _: Notice) {}

    fn wake_keeper(&self) {}
}

pub fn error_of(kind: ErrorKind) -> io::Error {
    if kind == ErrorKind::OutOfMemory { io::Error::from_raw_os_error(SHORTAGE) } else { kind.into() }
}
