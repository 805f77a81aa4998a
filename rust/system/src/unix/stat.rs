//! `stat` with 64-bit fields. On a 32-bit machine glibc's plain calls, which nix makes, fail for a large inode number.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;
use nix::{NixPath, libc};

#[cfg(target_env = "gnu")]
mod calls {
    pub use nix::libc::{fstat64 as fstat, fstatat64 as fstatat, stat64 as stat};
}
#[cfg(not(target_env = "gnu"))]
use nix::libc as calls;

pub type FileStat = calls::stat;

pub fn fstat(fd: impl AsFd) -> nix::Result<FileStat> {
    let mut found = MaybeUninit::uninit();
    // SAFETY: a call that succeeds has filled `found`.
    unsafe {
        Errno::result(calls::fstat(fd.as_fd().as_raw_fd(), found.as_mut_ptr())).map(|_| found.assume_init())
    }
}

/// It does not follow a symlink.
pub fn stat_at(folder: impl AsFd, name: &(impl NixPath + ?Sized)) -> nix::Result<FileStat> {
    let (folder, mut found) = (folder.as_fd().as_raw_fd(), MaybeUninit::uninit());
    // SAFETY: `name` ends in a NUL, and a call that succeeds has filled `found`.
    name.with_nix_path(|name| unsafe {
        Errno::result(calls::fstatat(folder, name.as_ptr(), found.as_mut_ptr(), libc::AT_SYMLINK_NOFOLLOW))
            .map(|_| found.assume_init())
    })?
}
