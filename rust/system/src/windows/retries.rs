//! A virus scanner, an indexer or a gate that reads may have one of our files open. Windows then refuses to replace
//! or delete it, and sometimes to open it. That mostly passes in microseconds, and we give it 750 ms.
//!
//! A ledger is used under its gate's lock, so nothing sleeps here. A file that is still in use after a few quick
//! tries is reported as busy, and the gate comes back for it once it has let go of the lock.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::os::windows::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_DELETE_PENDING, ERROR_DIRECTORY_NOT_SUPPORTED, ERROR_LOCK_VIOLATION,
    ERROR_SHARING_VIOLATION,
};
use windows_sys::Win32::Storage::FileSystem::FILE_ATTRIBUTE_DIRECTORY;

use super::calls::is_among;

const MAY_PASS: [u32; 4] =
    [ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, ERROR_LOCK_VIOLATION, ERROR_DELETE_PENDING];
const LONGEST: Duration = Duration::from_millis(750);
/// The shortest sleep may take 16 ms, so it is worth yielding a few times first.
const QUICK_TRIES: u32 = 4;
const FORGET_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Act {
    Read,
    Write,
    Remove,
    CreateFolder,
}

/// A run of failures of one act on one file.
struct Failing {
    since: Instant,
    last: Instant,
    is_given_up: bool,
}

/// Remembers what has failed, so that a file that stays out of reach is waited for only once.
#[derive(Default)]
pub struct Retries(RefCell<FxHashMap<(Act, PathBuf), Failing>>);

impl Retries {
    /// The error is [`ErrorKind::WouldBlock`] for as long as it is worth coming back.
    pub fn with<T>(
        &self,
        act: Act,
        path: &Path,
        mut attempt: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut tries = 0;
        loop {
            tries += 1;
            match attempt(path) {
                Err(error) if is_among(&error, &MAY_PASS) => {
                    // Treating a folder as a file is denied too, and that does not pass.
                    if tries == 1 && act != Act::CreateFolder && is_folder(path) {
                        return Err(io::Error::from_raw_os_error(ERROR_DIRECTORY_NOT_SUPPORTED as i32));
                    } else if tries < QUICK_TRIES {
                        thread::yield_now();
                    } else {
                        return Err(if self.gives_up(act, path) {
                            error
                        } else {
                            ErrorKind::WouldBlock.into()
                        });
                    }
                }
                done => {
                    let mut failing = self.0.borrow_mut();
                    if !failing.is_empty() {
                        failing.remove(&(act, path.into()));
                    }
                    return done;
                }
            }
        }
    }

    pub fn is_failing(&self, act: Act, path: &Path) -> bool {
        self.0.borrow().contains_key(&(act, path.into()))
    }

    fn gives_up(&self, act: Act, path: &Path) -> bool {
        let (mut failing, now) = (self.0.borrow_mut(), Instant::now());
        failing.retain(|_, it| now - it.last < if it.is_given_up { FORGET_AFTER } else { LONGEST });
        // Less for each further name, or a directory full of them would hold up a request for minutes.
        let longest = LONGEST / (failing.values().filter(|it| it.is_given_up).count() as u32 + 1);
        let run = failing.entry((act, path.into())).or_insert(Failing {
            since: now,
            last: now,
            is_given_up: false,
        });
        (run.last, run.is_given_up) = (now, run.is_given_up || now - run.since >= longest);
        run.is_given_up
    }
}

/// For stored files, which are never used under a gate's lock.
pub fn waiting<T>(act: Act, path: &Path, mut attempt: impl FnMut(&Path) -> io::Result<T>) -> io::Result<T> {
    let retries = Retries::default();
    loop {
        match retries.with(act, path, &mut attempt) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(Duration::from_millis(1)),
            done => return done,
        }
    }
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.file_attributes() & FILE_ATTRIBUTE_DIRECTORY != 0)
}

#[cfg(test)]
mod tests {
    use windows_sys::Win32::Foundation::ERROR_DISK_FULL;

    use super::*;

    /// What becomes of an act that fails `failures` times with `code`.
    fn outcome(retries: &Retries, code: u32, failures: u32) -> Result<(), ErrorKind> {
        let mut tries = 0;
        let fail = |_: &Path| {
            tries += 1;
            if tries > failures { Ok(()) } else { Err(io::Error::from_raw_os_error(code as i32)) }
        };
        retries.with(Act::Read, Path::new("name"), fail).map_err(|error| error.kind())
    }

    #[test]
    fn only_what_may_pass_is_tried_again() {
        assert_eq!(outcome(&Retries::default(), ERROR_SHARING_VIOLATION, 3), Ok(()));
        assert_eq!(outcome(&Retries::default(), ERROR_SHARING_VIOLATION, 4), Err(ErrorKind::WouldBlock));
        assert_eq!(outcome(&Retries::default(), ERROR_DISK_FULL, 1), Err(ErrorKind::StorageFull));
    }

    #[test]
    fn a_name_that_stays_out_of_reach_is_waited_for_once_until_it_has_been_reached() {
        let (retries, began) = (Retries::default(), Instant::now());
        while outcome(&retries, ERROR_ACCESS_DENIED, 4) == Err(ErrorKind::WouldBlock) {
            thread::sleep(Duration::from_millis(10));
        }
        assert!(began.elapsed() >= LONGEST);
        assert_eq!(outcome(&retries, ERROR_ACCESS_DENIED, 4), Err(ErrorKind::PermissionDenied));
        assert_eq!(outcome(&retries, ERROR_ACCESS_DENIED, 0), Ok(()));
        assert_eq!(outcome(&retries, ERROR_ACCESS_DENIED, 4), Err(ErrorKind::WouldBlock));
    }
}
