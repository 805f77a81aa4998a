//! A ledger as someone reads it who has no files there. All of it is slow.

use std::io;

use spawngate_protocol::{BUSY_PAUSE, Record};
use spawngate_system::{Directory, Host, IoError, Location, is_busy};

use super::directories::Directories;
use super::mirror::Found;
use super::probe::{Probe, Rules};
use super::reader::{Reader, Reading};
use crate::searches::Searches;

pub struct Onlooker<H: Host> {
    pub directories: Directories<H::Directory>,
    pub reader: Reader<H::Directory>,
    /// What the log should say of the owners whose entries it has removed.
    pub killed: Vec<Record>,
}

impl<H: Host> Onlooker<H> {
    /// With `rules`, it also examines every owner.
    pub fn read(
        host: &H,
        location: &Location,
        reading: Reading,
        rules: Option<Rules>,
    ) -> Result<Self, IoError> {
        let mirror = Found::now(host, location).mirror_of(location).and_then(|it| host.open(&it, false).ok());
        let mut directories = match (host.open(location, false), mirror) {
            (Err(error), Some(main)) if error.is_not_found() => Directories { main, mirror: None },
            (main, mirror) => Directories { main: main?, mirror },
        };
        directories.iter_mut().for_each(Directory::stop_pinning);
        let mut onlooker = Self { directories, reader: Reader::default(), killed: Vec::new() };
        loop {
            match onlooker.scan(host, reading, rules) {
                Ok(()) => return Ok(onlooker),
                Err(error) if is_busy(&error) => host.sleep(BUSY_PAUSE),
                Err(error) => return Err(IoError::io(&error, location.path())),
            }
        }
    }

    fn scan(&mut self, host: &H, reading: Reading, rules: Option<Rules>) -> io::Result<()> {
        let listing = self.reader.list(&mut self.directories, "", reading)?;
        self.reader.read_changes(host, &self.directories, listing, reading)?;
        let (Some(rules), mut searches) = (rules, Searches::default()) else { return Ok(()) };
        self.probe(host, &mut searches, rules)?;
        if searches.any_wanted() {
            for search in searches.take_wanted() {
                searches.note(search, search.run(host), host.instant());
            }
            self.probe(host, &mut searches, rules)?;
        }
        Ok(())
    }

    fn probe(&mut self, host: &H, searches: &mut Searches, rules: Rules) -> io::Result<()> {
        let mut probe = Probe::new(host, &self.directories, searches, rules);
        let probed = self.reader.probe(&mut probe, |_| true);
        self.killed.append(&mut probe.killed);
        probed
    }
}
