//! A named pipe in a ledger, by which one process wakes the keeper of another.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use nix::libc;
use nix::sys::stat::Mode;
use nix::unistd::{mkfifo, read, write};

use super::descriptor::Descriptor;
use super::stat::fstat;

/// Open for both reading and writing, so that it never reads as closed, and a write never raises SIGPIPE.
pub struct WakeFifo(Descriptor);

impl WakeFifo {
    /// By its path, since macOS had no `mkfifoat` before 13.
    pub fn make(path: &Path) {
        // Opening it says whether this has worked, or had no need to.
        let _ = mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR);
    }

    /// `None` for anything but a pipe.
    pub fn of(fd: OwnedFd) -> Option<Self> {
        let stat = fstat(&fd).ok().filter(|stat| stat.st_mode & libc::S_IFMT == libc::S_IFIFO)?;
        Some(Self(Descriptor::with_stat(&stat, fd)))
    }

    pub fn notify(&self) {
        // It fails only when the pipe is full, which will do.
        let _ = write(&self.0, &[1]);
    }

    /// False if the program has closed its descriptor.
    pub fn clear(&self) -> bool {
        self.is_intact() && read(&self.0, &mut [0; 1024]) != Ok(0)
    }

    pub fn is_intact(&self) -> bool {
        self.0.is_intact()
    }
}

impl AsFd for WakeFifo {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
