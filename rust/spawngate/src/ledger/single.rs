//! One ledger, as a gate has it: joining it, writing and reading there, losing it and finding it again.
//!
//! No step here returns its error. An admission asks for the ledger's [`Health`] instead. Only `publisher.rs` can write.

use std::io;

use spawngate_protocol::{Health, Instant, Name, Names, Record, Snapshot, Turns, fifo_of};
use spawngate_system::{Directory, Host, IoError, Location, Notice};

use super::errors::Errors;
use super::files::{for_each_name, remove_files};
use super::mirror::raise_flag;
use super::own_files::OwnFiles;
use super::peer_file::{PeerFile, PeerOf};
use super::presence::Presence;
use super::probe::{Probe, Rules};
use super::reader::{Reader, Reading};
use super::strangers::Strangers;
use crate::searches::Searches;

/// Each gate that goes has the next few woken. So a crowd need not race all at once.
const WOKEN_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OwnEntry {
    Listed,
    /// Something has removed it, so other gates may not have counted it.
    Missing,
}

pub struct Ledger<H: Host> {
    host: H,
    location: Location,
    reading: Reading,
    open: Option<Presence<H>>,
    /// Whether the ledger's path led to `open` when last checked.
    is_attached: bool,
    /// Empty while the ledger cannot be read.
    reader: Reader<H::Directory>,
    errors: Errors,
    /// The gate's entry is missing, or may not be the version that it last meant to write.
    needs_writing: bool,
    /// Ties were appended to the version that is published.
    has_ties: bool,
    is_listed_since_write: bool,
    /// For an isolated gate: since when other gates could know that they must publish here too.
    flag_since: Option<Instant>,
}

impl<H: Host> Ledger<H> {
    /// It touches nothing until it is joined.
    pub(super) fn new(host: H, location: Location, reading: Reading) -> Self {
        let (reader, errors) = Default::default();
        Self {
            host,
            location,
            reading,
            open: None,
            is_attached: false,
            reader,
            errors,
            needs_writing: false,
            has_ties: false,
            is_listed_since_write: false,
            flag_since: None,
        }
    }

    pub fn snapshot(&self) -> &Snapshot<PeerFile<<H::Directory as Directory>::Pin>> {
        self.reader.snapshot()
    }

    pub fn reader(&self) -> &Reader<H::Directory> {
        &self.reader
    }

    pub fn reader_mut(&mut self) -> &mut Reader<H::Directory> {
        &mut self.reader
    }

    pub fn errors(&self) -> &Errors {
        &self.errors
    }

    pub fn mirror_error(&self) -> Option<&IoError> {
        self.open.as_ref()?.mirror_error()
    }

    pub fn flag_since(&self) -> Option<Instant> {
        self.flag_since
    }

    pub fn health(&self) -> Health {
        self.errors.health()
    }

    /// Empty while it is not open.
    pub fn stem(&self) -> &str {
        self.open.as_ref().map_or("", |open| &open.own_files().names().stem)
    }

