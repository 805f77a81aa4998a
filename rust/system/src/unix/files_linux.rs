//! The file operations that differ from those of macOS.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl, renameat};
use nix::sys::stat::Mode;
use nix::sys::statfs::{self, FsType, fstatfs};
use nix::unistd::{Whence, lseek};
use nix::{NixPath, libc};

use super::pin::Pinning;

/// On a 32-bit machine a file of 2 GiB would not open without it.
pub const ANY_SIZE: OFlag = OFlag::O_LARGEFILE;
/// systemd-tmpfiles leaves a file with the sticky bit alone, however old it is. The entry of an orphan needs that, since
/// no process may be left to lock its directory.
pub const KEPT_BY_CLEANER: Mode = Mode::S_ISVTX;
/// Where a `linux_dirent64` keeps its length and its name; its inode number comes first.
const LENGTH_AT: usize = 16;
const NAME_AT: usize = 19;

/// A mapping outlives its descriptor and a file its name (mmap(2), unlink(2)). That the file's number is then not reused
/// is not documented, so it is relied on only for file systems that the tests run on.
pub fn pinning(directory: BorrowedFd<'_>) -> Pinning {
    /// nix names it for glibc only.
    const XFS: FsType = FsType(0x5846_5342);
    match fstatfs(directory).map(|found| found.filesystem_type()) {
        // It counts its files, so a number comes again only after 2^32 more.
        Ok(statfs::TMPFS_MAGIC) => Pinning::Needless,
        Ok(statfs::EXT4_SUPER_MAGIC | statfs::BTRFS_SUPER_MAGIC | statfs::OVERLAYFS_SUPER_MAGIC | XFS) => {
            Pinning::ByMapping
        }
        _ => Pinning::Unknown,
    }
}

/// POSIX leaves it open whether a name that is added or removed meanwhile is listed, and implies that all others are.
pub fn list(directory: BorrowedFd<'_>, mut visit: impl FnMut(&[u8], u64) -> bool) -> io::Result<()> {
    // On the heap, since the caller's stack may be small: a command has that of its program's `ulimit -s`.
    let mut buffer = Box::<[u64; 2048]>::new_uninit();
    lseek(directory, 0, Whence::SeekSet)?;
    loop {
        let (start, size) = (buffer.as_mut_ptr().cast::<u8>(), size_of_val(&*buffer));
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

/// Both kinds of rename are atomic (rename(2)). An exchange where there is one: ext4 flushes a file that is renamed
/// over another, at fifty times the cost.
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

pub fn lock_open_file(file: BorrowedFd<'_>, lock: &libc::flock) {
    let _ = fcntl(file, FcntlArg::F_OFD_SETLK(lock));
}
