//! Where things are kept by default, and the small files that are kept outside a ledger.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::libc;
use nix::unistd::{User, geteuid};

use super::descriptor::Descriptor;
use crate::seam::Location;

pub type KeptFile = Descriptor<File>;

pub fn keep_file(file: File) -> io::Result<KeptFile> {
    Descriptor::new(file)
}

pub fn default_base() -> PathBuf {
    format!("/tmp/.spawngate-{}", geteuid()).into()
}

pub fn orca_location() -> Location {
    Location {
        base: format!("/tmp/.orca-daemon-{}", geteuid()).into(),
        chosen: false,
        folder: "terminals".into(),
    }
}

/// By the user database, since cron, sudo and services each have their own idea of `HOME`.
pub fn saved_root() -> Option<PathBuf> {
    let home = User::from_uid(geteuid()).ok()??.dir;
    home.is_absolute().then(|| home.join(".local/state/spawngate"))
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
