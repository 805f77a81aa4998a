//! What is known to differ from Linux on macOS and Windows. Where it is in doubt, the worse is taken.

use std::io::ErrorKind;
use std::time::Duration;

/// What the cleaner of /tmp leaves alone.
pub const THREE_DAYS: Duration = Duration::from_secs(3 * 86_400);

/// Off Linux, besides what the methods say:
///
/// - No inode number can be trusted, so every entry is read at every scan.
/// - There is no pidfd, and no `waitid` that proves a child to run. The watch that takes a pidfd's place is refused for
///   a process that has ended, and may run out.
/// - There are no pid namespaces.
/// - The lock on a marker may end at an `exec`.
/// - A cleaner removes idle files, whether or not they are locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Platform {
    /// An owner that is confined is an isolated service, which has only the second base.
    Linux,
    /// An owner that is confined is in a coding agent's sandbox. It cannot read the boot's id, the available memory, the
    /// process table or the home folder.
    MacOs,
    /// Also: it has no FIFOs and no exchange of two names, and shows no process as stopped or as a zombie.
    Windows,
}

impl Platform {
    /// What opening an entry may give while it is being renamed over: an error, or else an empty file.
    pub fn flickers(self) -> &'static [Option<ErrorKind>] {
        match self {
            Self::Linux => &[],
            Self::MacOs => &[Some(ErrorKind::NotFound), None],
            Self::Windows => &[Some(ErrorKind::NotFound), None, Some(ErrorKind::WouldBlock)],
        }
    }
}
