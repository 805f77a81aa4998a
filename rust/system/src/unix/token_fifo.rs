//! A named pipe whose bytes are the tokens of a jobserver.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

/// Shell scripts use the numbers below this for their own files.
const FIRST_INHERITED: RawFd = 10;

/// Every descriptor of it is open for both reading and writing, so it never reads as closed or raises SIGPIPE.
pub struct TokenFifo(File);

impl TokenFifo {
    pub fn create(path: &Path) -> io::Result<Self> {
        mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR)?;
        Self::open(path)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        open_fifo(path, libc::O_NONBLOCK).map(Self)
    }

    /// A descriptor that stays open through `exec`. It is opened anew, since old makes need reads that block.
    pub fn open_for_program(path: &Path) -> io::Result<RawFd> {
        Ok(fcntl(open_fifo(path, 0)?, FcntlArg::F_DUPFD(FIRST_INHERITED))?)
    }

    /// Returns how many it got. It does not wait.
    pub fn take(&self, most: u32) -> u32 {
        (&self.0).read(&mut vec![0; most as usize]).map_or(0, |count| count as u32)
    }

    pub fn put(&self, count: u32) {
        // A pipe has room for more tokens than any share.
        let _ = (&self.0).write_all(&vec![b'+'; count as usize]);
    }

    pub fn count(&self) -> u32 {
        let mut count: libc::c_int = 0;
        // SAFETY: this request writes one int.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::FIONREAD, &mut count) };
        count.try_into().unwrap_or(0)
    }

    pub fn wait_for_one(&self) -> io::Result<()> {
        Ok(poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE).map(drop)?)
    }
}

fn open_fifo(path: &Path, flags: libc::c_int) -> io::Result<File> {
    let file = OpenOptions::new().read(true).write(true).custom_flags(flags).open(path)?;
    if file.metadata()?.file_type().is_fifo() { Ok(file) } else { Err(io::Error::other("not a FIFO")) }
}
