//! Where things are kept by default, and the small files that are kept outside a ledger.

use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc;
use nix::unistd::{AccessFlags, access};

use super::descriptor::Descriptor;
use super::user::{home, own_tmp_folder};
use crate::seam::Location;

pub type KeptFile = Descriptor<File>;

pub fn keep_file(file: File) -> io::Result<KeptFile> {
    Descriptor::new(file)
}

pub fn default_location(folder: &str) -> Location {
    let location = Location::new(own_tmp_folder(".spawngate-"), false, folder);
    #[cfg(target_os = "linux")]
    let location = super::isolation::with_mirror(location);
    location
}

pub fn orca_location() -> Location {
    Location::new(own_tmp_folder(".orca-daemon-"), false, "terminals")
}

/// A home that this process may not enter, as under systemd's `ProtectHome=`, is as good as none.
pub fn saved_root() -> Option<PathBuf> {
    let home = home().filter(|home| access(home, AccessFlags::X_OK) != Err(Errno::EACCES))?;
    Some(home.join(".local/state/spawngate"))
}

pub fn create_private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Does not wait for the writer of a FIFO.
pub fn open_to_read(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

pub fn open_to_append(path: &Path) -> io::Result<File> {
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY | libc::O_NOFOLLOW;
    let file = OpenOptions::new().append(true).create(true).mode(0o600).custom_flags(flags).open(path)?;
    // The umask may have taken some of the mode, and the next to come must be able to write too.
    file.set_permissions(Permissions::from_mode(0o600)).map(|()| file)
}
