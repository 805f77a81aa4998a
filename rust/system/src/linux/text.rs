//! Reading the files of /proc and /sys.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use procfs_core::FromRead;

/// The whole file. These files state no size, so room is made first: most then take a single read.
pub fn text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(4096);
    // Through `take`, since a `File` would first spend two system calls on asking for its size.
    File::open(path)?.take(u64::MAX).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// By way of `text`, since names of processes and files may hold bytes that procfs-core rejects as not UTF-8.
pub fn parsed<T: FromRead>(path: impl AsRef<Path>) -> io::Result<T> {
    T::from_read(text(path.as_ref())?.as_bytes()).map_err(io::Error::other)
}

/// As against a failure that may pass, such as having no descriptor left.
pub fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
}
