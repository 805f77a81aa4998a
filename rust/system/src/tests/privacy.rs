use std::fs;
use std::io::{Error, ErrorKind};
use std::path::Path;

use super::Place;
use crate::{Directory, IoError, Ledgers, Location, System};

#[derive(Clone, Copy, PartialEq)]
enum Others {
    Read,
    Write,
}

#[cfg(unix)]
fn let_in(path: &Path, others: Others) {
    let mode = if others == Others::Read { 0o755 } else { 0o777 };
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
}

#[cfg(windows)]
fn let_in(path: &Path, others: Others) {
    crate::windows::allow_everyone(if others == Others::Read { "FR" } else { "FA" }, path).unwrap();
}

fn refusal(location: &Location) -> IoError {
    System::current().open(location, true).err().unwrap()
}

fn kind(error: &IoError) -> ErrorKind {
    Error::from_raw_os_error(error.os_error.unwrap()).kind()
}

#[test]
fn only_looking_creates_nothing() {
    let place = Place::new();
    assert!(System::current().open(&place.location, false).err().unwrap().is_not_found());
    assert!(!place.location.base.exists());
}

#[test]
fn a_pool_or_a_default_base_that_others_can_read_is_refused() {
    for level in [Location::path, |location: &Location| location.base.clone()] {
        let place = Place::new();
        let (folder, path) = (place.open(), level(&place.location));
        let_in(&path, Others::Read);
        let error = refusal(&place.location);
        assert_eq!((kind(&error), &error.path), (ErrorKind::PermissionDenied, &path));
        assert!(error.cause.contains("open to others"), "{error}");
        assert!(path == place.location.base || !folder.is_current());
    }
}

#[test]
fn a_chosen_base_may_be_read_by_others_but_not_written() {
    let place = Place::new();
    let location = Location { base: place.root.path().join("a/b"), chosen: true, ..place.location.clone() };
    System::current().open(&location, true).unwrap();
    let_in(&location.base, Others::Read);
    assert!(System::current().open(&location, true).unwrap().is_current());
    let_in(&location.base, Others::Write);
    let error = refusal(&location);
    assert!(
        kind(&error) == ErrorKind::PermissionDenied && error.cause.contains("others can write"),
        "{error}"
    );
}

#[test]
fn a_file_in_place_of_the_pool_is_refused() {
    let place = Place::new();
    drop(place.open());
    fs::remove_dir(place.location.path()).unwrap();
    fs::write(place.location.path(), "").unwrap();
    assert_eq!(kind(&refusal(&place.location)), ErrorKind::NotADirectory);
}

#[test]
#[cfg(unix)] // Making one takes a privilege on Windows, and Wine has none.
fn a_symlink_in_place_of_the_pool_is_refused() {
    let place = Place::new();
    let (folder, moved) = (place.open(), place.root.path().join("moved"));
    fs::rename(place.location.path(), &moved).unwrap();
    std::os::unix::fs::symlink(&moved, place.location.path()).unwrap();
    assert!(!folder.is_current() && refusal(&place.location).cause.contains("symlink"));
}

#[test]
fn a_long_path_works() {
    let place = Place::new();
    let base = place.root.path().join("a".repeat(150)).join("b".repeat(150));
    let folder = System::current().open(&Location::new(base, true, &"c".repeat(64)), true).unwrap();
    super::directory::publish(&folder, "entry", b"").unwrap();
    assert!(folder.is_current());
}
