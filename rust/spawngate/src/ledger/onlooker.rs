//! A ledger as someone reads it who has no files there. All of it is slow.

use std::io;

use spawngate_protocol::{BUSY_PAUSE, Record};
use spawngate_system::{Host, IoError, Location, is_busy};

use super::probe::{Probe, Rules};
use super::reader::{Reader, Reading};
use crate::searches::Searches;

pub struct Onlooker<H: Host> {
    pub directory: H::Directory,
    pub reader: Reader<H::Directory>,
    /// What the log should say of the waiters whose entries it has removed.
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
        let mut onlooker =
            Self { directory: host.open(location, false)?, reader: Reader::default(), killed: Vec::new() };
        loop {
            match onlooker.scan(host, reading, rules) {
                Ok(()) => return Ok(onlooker),
                Err(error) if is_busy(&error) => host.sleep(BUSY_PAUSE),
                Err(error) => return Err(IoError::io(&error, location.path())),
            }
        }
    }

    fn scan(&mut self, host: &H, reading: Reading, rules: Option<Rules>) -> io::Result<()> {
        let listing = self.reader.list(&mut self.directory, "", reading)?;
        self.reader.read_changes(host, &self.directory, listing, reading)?;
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
        let mut probe = Probe::new(host, &self.directory, searches, rules);
        let probed = self.reader.probe(&mut probe, |_| true);
        self.killed.append(&mut probe.killed);
        probed
    }
}
