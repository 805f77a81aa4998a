//! A gate's files, watches and FIFOs in an open ledger, and in its mirror if it has one.

use std::io::{self, ErrorKind};
use std::time::Duration;

use spawngate_protocol::{Instant, Names, fifo_of};
use spawngate_system::{Directory, Host, IoError, Location};

use super::directories::Directories;
use super::mirror::{Found, LOOK_EVERY};
use super::own_files::OwnFiles;
use super::reader::OwnNames;
use super::wake;

/// A mirror that could not be used is tried again after this long.
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub struct Presence<H: Host> {
    host: H,
    location: Location,
    directories: Directories<H::Directory>,
    /// For each of those directories that it writes in.
    own_files: Vec<OwnFiles<H::Directory>>,
    watches: Vec<H::Watch>,
    fifos: Vec<H::Watch>,
    /// What the choice of a mirror was based on, and until when that need not be checked.
    found: (Found, Instant),
    /// With when to try again. The main directory still works, so this fails no request.
    mirror_error: Option<(IoError, Instant)>,
}

impl<H: Host> Presence<H> {
    /// [`Presence::follow_mirror`] must follow.
    pub fn new(host: H, location: Location, main: H::Directory, names: Names) -> Self {
        let (watches, fifos, found, mirror_error) = Default::default();
        let (directories, own_files) = (Directories { main, mirror: None }, vec![OwnFiles::new(names)]);
        Self { host, location, directories, own_files, watches, fifos, found, mirror_error }
    }

    pub fn directories(&self) -> &Directories<H::Directory> {
        &self.directories
    }

    pub fn directories_and_stem(&mut self) -> (&mut Directories<H::Directory>, &str) {
        (&mut self.directories, &self.own_files[0].names().stem)
    }

    /// Those in the main directory.
    pub fn own_files(&self) -> &OwnFiles<H::Directory> {
        &self.own_files[0]
    }

    pub fn each(&self) -> impl Iterator<Item = (&OwnFiles<H::Directory>, &H::Directory)> {
        self.own_files.iter().zip(self.directories.iter())
    }

    pub fn mirror_error(&self) -> Option<&IoError> {
        self.mirror_error.as_ref().map(|(error, _)| error)
    }

    /// Whether it is in the directories that it should be in.
    pub fn is_current(&mut self) -> bool {
        if !self.directories.iter().all(Directory::is_current) {
            return false;
        }
        let Some(now) = self.location.mirror.as_ref().map(|_| self.host.instant()) else { return true };
        if now >= self.found.1 && Found::now(&self.host, &self.location) == self.found.0 {
            self.found.1 = now + LOOK_EVERY;
        }
        now < self.found.1 && self.mirror_error.as_ref().is_none_or(|(_, retry_at)| now < *retry_at)
    }

    /// Opens or leaves the mirror, and does not disturb the files in the main directory. Returns whether it has left one.
    pub fn follow_mirror(&mut self) -> bool {
        let Some(now) = self.location.mirror.as_ref().map(|_| self.host.instant()) else { return false };
        self.found = (Found::now(&self.host, &self.location), now + LOOK_EVERY);
        let wanted = self.found.0.mirror_of(&self.location);
        let left = self.directories.mirror.take_if(|it| wanted.is_none() || !it.is_current());
        if let Some(old) = &left {
            self.own_files.drain(1..).for_each(|own_files| own_files.leave(old, false));
        }
        self.mirror_error = None;
        if let Some(wanted) = wanted.filter(|_| self.directories.mirror.is_none()) {
            let opened = self.host.open(&wanted, !self.location.is_isolated);
            self.directories.mirror = opened.map_err(|error| self.note_mirror_error(error)).ok();
        }
        if self.directories.mirror.is_some() && self.own_files.len() == 1 {
            self.own_files.push(OwnFiles::new(self.own_files().names().clone()));
        }
        if !self.watches.is_empty() {
            self.watch();
        }
        if !self.fifos.is_empty() {
            self.listen();
        }
        left.is_some()
    }

    /// Returns the main directory's result. A copy in the mirror that cannot be kept up is withdrawn.
    pub fn write(
        &mut self,
        write: impl Fn(&mut OwnFiles<H::Directory>, &H::Directory) -> io::Result<()>,
    ) -> io::Result<()> {
        let written = write(&mut self.own_files[0], &self.directories.main);
        if let (Some(own_files), Some(mirror)) = (self.own_files.get_mut(1), &self.directories.mirror)
            && let Err(error) = write(own_files, mirror)
        {
            self.own_files.drain(1..).for_each(|own_files| own_files.leave(mirror, false));
            let path = self.location.in_mirror().map(|it| it.path()).unwrap_or_default();
            self.note_mirror_error(IoError::io(&error, path));
        }
        written
    }

    /// By a listing of each directory.
    pub fn lacks_marker(&self, listed: [OwnNames; 2]) -> bool {
        self.own_files.iter().zip(listed).any(|(own, listed)| own.has_marker() && !listed.marker)
    }

    /// The same for its entry, or for the ticket that stands in for that.
    pub fn lacks_entry(&self, listed: [OwnNames; 2]) -> bool {
        let lacks = |(own, listed): (&OwnFiles<_>, OwnNames)| {
            if own.has_entry() { !listed.entry } else { own.has_ticket() && !listed.ticket }
        };
        self.own_files.iter().zip(listed).any(lacks)
    }

    /// Without a listing.
    pub fn has_lost_entry(&self) -> bool {
        self.each().filter(|(own, _)| own.has_entry()).any(|(own, directory)| {
            let read = directory.read(&own.names().entry, 1, &mut Vec::new());
            read.is_err_and(|error| error.kind() == ErrorKind::NotFound)
        })
    }

    pub fn is_watching(&self) -> bool {
        !self.watches.is_empty()
    }

    pub fn watch(&mut self) {
        self.watches = self.directories.iter().filter_map(|it| self.host.watch_directory(it)).collect();
    }

    pub fn stop_watching(&mut self) {
        self.watches.clear();
    }

    pub fn is_listening(&self) -> bool {
        !self.fifos.is_empty()
    }

    /// Whoever can see the gate must be able to wake it, so it listens in each directory or in none.
    pub fn listen(&mut self) {
        let fifos =
            self.each().map(|(own, directory)| wake::listen(&self.host, directory, &own.names().stem));
        self.fifos = fifos.collect::<Option<_>>().unwrap_or_default();
    }

    pub fn stop_listening(&mut self) {
        if !std::mem::take(&mut self.fifos).is_empty() {
            self.each().for_each(|(own, directory)| wake::remove(directory, &own.names().stem));
        }
    }

    pub fn has_lost_fifo(&self) -> bool {
        self.each().any(|(own, directory)| directory.has_no_listener(&fifo_of(&own.names().stem)))
    }

    /// With `keep_entry` the entry and the marker stay, for readers to remove.
    pub fn leave(mut self, keep_entry: bool) {
        self.stop_listening();
        let each = self.own_files.into_iter().zip(self.directories.iter());
        each.for_each(|(own_files, directory)| own_files.leave(directory, keep_entry));
    }

    /// An isolated gate is not expected to write in /tmp.
    fn note_mirror_error(&mut self, error: IoError) {
        self.mirror_error = (!self.location.is_isolated).then(|| (error, self.host.instant() + RETRY_AFTER));
    }
}
