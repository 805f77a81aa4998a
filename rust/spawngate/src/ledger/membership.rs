//! A gate's place in its ledger: joining it, writing and reading there, losing it and finding it again.
//!
//! No step here returns its error. The first one is kept as the [`Trouble`] that an admission asks about, and
//! stands until the gate joins again.

use std::io;
use std::path::PathBuf;

use spawngate_protocol::{Name, Names, OwnEntry, Parked, Record, Trouble};
use spawngate_system::{Directory, Host, IoError};

use super::own_files::OwnFiles;
use super::peer_file::PeerOf;
use super::probe::Rules;
use super::reader::{Reader, Strangers};
use super::removal::remove_files;
use super::sleepers::{ParkedOwner, for_each_name};
use crate::searches::Searches;
use crate::settings::Settings;

pub struct Membership<H: Host> {
    /// Empty while the ledger cannot be read.
    pub reader: Reader<H::Directory>,
    /// Chosen when a ledger is first opened, and kept from then on.
    names: Option<Names>,
    joined: Option<Joined<H::Directory>>,
    /// Whether the ledger's path led to `joined` when last checked.
    is_attached: bool,
    /// It reads, but has no marker and no entry yet, and publishes nothing until [`Membership::come_in`].
    pub is_outside: bool,
    /// Whether a scan reads more than the headers.
    reads_slots: bool,
    health: Health,
}

struct Joined<D: Directory> {
    directory: D,
    path: PathBuf,
    own_files: OwnFiles<D>,
}

#[derive(Default)]
struct Health {
    fault: Option<IoError>,
    /// The fault is in reading, or in opening the directory.
    is_blind: bool,
    is_busy: bool,
    /// How often a fault has ended.
    recoveries: u32,
}

impl<H: Host> Default for Membership<H> {
    fn default() -> Self {
        Self {
            reader: Reader::default(),
            names: None,
            joined: None,
            is_attached: false,
            is_outside: false,
            reads_slots: false,
            health: Health::default(),
        }
    }
}

impl<H: Host> Membership<H> {
    pub fn reading_slots() -> Self {
        Self { reads_slots: true, ..Self::default() }
    }

    pub fn trouble(&self) -> Option<Trouble> {
        if self.health.is_busy { Some(Trouble::Busy) } else { self.fault().map(|_| Trouble::Unusable) }
    }

    pub fn fault(&self) -> Option<&IoError> {
        self.health.fault.as_ref()
    }

    pub fn is_blind(&self) -> bool {
        self.health.is_blind
    }

    pub fn recoveries(&self) -> u32 {
        self.health.recoveries
    }

    /// Empty until a ledger has been opened.
    pub fn stem(&self) -> &str {
        self.names.as_ref().map_or("", |names| &names.stem)
    }

    /// The waiting gates of other pid namespaces, each by its stem and by its pid here, if it has one.
    pub fn foreign_waiters(&self, scope: u32) -> impl Iterator<Item = (&str, u32)> {
        let peers = self.reader.snapshot.peers.iter();
        peers.filter(move |peer| peer.entry.header.waiting > 0 && !peer.id.is_in(scope)).filter_map(|peer| {
            let names = &peer.file.names;
            Some((&*names.stem, self.directory()?.marker_holder(names.marker.as_ref()?)?))
        })
    }

    pub fn directory(&self) -> Option<&H::Directory> {
        self.joined.as_ref().filter(|_| self.is_attached).map(|joined| &joined.directory)
    }

    pub fn parked(&self) -> Option<&Parked> {
        self.joined.as_ref()?.own_files.parked.as_ref()
    }

    /// Whether its entry belongs in the listing.
    pub fn is_listed(&self) -> bool {
        !self.is_outside && self.parked().is_none()
    }

    /// Returns whether it was outside, and so has an entry to publish.
    pub fn come_in(&mut self) -> bool {
        let needs_entry = std::mem::take(&mut self.is_outside) && self.is_listed();
        if needs_entry {
            self.hold_marker();
        }
        needs_entry
    }

    /// For the files of a sleeper, whose errors are no trouble.
    pub fn with_own_files<T>(
        &mut self,
        act: impl FnOnce(&mut OwnFiles<H::Directory>, &H::Directory) -> T,
    ) -> Option<T> {
        let joined = self.joined.as_mut().filter(|_| self.is_attached)?;
        Some(act(&mut joined.own_files, &joined.directory))
    }