    pub fn has_entry(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.own_files().has_entry())
    }

    pub fn is_listed_since_write(&self) -> bool {
        self.is_listed_since_write
    }

    /// Whether it has been joined, or tried, and not left since.
    pub fn is_in_use(&self) -> bool {
        self.open.is_some() || self.health() != Health::Usable
    }

    /// Checks whether the ledger's path still leads to the open directory.
    pub fn check_attached(&mut self) -> bool {
        self.is_attached = self.open.as_mut().is_some_and(Presence::is_current);
        self.is_attached
    }

    pub fn forget_busy(&mut self) {
        self.errors.forget_busy();
    }

    /// For what writing again would not mend.
    pub fn fail(&mut self, cause: impl ToString) {
        self.needs_writing = false;
        self.errors.add(IoError::invalid(cause, self.location.path()), false);
    }

    /// Lists the ledger, and reads the entries that have changed.
    pub fn scan(&mut self) -> OwnEntry {
        let reading = self.reading;
        let list = |reader: &mut Reader<_>, open: &mut Presence<H>| {
            let (directories, stem) = open.directories_and_stem();
            reader.list(directories, stem, reading)
        };
        let Some(mut listing) = self.read_with(list) else { return OwnEntry::Missing };
        if self.open.as_ref().is_some_and(|open| open.lacks_marker(listing.own))
            && self.health() == Health::Usable
        {
            // While our marker was gone, another gate's listing could miss our entry altogether. That gate had
            // published before it listed, so a listing that begins once the marker is back finds its claim.
            self.write_with(OwnFiles::mend_marker);
            let Some(again) = self.read_with(list) else { return OwnEntry::Missing };
            listing = again;
        }
        let is_missing = self.open.as_ref().is_some_and(|open| open.lacks_entry(listing.own));
        if is_missing && self.health() == Health::Usable {
            self.needs_writing = true;
            self.reader.note_loss();
        }
        self.is_listed_since_write = true;
        let host = self.host.clone();
        self.read_with(|reader, open| reader.read_changes(&host, open.directories(), listing, reading));
        if is_missing { OwnEntry::Missing } else { OwnEntry::Listed }
    }

    /// Examines each `wanted` peer. Returns what the log should say of the waiters of those that were dead.
    pub fn probe(
        &mut self,
        searches: &mut Searches,
        rules: Rules,
        wanted: impl Fn(&PeerOf<H::Directory>) -> bool,
    ) -> Vec<Record> {
        if !self.snapshot().peers.iter().any(&wanted) {
            return Vec::new();
        }
        let host = self.host.clone();
        let probe = |reader: &mut Reader<_>, open: &mut Presence<H>| {
            let mut probe = Probe::new(&host, open.directories(), searches, rules);
            reader.probe(&mut probe, wanted).map(|()| probe.killed)
        };
        self.read_with(probe).unwrap_or_default()
    }

    /// Without a listing: reads the copy of the saved settings again, and returns whether the gate's entry is missing.
    pub fn has_lost_entry(&mut self) -> bool {
        let check = |reader: &mut Reader<_>, open: &mut Presence<H>| {
            let is_lost = open.has_lost_entry();
            // An error that matters will be met by the next scan.
            let _ = (!is_lost).then(|| reader.read_copy(open.directories(), &mut Strangers::default()));
            Ok(is_lost)
        };
        self.has_entry() && self.read_with(check) == Some(true)
    }

    /// For the log, whose failures are no trouble with the ledger.
    pub fn read_slots(&mut self) {
        if let Some(open) = self.open.as_ref().filter(|_| self.is_attached) {
            self.reader.read_slots(&self.host, open.directories());
        }
    }

    pub fn tidy(&self) {
        self.attached().inspect(|open| self.reader.tidy(&self.host, open.directories()));
    }

    /// By their markers, without reading any entry.
    pub fn count_owners(&self) -> u32 {
        let mut count = 0;
        if let Some(open) = self.attached() {
            for_each_name(&open.directories().main, ".", |name| {
                count += u32::from(matches!(Name::of(name), Name::Marker { .. }))
            });
        }
        count
    }

    /// Has the keeper woken by every change, or no longer. Returns whether that has just begun.
    pub fn watch(&mut self, is_wanted: bool) -> bool {
        // A gate that cannot write removes its draft at each try, which would wake it again without end.
        let is_wanted = is_wanted && self.is_attached && self.errors.error().is_none();
        let Some(open) = self.open.as_mut().filter(|open| open.is_watching() != is_wanted) else {
            return false;
        };
        if is_wanted {
            open.watch()
        } else {
            open.stop_watching()
        }
        open.is_watching()
    }

    pub fn is_listening(&self) -> bool {
        self.attached().is_some_and(Presence::is_listening)
    }

    /// Lets other gates wake the keeper, where that is possible. Returns whether that has just begun.
    pub fn listen(&mut self) -> bool {
        // A plain entry publishes nothing that another gate would wake it for.
        let could_listen =
            |open: &&mut Presence<H>| !open.is_listening() && !open.own_files().names().id.is_plain();
        let Some(open) = self.open.as_mut().filter(could_listen).filter(|_| self.is_attached) else {
            return false;
        };
        open.listen();
        open.is_listening()
    }

    pub fn stop_listening(&mut self) {
        self.open.iter_mut().for_each(Presence::stop_listening);
    }

    /// A reader in another pid namespace can take a FIFO for abandoned just before it is opened.
    pub fn has_lost_fifo(&self) -> bool {
        self.is_listening() && self.attached().is_some_and(Presence::has_lost_fifo)
    }

    /// Wakes the gate with this stem, if it sleeps.
    pub fn notify(&self, stem: &str, notice: Notice) {
        self.attached()
            .filter(|_| self.reader.has_fifos())
            .inspect(|it| it.directories().notify(&fifo_of(stem), notice));
    }

    pub fn wake_due(&self, turns: &Turns) {
        turns.due.iter().take(WOKEN_AT_ONCE).for_each(|stem| self.notify(stem, Notice::Urgent));
    }

    pub fn keep_from_cleaners(&mut self) {
        let each = self.attached().into_iter().flat_map(Presence::each);
        each.for_each(|(own_files, directory)| own_files.keep_from_cleaners(directory));
    }

    /// From now on the marker stays locked for as long as this process, or one that it forks, keeps it open.
    pub fn share_marker(&self) {
        let each = self.open.iter().flat_map(Presence::each);
        each.for_each(|(own_files, directory)| own_files.share_marker(directory));
    }

    /// Mends the marker, and has the entry written again although nothing has changed.
    pub fn expire(&mut self) {
        self.write_with(OwnFiles::mend_marker);
        self.needs_writing = true;
    }

    /// Has the entry written again if ties were appended to it. Releases up to 0.2 do not read those, and no watcher is
    /// woken by them.
    pub fn expire_ties(&mut self) {
        self.needs_writing |= self.has_ties;
    }

    /// Does ahead of time what it can of the next write, which meets any error again.
    pub fn prepare(&mut self) {
        if let Some(open) = self.open.as_mut().filter(|_| self.errors.health() == Health::Usable) {
            let _ = open.write(OwnFiles::prepare);
        }
    }

    pub(super) fn needs_writing(&self) -> bool {
        self.needs_writing
    }

    /// Forgets all errors, and opens the ledger again if need be. Returns whether a gate that had no error has had to move
    /// to another directory. The old one is left only once a new one is open, since what is wrong with its path may pass.
    pub(super) fn begin_joining(&mut self, location: Location, names: impl FnOnce() -> Names) -> bool {
        let had_error = self.errors.begin_joining();
        let mut has_moved = false;
        if !self.is_attached {
            match self.attach(location, names) {
                Ok(has_left_one) => has_moved = has_left_one && !had_error,
                Err(error) => self.go_blind(error),
            }
        }
        if self.is_attached {
            self.expire();
        }
        has_moved
    }

    pub fn finish_joining(&mut self) {
        self.errors.finish_joining();
    }

    /// It is tried whatever the ledger's health, so that a claim that reached the ledger is taken back.
    pub(super) fn publish(&mut self, bytes: &[u8], ticket: Option<&str>) {
        (self.needs_writing, self.has_ties, self.is_listed_since_write) = (false, false, false);
        if self.is_attached {
            self.write_with(|own_files, directory| own_files.publish(directory, bytes, ticket));
            self.needs_writing = self.health() == Health::Busy;
        }
    }

    /// Returns whether every copy of the entry has the line now. If not, the write that must follow meets any error again.
    pub(super) fn append_tie(&mut self, line: &[u8]) -> bool {
        let is_current = !self.needs_writing && self.health() == Health::Usable;
        self.has_ties = true;
        self.attached()
            .filter(|_| is_current)
            .is_some_and(|open| open.each().all(|(own, directory)| own.append(directory, line).is_ok()))
    }

    pub(super) fn remove_ticket(&mut self) {
        if let Some(open) = self.open.as_mut().filter(|open| open.each().any(|(own, _)| own.has_ticket())) {
            let _ = open.write(|own_files, directory| {
                own_files.remove_ticket(directory);
                Ok(())
            });
            self.is_listed_since_write = false;
        }
    }

    /// Removes the entry. One that stayed would count for as long as this process lives.
    pub(super) fn withdraw(&mut self) {
        self.needs_writing = false;
        if self.is_attached {
            self.write_with(OwnFiles::withdraw);
        } else if let Some(open) = &self.open {
            // The directory that is there now may be a copy of the one that we were in. What cannot be removed
            // from it, a reader removes once this process has ended.
            let _ = self
                .host
                .open(&self.location, false)
                .map(|directory| remove_files(&directory, open.own_files().names()));
        }
    }

    /// The same as a fresh try, for a gate that is leaving.
    pub(super) fn withdraw_for_good(&mut self) {
        self.errors.begin_joining();
        self.withdraw();
        self.errors.finish_joining();
    }

    /// With `keep_entry` the entry and the marker stay, for readers to remove.
    pub fn close(&mut self, keep_entry: bool) {
        self.open.take().into_iter().for_each(|open| open.leave(keep_entry));
        (self.reader, self.is_attached) = (Reader::default(), false);
    }

    /// Returns whether it has left a directory. A mirror comes and goes without a gap in the main directory.
    fn attach(&mut self, location: Location, names: impl FnOnce() -> Names) -> Result<bool, IoError> {
        let stays = self.open.as_ref().is_some_and(|open| open.directories().main.is_current());
        let has_left_main = !stays && self.open.is_some();
        if !stays {
            self.location = location;
        }
        self.flag_since =
            self.location.is_isolated.then(|| raise_flag(&self.host, &self.location)).transpose()?;
        if !stays {
            let main = self.host.open(&self.location, true)?;
            self.open.take().into_iter().for_each(|open| open.leave(false));
            self.open = Some(Presence::new(self.host.clone(), self.location.clone(), main, names()));
        }
        let has_left_mirror = self.open.as_mut().is_some_and(Presence::follow_mirror);
        self.reader.start_over(has_left_main || has_left_mirror);
        self.is_attached = true;
        Ok(has_left_main || has_left_mirror)
    }

    fn attached(&self) -> Option<&Presence<H>> {
        self.open.as_ref().filter(|_| self.is_attached)
    }

    fn write_with(&mut self, write: impl Fn(&mut OwnFiles<H::Directory>, &H::Directory) -> io::Result<()>) {
        if let Some(Err(error)) =
            self.open.as_mut().filter(|_| self.is_attached).map(|open| open.write(write))
        {
            self.errors.add(IoError::io(&error, self.location.path()), false);
        }
    }

    /// A ledger that cannot be written is still read, so that the slots in it still count.
    fn read_with<T>(
        &mut self,
        read: impl FnOnce(&mut Reader<H::Directory>, &mut Presence<H>) -> io::Result<T>,
    ) -> Option<T> {
        let open = self.open.as_mut().filter(|_| self.is_attached && !self.errors.is_blind())?;
        read(&mut self.reader, open)
            .map_err(|error| self.go_blind(IoError::io(&error, self.location.path())))
            .ok()
    }

    /// A snapshot that cannot be kept up would count slots for ever after their release.
    fn go_blind(&mut self, error: IoError) {
        if !error.is_busy() {
            self.reader = Reader::default();
        }
        self.errors.add(error, true);
    }
}
