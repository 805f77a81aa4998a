//! A named pipe in a ledger, by which one process wakes the keeper of another.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use nix::libc;
use nix::sys::stat::Mode;
use nix::unistd::{mkfifo, read, write};

use super::descriptor::Descriptor;
use super::stat::fstat;
use crate::seam::Notice;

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

    pub fn notify(&self, notice: Notice) {
        // It fails only when the pipe is full, which will do.
        let _ = write(&self.0, &[notice as u8]);
    }

    /// Gives `hear` each notice that was written. False if the program has closed its descriptor.
    pub fn clear(&self, mut hear: impl FnMut(Notice)) -> bool {
        let mut bytes = [0; 1024];
        let count = if self.is_intact() { read(&self.0, &mut bytes) } else { Ok(0) };
        for byte in &bytes[..count.unwrap_or(0)] {
            hear(if *byte == Notice::MovedUp as u8 { Notice::MovedUp } else { Notice::Urgent });
        }
        count != Ok(0)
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
