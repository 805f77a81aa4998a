//! The file operations that differ from those of Linux.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::dir::Dir;
use nix::fcntl::{OFlag, renameat};
use nix::sys::stat::Mode;
use nix::{NixPath, libc};

use super::pin::Pinning;

pub const ANY_SIZE: OFlag = OFlag::empty();
/// The cleaner here goes by a file's times alone.
pub const KEPT_BY_CLEANER: Mode = Mode::empty();

/// Nothing says that a mapping keeps an inode's number from being reused here.
pub fn pinning(_directory: BorrowedFd<'_>) -> Pinning {
    Pinning::Unknown
}

pub fn list(directory: BorrowedFd<'_>, mut visit: impl FnMut(&[u8], u64) -> bool) -> io::Result<()> {
    let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    for found in Dir::openat(directory, ".", flags, Mode::empty())? {
        let found = found?;
        if !visit(found.file_name().to_bytes(), found.ino()) {
            break;
        }
    }
    Ok(())
}

/// A swap where there is one: it is the only rename that the manual calls atomic.
pub fn replace(directory: BorrowedFd<'_>, from: &str, to: &str) -> io::Result<()> {
    let fd = directory.as_raw_fd();
    let swap = |from: &CStr, to: &CStr| {
        // SAFETY: both names end in a NUL and outlive the call.
        unsafe { libc::renameatx_np(fd, from.as_ptr(), fd, to.as_ptr(), libc::RENAME_SWAP) }
    };
    if from.with_nix_path(|from| to.with_nix_path(|to| swap(from, to)))?? != 0 {
        renameat(directory, from, directory, to)?;
    }
    Ok(())
}

/// xnu has had such locks since OS X 10.11, though nix does not offer them here.
pub fn lock_open_file(file: BorrowedFd<'_>, lock: &libc::flock) {
    // SAFETY: the kernel reads one `flock`, which outlives the call.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, std::ptr::from_ref(lock)) };
}
