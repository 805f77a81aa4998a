//! Removing and listing a ledger's files, and the errors that say nothing about a file.

use std::io::{self, ErrorKind};

use spawngate_protocol::Names;
use spawngate_system::{Directory, is_busy};

pub const MAX_NAMES: usize = 16_384;

/// The marker goes last: while it is there, whatever a crash leaves behind is found again.
pub fn remove_files(directory: &impl Directory, names: &Names) -> io::Result<()> {
    [&names.entry, &names.draft].into_iter().chain(&names.marker).try_for_each(|name| clear(directory, name))
}

/// Frees a name of whatever has it, unless that is a folder with something in it.
pub fn clear(directory: &impl Directory, name: &str) -> io::Result<()> {
    match directory.remove(name) {
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            directory.remove_folder(name).map_err(|_| error)
        }
        _ => Ok(()),
    }
}

/// Whether an error says nothing about the file itself, so that the same call may work in a moment.
pub fn may_pass<D: Directory>(error: &io::Error) -> bool {
    is_busy(error) || D::is_shortage(error.raw_os_error())
}

/// For the folders that hold no slots, so that an error only makes the listing short.
pub fn for_each_name(directory: &impl Directory, folder: &str, mut visit: impl FnMut(&[u8])) {
    let mut names = 0;
    let _ = directory.list_folder(folder, |name| {
        visit(name);
        names += 1;
        names < MAX_NAMES
    });
}
