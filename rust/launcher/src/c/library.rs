//! The calls that the launcher makes, from the C library.

use std::ffi::c_int;
use std::os::unix::ffi::OsStrExt;
use std::{fs, io};

pub use libc::{execve, fcntl, fstat, ioctl, recvmsg, signal, write};

pub fn errno() -> c_int {
    io::Error::last_os_error().raw_os_error().unwrap_or_default()
}

pub fn for_each_open_descriptor(visit: impl FnMut(c_int)) {
    let listing = fs::read_dir("/dev/fd").or_else(|_| fs::read_dir("/proc/self/fd")).into_iter().flatten();
    listing.flatten().filter_map(|found| crate::number(found.file_name().as_bytes())).for_each(visit);
}
