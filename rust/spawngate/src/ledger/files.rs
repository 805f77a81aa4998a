//! Removing and listing a ledger's files, and the errors that say nothing about a file.

use std::io::{self, ErrorKind};

use spawngate_protocol::Names;
use spawngate_system::{Directory, is_busy};

pub const MAX_NAMES: usize = 16_384;

/// The marker goes last: while it is there, whatever a crash leaves behind is found again.
pub fn remove_files(directory: &impl Directory, names: &Names) -> io::Result<()> {
    let drafts = [&names.draft, &names.draft_beside_entry()];
    let drafts = drafts.into_iter().take(if names.id.is_plain() { 1 } else { 2 });
    [&names.entry].into_iter().chain(drafts).chain(&names.marker).try_for_each(|name| clear(directory, name))
}

/// Copies the last entry of an owner that is gone, unless `to` has one. Of readers that race, one creates the draft.
pub fn copy_entry<D: Directory>(from: &D, to: &D, names: &Names) -> io::Result<()> {
    let (draft, mut bytes) = (names.draft_beside_entry(), Vec::new());
    if to.read(&names.entry, 1, &mut bytes).is_ok() {
        return Ok(());
    }
    from.read(&names.entry, names.id.max_entry_size(), &mut bytes)?;
    let published = to.publish(to.create(&draft, true)?, &bytes, &draft, &names.entry);
    published.and(clear(to, &draft))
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
