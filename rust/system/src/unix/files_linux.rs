//! The two file operations of the hot path.

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::fcntl::renameat;
use nix::sys::statfs::{self, FsType, fstatfs};
use nix::unistd::{Whence, lseek};
use nix::{NixPath, libc};

/// Where a `linux_dirent64` keeps its length and its name; its inode number comes first.
const LENGTH_AT: usize = 16;
const NAME_AT: usize = 19;

/// Where a mapping is known to keep an inode's number from being reused.
pub fn trusts_inodes(directory: BorrowedFd<'_>) -> bool {
    let trusted = [
        statfs::EXT4_SUPER_MAGIC,
        statfs::TMPFS_MAGIC,
        statfs::BTRFS_SUPER_MAGIC,
        statfs::OVERLAYFS_SUPER_MAGIC,
        FsType(0x5846_5342), // xfs, which nix names for glibc only
    ];
    fstatfs(directory).is_ok_and(|found| trusted.contains(&found.filesystem_type()))
}

pub fn list(directory: BorrowedFd<'_>, mut visit: impl FnMut(&[u8], u64) -> bool) -> io::Result<()> {
    let mut buffer = MaybeUninit::<[u64; 2048]>::uninit();
    lseek(directory, 0, Whence::SeekSet)?;
    loop {
        let (start, size) = (buffer.as_mut_ptr().cast::<u8>(), size_of_val(&buffer));
        // SAFETY: the kernel writes at most `size` bytes at `start`.
        let filled = Errno::result(unsafe {
            libc::syscall(libc::SYS_getdents64, directory.as_raw_fd(), start, size)
        })?;
        if filled == 0 {
            return Ok(());
        }
        let mut offset = 0;
        while offset < filled as usize {
            // SAFETY: the kernel wrote a whole, aligned record here, whose name ends in a NUL.
            let (inode, length, name) = unsafe {
                let record = start.add(offset);
                let name = CStr::from_ptr(record.add(NAME_AT).cast());
                (record.cast::<u64>().read(), record.add(LENGTH_AT).cast::<u16>().read(), name)
            };
            if !visit(name.to_bytes(), inode) {
                return Ok(());
            }
            offset += usize::from(length);
        }
    }
}

/// An exchange where there is one: ext4 flushes a file that is renamed over another, at fifty times the cost.
pub fn replace(directory: BorrowedFd<'_>, from: &str, to: &str) -> io::Result<()> {
    let fd = directory.as_raw_fd();
    let exchange = |from: &CStr, to: &CStr| {
        // SAFETY: both names end in a NUL and outlive the call.
        unsafe {
            libc::syscall(libc::SYS_renameat2, fd, from.as_ptr(), fd, to.as_ptr(), libc::RENAME_EXCHANGE)
        }
    };
    if from.with_nix_path(|from| to.with_nix_path(|to| exchange(from, to)))?? == 0 {
        return Ok(());
    }
    Ok(renameat(directory, from, directory, to)?)
}
