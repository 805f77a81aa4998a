//! The ledgers' directories, whose listings promise no more than POSIX does.

use std::io::ErrorKind;

use spawngate_protocol::{Instant, QUEUE};

use super::{Text, Who};

/// One bit for each process that reads the directory.
pub type Reader = u64;
/// A name, and whether the file under it is the one that the reader last read there.
pub type Listed = (Text, bool);

/// All of them are in one list of files, in which each has a prefix for its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ledger {
    Pool,
    OtherPool,
    ThirdPool,
    Memory,
    /// Under the second base, where isolated gates are.
    MirrorOfPool,
    MirrorOfOtherPool,
    MirrorOfMemory,
    Flag,
}

impl Ledger {
    pub fn prefix(self) -> &'static str {
        ["", "other:", "third:", "memory:", "mirror:", "mirror of other:", "mirror of memory:", "flag:"]
            [self as usize]
    }

    pub fn of(name: &Text) -> Self {
        let has = |ledger: &Self| name.bytes().starts_with(ledger.prefix().as_bytes());
        [
            Self::OtherPool,
            Self::ThirdPool,
            Self::Memory,
            Self::MirrorOfPool,
            Self::MirrorOfOtherPool,
            Self::MirrorOfMemory,
            Self::Flag,
        ]
        .into_iter()
        .find(has)
        .unwrap_or(Self::Pool)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Regular,
    /// A FIFO, a symlink or the like.
    Special,
    /// Listings leave out all but the folder of tickets, since no gate looks for the others.
    Folder,
    NewMarker(Instant),
    LockedMarker,
    UnlockedMarker,
}

#[derive(Clone, Debug, Hash)]
pub struct File {
    pub name: Text,
    pub kind: Kind,
    pub content: Option<Text>,
    pub author: Option<Who>,
    read_by: Reader,
    /// Its author has not yet come back from the rename that replaced an older version.
    pub is_arriving: bool,
    /// Its last use, as a cleaner sees it. Only a machine that has one keeps this.
    pub used: Instant,
}

impl File {
    pub fn new(name: Text, kind: Kind, content: Option<Text>, author: Option<Who>) -> Self {
        Self { name, kind, content, author, read_by: 0, is_arriving: false, used: Instant(0) }
    }

    fn is_listed(&self) -> bool {
        (self.kind != Kind::Folder || self.name.bytes().ends_with(QUEUE.as_bytes()))
            && folder_of(&self.name).is_none()
    }
}

/// A name that was created, replaced or removed during a listing, and the files that it had meanwhile.
#[derive(Clone, Hash)]
struct Touched {
    name: Text,
    had_last_read: bool,
    had_another: bool,
}

#[derive(Clone, Default, Hash)]
pub struct Files {
    /// By name.
    files: Vec<File>,
    /// For each ledger, those that are in the middle of a listing.
    listing: [Reader; 8],
    /// By reader and name.
    touched: Vec<(Reader, Touched)>,
}

