//! A descriptor that is kept between calls.
//!
//! A daemon may close every descriptor behind our back, and the kernel then gives our numbers to whatever is opened
//! next. So before each use we check that the number still means our file, and if not we neither use nor close it.

use std::io;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering};

use nix::libc::dev_t;

use super::stat::{FileStat, fstat};

/// How often we have kept each number. The file that took a number may be ours again, and look just like the first.
static TIMES_KEPT: [AtomicU32; 65_536] = [const { AtomicU32::new(0) }; _];

pub struct Descriptor<Fd: AsFd = OwnedFd> {
    fd: ManuallyDrop<Fd>,
    known_by: KnownBy,
    times_kept: Option<u32>,
}

#[derive(PartialEq)]
enum KnownBy {
    Inode(dev_t, u64),
    #[cfg(target_os = "linux")]
    Tag,
}

/// Linux gives every epoll, eventfd and inotify instance the same inode, and before 6.9 every pidfd too. But each
/// open file has a signal to send for `O_ASYNC`. We never turn that on, so an unusual choice of signal is a tag.
#[cfg(target_os = "linux")]
mod tag {
    pub const F_SETSIG: i32 = 10;
    pub const F_GETSIG: i32 = 11;
    pub const SIGNAL: i32 = 59;
}

impl<Fd: AsFd> Descriptor<Fd> {
    pub fn new(fd: Fd) -> io::Result<Self> {
        Ok(Self::with_stat(&fstat(&fd)?, fd))
    }

    pub fn with_stat(stat: &FileStat, fd: Fd) -> Self {
        Self::keep(fd, KnownBy::Inode(stat.st_dev, stat.st_ino))
    }

    /// For one that has no inode of its own.
    #[cfg(target_os = "linux")]
    pub fn anonymous(fd: Fd) -> Option<Self> {
        // SAFETY: this command takes no pointer.
        let tagged = unsafe { nix::libc::fcntl(fd.as_fd().as_raw_fd(), tag::F_SETSIG, tag::SIGNAL) };
        (tagged == 0).then(|| Self::keep(fd, KnownBy::Tag))
    }

    fn keep(fd: Fd, known_by: KnownBy) -> Self {
        let times_kept = counter(&fd).map(|times| times.fetch_add(1, Ordering::Relaxed).wrapping_add(1));
        Self { fd: ManuallyDrop::new(fd), known_by, times_kept }
    }

    pub fn is(&self, stat: &FileStat) -> bool {
        self.known_by == KnownBy::Inode(stat.st_dev, stat.st_ino)
    }

    pub fn is_intact(&self) -> bool {
        self.times_kept == counter(self).map(|times| times.load(Ordering::Relaxed))
            && match self.known_by {
                KnownBy::Inode(..) => fstat(self).is_ok_and(|stat| self.is(&stat)),
                #[cfg(target_os = "linux")]
                // SAFETY: this command takes no pointer.
                KnownBy::Tag => unsafe {
                    nix::libc::fcntl(self.as_fd().as_raw_fd(), tag::F_GETSIG) == tag::SIGNAL
                },
            }
    }

    pub fn into_intact(self) -> Option<Fd> {
        let mut this = ManuallyDrop::new(self);
        // SAFETY: `this` is never dropped or used again.
        this.is_intact().then(|| unsafe { ManuallyDrop::take(&mut this.fd) })
    }
}

fn counter(fd: &impl AsFd) -> Option<&'static AtomicU32> {
    TIMES_KEPT.get(fd.as_fd().as_raw_fd() as usize)
}

impl<Fd: AsFd> Deref for Descriptor<Fd> {
    type Target = Fd;

    fn deref(&self) -> &Fd {
        &self.fd
    }
}

impl<Fd: AsFd> AsFd for Descriptor<Fd> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl<Fd: AsFd> Drop for Descriptor<Fd> {
    fn drop(&mut self) {
        if self.is_intact() {
            // SAFETY: this is the field's last use.
            unsafe { ManuallyDrop::drop(&mut self.fd) }
        }
    }
}
