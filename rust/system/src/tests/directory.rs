use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::{fs, thread};

use spawngate_protocol::Lock;

use super::helper::Helper;
use super::{Folder, Place, eventually};
use crate::{Directory, Storage, System};

/// As a gate does.
pub fn until_not_busy<T>(mut act: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match act() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::yield_now(),
            done => return done,
        }
    }
}

pub fn publish(folder: &Folder, name: &str, bytes: &[u8]) -> io::Result<()> {
    until_not_busy(|| {
        let _ = folder.remove(".draft");
        folder.publish(folder.create(".draft", false)?, bytes, ".draft", name)
    })
}

pub fn read(folder: &Folder, name: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    until_not_busy(|| folder.read(name, 4096, &mut bytes)).map(|_| bytes)
}

fn names(folder: &mut Folder) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let listed = folder.list(|name, _| {
        names.extend((!name.starts_with(b".")).then(|| String::from_utf8_lossy(name).into_owned()));
        true
    });
    listed.map(|()| names).unwrap()
}

#[test]
fn each_listing_gives_every_name_and_stops_when_told() {
    let place = Place::new();
    let mut folder = place.open();
    // More than fit in one buffer.
    let made: BTreeSet<_> = (0..200).map(|number| format!("{number:é>40}")).collect();
    made.iter().for_each(|name| drop(folder.create(name, false).unwrap()));
    assert_eq!(names(&mut folder), made);
    let mut visits = 0;
    let stop = |_: &[u8], _| {
        visits += 1;
        false
    };
    folder.list(stop).unwrap();
    assert_eq!(visits, 1);
    assert_eq!(names(&mut folder), made);
}

#[test]
fn a_read_gives_the_latest_version_up_to_its_limit() {
    let place = Place::new();
    let (folder, mut bytes) = (place.open(), b"left from before".to_vec());
    publish(&folder, "entry", b"first").unwrap();
    publish(&folder, "entry", b"second").unwrap();
    assert_eq!(folder.read("entry", 3, &mut bytes).unwrap().size, 6);
    assert_eq!(bytes, b"sec");
}

#[test]
fn a_reader_beside_a_writer_always_finds_a_whole_version() {
    let place = Place::new();
    let (mut reader, writer) = (place.open(), place.open());
    publish(&writer, "entry", &[0; 1000]).unwrap();
    let writing = thread::spawn(move || (1..=200).try_for_each(|n| publish(&writer, "entry", &[n; 1000])));
    let mut last = 0;
    while !writing.is_finished() {
        // As in a scan. Wine cannot replace a file that is open, so a reader that does nothing else starves the writer.
        names(&mut reader);
        let bytes = read(&reader, "entry").unwrap();
        assert!(bytes == [bytes[0]; 1000] && bytes[0] >= last);
        last = bytes[0];
    }
    writing.join().unwrap().unwrap();
    assert_eq!(read(&reader, "entry").unwrap(), [200; 1000]);
}

/// The protocol tells these apart by their kind.
#[test]
fn errors_have_the_same_kinds_everywhere() {
    let place = Place::new();
    let folder = place.open();
    let kind = |result: io::Result<()>| result.unwrap_err().kind();
    assert_eq!(kind(read(&folder, "absent").map(drop)), ErrorKind::NotFound);
    assert_eq!(kind(folder.remove("absent")), ErrorKind::NotFound);
    assert_eq!(kind(folder.create("inner/draft", false).map(drop)), ErrorKind::NotFound);
    folder.create_folder("inner").unwrap();
    assert_eq!(kind(folder.create_folder("inner")), ErrorKind::AlreadyExists);
    assert_eq!(read(&folder, "inner").unwrap_err().to_string(), "it is not a regular file");
    let spare = folder.create("inner/draft", false).unwrap();
    assert_eq!(kind(folder.create("inner/draft", false).map(drop)), ErrorKind::AlreadyExists);
    assert_eq!(kind(folder.remove_folder("inner")), ErrorKind::DirectoryNotEmpty);
    folder.remove("inner/draft").unwrap();
    assert_eq!(kind(folder.publish(spare, b"", "inner/draft", "entry")), ErrorKind::NotFound);
    folder.remove_folder("inner").unwrap();
}

#[test]
fn a_directory_that_was_moved_away_or_replaced_is_not_current() {
    let place = Place::new();
    let folder = place.open();
    assert!(folder.is_current());
    fs::rename(place.location.path(), place.root.path().join("moved")).unwrap();
    assert!(!folder.is_current());
    assert!(place.open().is_current() && !folder.is_current());
}

#[test]
fn a_marker_is_locked_until_its_process_is_killed() {
    let (place, mut helper) = (Place::new(), Helper::start());
    let folder = place.open();
    assert_eq!(folder.marker_lock("marker"), Lock::Unknown);
    for _ in 0..2 {
        assert!(helper.order::<bool>("mark", &place.location.base));
        assert_eq!(folder.marker_lock("marker"), Lock::Held);
    }
    helper.kill();
    eventually(|| folder.marker_lock("marker") == Lock::Abandoned);
}

#[test]
fn a_marker_that_a_cleaner_removed_is_made_and_locked_again() {
    let (place, mut helper) = (Place::new(), Helper::start());
    assert!(helper.order::<bool>("mark", &place.location.base));
    fs::remove_file(place.location.path().join("marker")).unwrap();
    assert!(helper.order::<bool>("mark", &place.location.base));
    assert_eq!(place.open().marker_lock("marker"), Lock::Held);
}

#[test]
fn a_stored_file_is_replaced_and_removed() {
    let (host, place) = (System::current(), Place::new());
    let path = place.root.path().join("saved/pool/limit.json");
    let draft = path.with_extension("draft");
    for content in [b"1", b"2"] {
        host.write_file(&path, &draft, content).unwrap();
        assert_eq!(host.read_file(&path, 9).unwrap(), content);
    }
    assert_eq!((host.file_lock(&path), host.file_age(&draft)), (Lock::Abandoned, None));
    let locked = host.write_locked_file(&path, &draft, b"3").unwrap();
    assert_eq!(host.file_lock(&path), Lock::Held);
    drop(locked);
    host.remove_file(&path).unwrap();
    assert_eq!(host.read_file(&path, 9).unwrap_err().kind(), ErrorKind::NotFound);
    assert!(host.read_file(place.root.path(), 9).is_err());
}
