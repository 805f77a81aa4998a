//! This process's pid, and descriptors for those of others.

use std::num::NonZeroUsize;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};

use nix::libc;
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous, munmap};

/// In a page that the kernel zeroes in a child, however it was forked.
static REMEMBERED: AtomicPtr<AtomicU32> = AtomicPtr::new(ptr::null_mut());

/// Without a system call, since every call into a gate asks for it to notice a fork.
pub fn own_pid() -> u32 {
    // SAFETY: a page that was stored is never unmapped, and all zeroes are a valid `AtomicU32`.
    let Some(remembered) = (unsafe { REMEMBERED.load(Ordering::Acquire).as_ref() }) else {
        return std::process::id();
    };
    if remembered.load(Ordering::Relaxed) == 0 {
        remembered.store(std::process::id(), Ordering::Relaxed);
    }
    remembered.load(Ordering::Relaxed)
}

/// Where this fails, `own_pid` asks the kernel each time.
pub fn remember_pid() {
    static TRIED: AtomicBool = AtomicBool::new(false);
    if TRIED.load(Ordering::Relaxed) || TRIED.swap(true, Ordering::Relaxed) {
        return;
    }
    let (length, access) = (NonZeroUsize::MIN, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE);
    // SAFETY: the kernel chooses the address, and nothing else knows of the page until it is stored.
    unsafe {
        let Ok(page) = mmap_anonymous(None, length, access, MapFlags::MAP_PRIVATE) else { return };
        match madvise(page, length.get(), MmapAdvise::MADV_WIPEONFORK) {
            Ok(()) => REMEMBERED.store(page.as_ptr().cast(), Ordering::Release),
            Err(_) => _ = munmap(page, length.get()),
        }
    }
}

pub fn open_pidfd(pid: u32) -> Option<OwnedFd> {
    // SAFETY: `pidfd_open` takes no pointers.
    let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) };
    // SAFETY: a descriptor that was just opened has no other owner.
    (fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}
