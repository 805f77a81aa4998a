//! Where things are kept by default, and the small files that are kept outside a ledger.

use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::libc;

use super::descriptor::Descriptor;
use super::user::{home, own_tmp_folder};
use crate::seam::Location;

pub type KeptFile = Descriptor<File>;

pub fn keep_file(file: File) -> io::Result<KeptFile> {
    Descriptor::new(file)
}

pub fn default_base() -> PathBuf {
    own_tmp_folder(".spawngate-")
}

pub fn orca_location() -> Location {
    Location { base: own_tmp_folder(".orca-daemon-"), chosen: false, folder: "terminals".into() }
}

pub fn saved_root() -> Option<PathBuf> {
    Some(home()?.join(".local/state/spawngate"))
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