    /// By their markers, without reading any entry.
    pub fn count_owners(&self) -> u32 {
        let mut count = 0;
        if let Some(directory) = self.directory() {
            for_each_name(directory, ".", |name| {
                count += u32::from(matches!(Name::of(name), Name::Marker { .. }))
            });
        }
        count
    }

    pub fn list_parked(&self) -> Vec<Parked> {
        self.directory().map(|directory| self.reader.list_parked(directory)).unwrap_or_default()
    }

    pub fn review_sleepers(&self, host: &H) -> Vec<ParkedOwner> {
        self.directory().map(|it| self.reader.review_sleepers(host, it, self.stem())).unwrap_or_default()
    }

    /// Looks whether the ledger's path still leads to the open directory.
    pub fn check_attached(&mut self) -> bool {
        self.is_attached = self.joined.as_ref().is_some_and(|joined| joined.directory.is_current());
        self.is_attached
    }

    /// Without a listing: reads the copy of the saved settings again, and answers whether the gate's entry is missing.
    pub fn glance(&mut self) -> bool {
        let glance = |reader: &mut Reader<_>,
                      Joined { directory, own_files, .. }: &mut Joined<H::Directory>| {
            // An error that matters will be met by the next scan.
            let _ = reader.read_copy(directory, &mut Strangers::default());
            let read = directory.read(&own_files.names.entry, 1, &mut Vec::new());
            Ok(read.is_err_and(|error| error.kind() == io::ErrorKind::NotFound))
        };
        self.is_listed() && self.read_with(glance) == Some(true)
    }

    pub fn has_joined(&self) -> bool {
        self.joined.is_some()
    }

    /// Forgets a busy file, if that is all that is wrong. The entry may then be out of date.
    pub fn forget_busy(&mut self) -> bool {
        self.health.fault.is_none() && std::mem::take(&mut self.health.is_busy)
    }

    /// Forgets all trouble. What it returns goes to [`Membership::finish_joining`].
    pub fn begin_joining(&mut self) -> Option<IoError> {
        (self.health.is_blind, self.health.is_busy) = (false, false);
        self.health.fault.take()
    }

    pub fn finish_joining(&mut self, earlier: Option<IoError>) {
        match self.trouble() {
            // A join that a busy file cut short proves nothing.
            Some(Trouble::Busy) => self.health.fault = self.health.fault.take().or(earlier),
            Some(Trouble::Unusable) => {}
            None => self.health.recoveries += u32::from(earlier.is_some()),
        }
    }

    /// Opens or creates the ledger if need be, and holds a marker in it. Returns whether it is a new one.
    pub fn attach(&mut self, host: &H, settings: &mut Settings) -> bool {
        let is_new =
            !self.is_attached && self.open(host, settings).map_err(|fault| self.go_blind(fault)).is_ok();
        self.hold_marker();
        is_new
    }

    /// Must come before the first entry. Calling it again mends a marker that was removed or unlocked.
    pub fn hold_marker(&mut self) {
        if !self.is_outside {
            self.write_with(OwnFiles::hold_marker);
        }
    }

    pub fn keep_from_cleaners(&mut self) {
        self.with_own_files(|own_files, directory| own_files.keep_from_cleaners(directory));
    }

    /// From now on the marker stays locked for as long as this process, or one that it forks, keeps it open.
    pub fn share_marker(&mut self) {
        if let Some(joined) = &self.joined {
            joined.own_files.share_marker(&joined.directory);
        }
    }

    /// It is tried in trouble too, so that a claim that reached the ledger is taken back.
    pub fn publish(&mut self, bytes: &[u8]) {
        if !self.is_outside {
            self.write_with(|own_files, directory| own_files.publish(directory, bytes));
        }
    }

    /// Does ahead of time what it can of the next `publish`, which meets any error again. Returns whether it could.
    pub fn prepare(&mut self) -> bool {
        self.trouble().is_none()
            && self.joined.as_mut().is_some_and(|joined| joined.own_files.prepare(&joined.directory).is_ok())
    }

