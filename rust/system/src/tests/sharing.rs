//! What a virus scanner does to a ledger: it keeps a file open, and lets nobody else at it.

use std::fs::File;
use std::io::ErrorKind;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

use super::Place;
use super::directory::{publish, read, until_not_busy};
use crate::Directory;

fn seize(path: &Path) -> File {
    File::options().read(true).share_mode(0).open(path).unwrap()
}

fn while_briefly_seized<T>(path: &Path, act: impl FnOnce() -> T) -> T {
    let seized = seize(path);
    assert!(File::open(path).is_err());
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(30));
            drop(seized);
        });
        act()
    })
}

#[test]
fn a_short_lock_is_waited_out() {
    let place = Place::new();
    let (folder, path) = (place.open(), place.location.path().join("entry"));
    publish(&folder, "entry", b"first").unwrap();
    while_briefly_seized(&path, || publish(&folder, "entry", b"second")).unwrap();
    assert_eq!(while_briefly_seized(&path, || read(&folder, "entry")).unwrap(), b"second");
    while_briefly_seized(&path, || until_not_busy(|| folder.remove("entry"))).unwrap();
    assert!(!path.exists());
}

/// Each new gate tries to remove the folder of drafts as a file.
#[test]
fn a_folder_is_not_taken_for_a_file_in_use() {
    let place = Place::new();
    let folder = place.open();
    folder.create_folder("inner").unwrap();
    assert_eq!(folder.remove("inner").unwrap_err().kind(), ErrorKind::IsADirectory);
    assert_eq!(publish(&folder, "inner", b"").unwrap_err().kind(), ErrorKind::IsADirectory);
}
