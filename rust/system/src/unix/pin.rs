//! Keeps a file's inode number from being reused, with a mapping that costs no descriptor and is never touched.

use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

/// A quarter of the mappings that Linux allows a process by default.
const MOST: usize = 16_384;
static PINS: AtomicUsize = AtomicUsize::new(0);

/// What that takes on a file system.
#[derive(Clone, Copy)]
#[cfg_attr(target_os = "macos", expect(dead_code))]
pub enum Pinning {
    Needless,
    ByMapping,
    Unknown,
}

pub struct Pin {
    _mapping: Option<Mapping>,
}

struct Mapping(NonNull<c_void>);

// SAFETY: the address is only ever unmapped, which any thread may do.
unsafe impl Send for Mapping {}

impl Pinning {
    pub fn pin(self, file: impl AsFd) -> Option<Pin> {
        match self {
            Self::Needless => Some(Pin { _mapping: None }),
            Self::ByMapping => Some(Pin { _mapping: Some(Mapping::of(file)?) }),
            Self::Unknown => None,
        }
    }
}

impl Mapping {
    fn of(file: impl AsFd) -> Option<Self> {
        if PINS.load(Ordering::Relaxed) >= MOST {
            return None;
        }
        // SAFETY: the kernel chooses the address, and the mapping can be neither read nor written.
        let address =
            unsafe { mmap(None, NonZeroUsize::MIN, ProtFlags::PROT_NONE, MapFlags::MAP_PRIVATE, file, 0) };
        address.ok().map(Self).inspect(|_| _ = PINS.fetch_add(1, Ordering::Relaxed))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        PINS.fetch_sub(1, Ordering::Relaxed);
        // SAFETY: this is the mapping that `of` made, and nothing refers to it.
        let _ = unsafe { munmap(self.0, 1) };
    }
}