impl Files {
    pub fn iter(&self) -> impl Iterator<Item = &File> {
        self.files.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut File> {
        self.files.iter_mut()
    }

    pub fn get(&mut self, name: &Text) -> Result<&mut File, ErrorKind> {
        self.files.iter_mut().find(|file| file.name == *name).ok_or(ErrorKind::NotFound)
    }

    pub fn read(&mut self, reader: Reader, name: &Text) -> Result<Text, ErrorKind> {
        let file = self.get(name)?;
        file.read_by |= reader;
        match file.kind {
            Kind::Special | Kind::Folder => Err(ErrorKind::Other),
            _ => Ok(file.content.clone().unwrap_or_else(|| Text::of(""))),
        }
    }

    pub fn inside(&self, folder: &Text) -> impl Iterator<Item = &File> {
        self.iter().filter(|file| folder_of(&file.name) == Some(folder.bytes()))
    }

    pub fn check_folder_of(&self, name: &Text) -> Result<(), ErrorKind> {
        let is_missing =
            folder_of(name).is_some_and(|folder| self.iter().all(|it| it.name.bytes() != folder));
        if is_missing { Err(ErrorKind::NotFound) } else { Ok(()) }
    }

    pub fn create(&mut self, file: File) -> Result<(), ErrorKind> {
        if self.get(&file.name).is_ok() {
            return Err(ErrorKind::AlreadyExists);
        }
        self.check_folder_of(&file.name)?;
        self.put(file);
        Ok(())
    }

    /// Replaces whatever has the name, in one step.
    pub fn put(&mut self, file: File) {
        if file.is_listed() {
            self.touch(&file.name);
        }
        match self.files.binary_search_by(|other| other.name.bytes().cmp(file.name.bytes())) {
            Ok(position) => self.files[position] = file,
            Err(position) => self.files.insert(position, file),
        }
    }

    pub fn remove(&mut self, name: &Text) -> Result<(), ErrorKind> {
        if self.inside(name).next().is_some() {
            return Err(ErrorKind::DirectoryNotEmpty);
        }
        if self.get(name)?.is_listed() {
            self.touch(name);
        }
        self.files.retain(|file| file.name != *name);
        Ok(())
    }

    pub fn begin_listing(&mut self, reader: Reader, ledger: Ledger) {
        self.listing[ledger as usize] |= reader;
    }

    /// In how many ways the reader's listing could come out.
    pub fn ways(&self, reader: Reader) -> u64 {
        let mut counts = self.touched_for(reader).map(|name| self.showings(reader, name).len() as u64);
        counts.try_fold(1, u64::checked_mul).expect("too many names were touched to explore every listing")
    }

    /// Way 0 is the directory as it is now. Any number names a way.
    pub fn end_listing(&mut self, reader: Reader, ledger: Ledger, mut way: u64) -> Vec<Listed> {
        let is_steady = |file: &&File| self.touched_for(reader).all(|touched| touched.name != file.name);
        let is_in_it = |file: &&File| Ledger::of(&file.name) == ledger;
        let steady = self.iter().filter(is_in_it).filter(|file| file.is_listed()).filter(is_steady);
        let mut listed: Vec<_> = steady.map(|file| (file.name.clone(), file.read_by & reader != 0)).collect();
        for touched in self.touched_for(reader) {
            let showings = self.showings(reader, touched);
            let showing = showings[(way % showings.len() as u64) as usize];
            listed.extend(showing.iter().map(|is_last_read| (touched.name.clone(), *is_last_read)));
            way /= showings.len() as u64;
        }
        listed.sort_by(|one, other| one.0.bytes().cmp(other.0.bytes()));
        self.stop_listing(reader);
        listed
    }

    pub fn stop_listing(&mut self, readers: Reader) {
        self.listing = self.listing.map(|listing| listing & !readers);
        self.touched.retain(|(reader, _)| reader & readers == 0);
    }

    /// For one that will never read again.
    pub fn forget(&mut self, reader: Reader) {
        self.stop_listing(reader);
        self.files.iter_mut().for_each(|file| file.read_by &= !reader);
    }

    /// A touched name may be missed, be shown with any file that it had, or be shown twice.
    fn showings(&self, reader: Reader, touched: &Touched) -> Vec<&'static [bool]> {
        let exists = self.iter().any(|file| file.name == touched.name && file.read_by & reader == 0);
        let mut showings: Vec<&[bool]> = if exists { vec![&[false], &[]] } else { vec![&[]] };
        let others: [(bool, &[bool]); 4] = [
            (touched.had_last_read, &[true]),
            (touched.had_last_read && (exists || touched.had_another), &[true, false]),
            (touched.had_another && !exists, &[false]),
            (touched.had_another && exists, &[false, false]),
        ];
        showings.extend(others.into_iter().filter_map(|(possible, showing)| possible.then_some(showing)));
        showings
    }

    fn touched_for(&self, reader: Reader) -> impl Iterator<Item = &Touched> {
        self.touched.iter().filter(move |(of, _)| *of == reader).map(|(_, touched)| touched)
    }

    fn touch(&mut self, name: &Text) {
        let read_by = self.get(name).ok().map(|file| file.read_by);
        let mut readers = self.listing[Ledger::of(name) as usize];
        while readers != 0 {
            let reader = 1 << readers.trailing_zeros();
            readers &= !reader;
            let place = |(of, it): &(Reader, Touched)| (*of, it.name.bytes()).cmp(&(reader, name.bytes()));
            let position = self.touched.binary_search_by(place).unwrap_or_else(|position| {
                let new = Touched { name: name.clone(), had_last_read: false, had_another: false };
                self.touched.insert(position, (reader, new));
                position
            });
            let touched = &mut self.touched[position].1;
            touched.had_last_read |= read_by.is_some_and(|read_by| read_by & reader != 0);
            touched.had_another |= read_by.is_some_and(|read_by| read_by & reader == 0);
        }
    }
}

pub fn folder_of(name: &Text) -> Option<&[u8]> {
    Some(&name.bytes()[..name.bytes().iter().position(|byte| *byte == b'/')?])
}