    pub fn scan(&mut self, host: &H) -> OwnEntry {
        let list = |reader: &mut Reader<_>, joined: &mut Joined<_>| {
            reader.list(&mut joined.directory, Some(joined.own_files.names.stem.as_bytes()))
        };
        let Some(mut listing) = self.read_with(list) else { return OwnEntry::Missing };
        let needs_marker =
            self.names.as_ref().is_some_and(|names| names.marker.is_some()) && self.is_listed();
        if needs_marker && !listing.has_own_marker && self.trouble().is_none() {
            // While our marker was gone, another gate's listing could miss our entry altogether. That gate had
            // published before it listed, so a listing that begins once the marker is back finds its claim.
            self.hold_marker();
            let Some(again) = self.read_with(list) else { return OwnEntry::Missing };
            listing = again;
        }
        let own_entry = if listing.has_own_entry { OwnEntry::Listed } else { OwnEntry::Missing };
        let reads_slots = self.reads_slots;
        self.read_with(|reader, joined| reader.read_changes(host, &joined.directory, listing, reads_slots));
        own_entry
    }

    pub fn probe(
        &mut self,
        host: &H,
        searches: &mut Searches,
        rules: Rules,
        wanted: impl Fn(&PeerOf<H::Directory>) -> bool,
    ) -> Vec<Record> {
        let probe = |reader: &mut Reader<_>, joined: &mut Joined<_>| {
            reader.probe(host, &joined.directory, searches, rules, wanted)
        };
        self.read_with(probe).unwrap_or_default()
    }

    /// For the log, whose failures are no trouble with the ledger.
    pub fn read_slots(&mut self, host: &H) {
        if let Some(joined) = self.joined.as_ref().filter(|_| self.is_attached) {
            self.reader.read_slots(host, &joined.directory);
        }
    }

    /// Removes the entry. One that stayed would count for as long as this process lives.
    pub fn withdraw(&mut self, host: &H, settings: &Settings) {
        if self.is_attached {
            self.write_with(OwnFiles::withdraw);
        } else if let Some(names) = &self.names {
            // The directory that is there now may be a copy of the one that we were in. What cannot be removed
            // from it, a reader removes once this process has ended.
            let _ = host.open(&settings.location, false).map(|directory| remove_files(&directory, names));
        }
    }

    /// With `keep_entry` the entry and the marker stay, for readers to remove.
    pub fn leave(&mut self, keep_entry: bool) {
        if let Some(Joined { directory, own_files, .. }) = self.joined.take() {
            own_files.leave(&directory, keep_entry);
        }
        (self.reader, self.is_attached) = (Reader::default(), false);
    }

    pub fn fail(&mut self, fault: IoError) {
        if fault.is_busy() {
            self.health.is_busy = true;
        } else {
            self.health.fault.get_or_insert(fault);
        }
    }

    /// The old directory is left only once a new one is open: what is wrong with its path may pass.
    fn open(&mut self, host: &H, settings: &mut Settings) -> Result<(), IoError> {
        settings.follow_user(host);
        let directory = host.open(&settings.location, true)?;
        self.leave(false);
        // Only now is the host sure of this process's identity.
        let names = self.names.get_or_insert_with(|| match host.identity() {
            identity if settings.options.orca => Names::for_plain(identity.process.pid),
            identity => Names::for_gate(identity, host.nonce()),
        });
        let (path, own_files) = (settings.location.path(), OwnFiles::new(names.clone()));
        (self.joined, self.is_attached) = (Some(Joined { directory, path, own_files }), true);
        Ok(())
    }

    fn write_with(
        &mut self,
        write: impl FnOnce(&mut OwnFiles<H::Directory>, &H::Directory) -> io::Result<()>,
    ) {
        let Some(joined) = self.joined.as_mut().filter(|_| self.is_attached) else { return };
        if let Err(error) = write(&mut joined.own_files, &joined.directory) {
            let fault = IoError::io(&error, &joined.path);
            self.fail(fault);
        }
    }

    /// A ledger that cannot be written is still read, so that the slots in it still count.
    fn read_with<T>(
        &mut self,
        read: impl FnOnce(&mut Reader<H::Directory>, &mut Joined<H::Directory>) -> io::Result<T>,
    ) -> Option<T> {
        let joined = self.joined.as_mut().filter(|_| self.is_attached && !self.health.is_blind)?;
        let answer = read(&mut self.reader, joined).map_err(|error| IoError::io(&error, &joined.path));
        answer.map_err(|fault| self.go_blind(fault)).ok()
    }

    /// A snapshot that cannot be kept up would count slots for ever after their release.
    fn go_blind(&mut self, fault: IoError) {
        if !fault.is_busy() {
            (self.reader, self.health.is_blind) = (Reader::default(), true);
        }
        self.fail(fault);
    }
}
