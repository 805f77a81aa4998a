//! A snapshot of a ledger, with all that it takes to bring it up to date cheaply.

use std::io;

use rustc_hash::FxHashMap;
use spawngate_protocol::{
    Liveness, MAX_HEADER, Name, Names, Overrides, POOL_PAUSE, PoolPause, QUEUE, SAVED_COPY, Snapshot, State,
    WAKE, decode_stored, parse_ticket, scope, ticket_owner,
};
use spawngate_system::{Directory, Host};

use super::copies::SavedCopy;
use super::directories::{Directories, inode_in};
use super::files::{MAX_NAMES, for_each_name};
use super::loss::Loss;
use super::peer_file::{Extent, Listed, PeerFile, PeerOf, new_peer, path_of, read_peer, take_entry};
use super::probe::Probe;
use super::strangers::Strangers;
use super::wake;
use crate::diagnostic::Diagnostic;
use crate::stored::overrides_in;

/// For when no keeper comes for them.
const MAX_SPENT_PINS: usize = 1024;

/// How much of a ledger a scan takes in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// Its tickets, and the headers of its entries.
    Queue,
    /// Its entries in full, and no tickets.
    Slots,
}

/// Which of the reader's own files one directory has.
#[derive(Clone, Copy, Default)]
pub struct OwnNames {
    pub entry: bool,
    pub marker: bool,
    pub ticket: bool,
}

/// What a listing showed besides the peers.
#[derive(Default)]
pub struct Listing {
    /// In the main directory, and in the mirror.
    pub own: [OwnNames; 2],
    /// Their inode numbers.
    pause: Option<u64>,
    copy: Option<u64>,
    strangers: Strangers,
}

pub struct Reader<D: Directory> {
    snapshot: Snapshot<PeerFile<D::Pin>>,
    /// Each peer's position, by its stem.
    positions: FxHashMap<Box<[u8]>, usize>,
    pause: SavedCopy<D, PoolPause>,
    copy: SavedCopy<D, Overrides>,
    /// Of versions that have been replaced. Dropping one can free its file, which on some disks takes milliseconds.
    spent_pins: Vec<D::Pin>,
    /// Whether the last listing showed these folders.
    has_fifos: bool,
    has_tickets: bool,
    strangers: Strangers,
    has_damage: bool,
    has_news: bool,
    loss: Loss,
    buffer: Vec<u8>,
}

impl<D: Directory> Default for Reader<D> {
    fn default() -> Self {
        Self {
            snapshot: Snapshot::default(),
            positions: FxHashMap::default(),
            pause: SavedCopy::new(POOL_PAUSE, decode_stored),
            copy: SavedCopy::new(SAVED_COPY, |bytes| overrides_in(&decode_stored(bytes)?)),
            spent_pins: Vec::new(),
            has_fifos: false,
            has_tickets: false,
            strangers: Strangers::default(),
            has_damage: false,
            has_news: true,
            loss: Loss::default(),
            buffer: Vec::new(),
        }
    }
}

impl<D: Directory> Reader<D> {
    pub fn snapshot(&self) -> &Snapshot<PeerFile<D::Pin>> {
        &self.snapshot
    }

    /// What is remembered of each peer's waiters, with its stem and its state.
    pub fn livenesses(&mut self) -> impl Iterator<Item = (&str, State, &mut Liveness)> {
        self.snapshot.peers.iter_mut().map(|peer| (&*peer.names.stem, peer.state, &mut peer.liveness))
    }

    pub fn has_fifos(&self) -> bool {
        self.has_fifos
    }

    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let mut damaged = Strangers::default();
        for peer in &self.snapshot.peers {
            peer.file.damage.iter().for_each(|why| damaged.add(path_of(peer).as_bytes(), why));
        }
        damaged.diagnostics(&self.strangers)
    }

    /// Returns whether the diagnostics may have changed since the last call.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// Since the last call.
    pub fn take_loss(&mut self) -> Loss {
        std::mem::take(&mut self.loss)
    }

    /// Something has removed the gate's own entry. The copies of the saved settings may have gone with it.
    pub fn note_loss(&mut self) {
        self.loss.is_own = true;
        self.loss.copies = self.loss.copies.or(Some((self.snapshot.saved_copy, self.snapshot.pool_pause)));
    }

    /// For other directories than those that it has read. If one of those `is_lost`, it remembers what was there.
    pub fn start_over(&mut self, is_lost: bool) {
        if is_lost {
            self.note_loss();
            self.snapshot.peers.iter().for_each(|peer| self.loss.note_holder(peer.names.id, &peer.entry));
        }
        *self = Self { loss: self.take_loss(), ..Self::default() };
    }

    pub fn spent_pins(&mut self) -> &mut Vec<D::Pin> {
        &mut self.spent_pins
    }

    /// Lets the file system free the versions that were last read, and forgets the tickets. The next scan reads it all.
    pub fn shrink(&mut self) {
        self.snapshot.peers.retain(|peer| !peer.file.is_ticket);
        self.snapshot.peers.shrink_to_fit();
        self.snapshot.peers.iter_mut().for_each(|peer| peer.file.pinned = None);
        let stems = self.snapshot.peers.iter().map(|peer| peer.names.stem.as_bytes().into());
        self.positions = stems.zip(0..).collect();
    }

    pub fn list(
        &mut self,
        directories: &mut Directories<D>,
        own_stem: &str,
        reading: Reading,
    ) -> io::Result<Listing> {
        for PeerFile { listed, has_marker, .. } in self.snapshot.peers.iter_mut().map(|peer| &mut peer.file) {
            (*listed, *has_marker) = (Listed::Missed, false);
        }
        (self.has_fifos, self.has_tickets) = (false, false);
        let mut listing = Listing::default();
        for (position, directory) in directories.iter_mut().enumerate() {
            let mut names = 0;
            directory.list(|name, inode| {
                self.note_name(&mut listing, own_stem.as_bytes(), position, name, inode_in(position, inode));
                names += 1;
                names <= MAX_NAMES
            })?;
            if names > MAX_NAMES {
                return Err(io::Error::other(format!("it holds more than {MAX_NAMES} names")));
            }
        }
        self.snapshot.peers.iter_mut().for_each(|peer| peer.file.ticket.1 = Listed::Missed);
        // A gate writes its ticket before it removes its entry, and keeps the ticket when it writes an entry again.
        // So in this order no waiter is missed.
        if self.has_tickets && reading == Reading::Queue {
            for (directory, own) in directories.iter().zip(&mut listing.own) {
                for_each_name(directory, QUEUE, |name| self.note_ticket(own, own_stem.as_bytes(), name));
            }
        }
        Ok(listing)
    }

    /// A listing may miss a name that is being renamed. A marker never moves, so its owner is known all the same,
    /// and an entry that was not listed is opened by name.
    pub fn read_changes(
        &mut self,
        host: &impl Host,
        directories: &Directories<D>,
        mut listing: Listing,
        reading: Reading,
    ) -> io::Result<()> {
        let extent = match (reading, self.snapshot.anyone_waits() || self.has_tickets) {
            (Reading::Slots, _) => Extent::Whole,
            // In a full pool a probe follows, which would open each holder's entry again.
            (Reading::Queue, true) => Extent::WholeIfShort,
            (Reading::Queue, false) => Extent::Header,
        };
        let (mut has_changed, mut read) = (false, Ok(()));
        for position in (0..self.snapshot.peers.len()).rev() {
            let (file, is_plain) =
                (&self.snapshot.peers[position].file, self.snapshot.peers[position].names.id.is_plain());
            let is_in_ledger = file.listed != Listed::Missed || file.has_marker || is_plain;
            let is_same = if is_in_ledger {
                file.listed == Listed::Unchanged
            } else {
                file.is_ticket && file.ticket.1 == Listed::Unchanged
            };
            if !is_same {
                has_changed = true;
                read = self.read_change(position, is_in_ledger, host, directories, extent);
            }
            if read.is_err() {
                break;
            }
        }
        if has_changed {
            self.recount();
        }
        read?;
        if self.pause.is_stale(listing.pause, self.snapshot.pool_pause != PoolPause::default()) {
            self.snapshot.pool_pause =
                self.pause.read(directories, &mut listing.strangers)?.unwrap_or_default();
        }
        if self.copy.is_stale(listing.copy, self.snapshot.saved_copy.is_some()) {
            self.read_copy(directories, &mut listing.strangers)?;
        }
        self.has_news |= self.strangers != listing.strangers;
        self.strangers = listing.strangers;
        Ok(())
    }

    pub fn read_copy(&mut self, directories: &Directories<D>, strangers: &mut Strangers) -> io::Result<()> {
        let copy = self.copy.read(directories, strangers)?;
        self.has_news |= std::mem::replace(&mut self.snapshot.saved_copy, copy).is_some() != copy.is_some();
        Ok(())
    }

    /// Reads the slots of each holder of which only the header is known. What fails is left for the next scan.
    pub fn read_slots(&mut self, host: &impl Host, directories: &Directories<D>) {
        for peer in &mut self.snapshot.peers {
            if peer.entry.slots.is_none() && peer.entry.header.usage.in_use > 0 && !peer.names.id.is_plain() {
                let _ = read_peer(peer, host, directories, Extent::Whole, &mut self.buffer);
            }
        }
        self.recount();
    }

    /// Examines each `wanted` peer.
    pub fn probe<H: Host<Directory = D>>(
        &mut self,
        probe: &mut Probe<'_, H>,
        wanted: impl Fn(&PeerOf<D>) -> bool,
    ) -> io::Result<()> {
        probe.note_owners(&self.snapshot.peers);
        let examined = (0..self.snapshot.peers.len()).rev().try_for_each(|position| {
            let peer = &mut self.snapshot.peers[position];
            if wanted(peer) && probe.examine(peer)? {
                self.forget(position);
            }
            Ok(())
        });
        self.recount();
        examined
    }

    /// Removes the FIFOs of gates that have died, and the folder of tickets if it is empty.
    pub fn tidy<H: Host<Directory = D>>(&self, host: &H, directories: &Directories<D>) {
        for directory in directories.iter() {
            if self.has_fifos {
                wake::remove_abandoned(host, directory, |stem| self.positions.contains_key(stem.as_bytes()));
            }
            if self.has_tickets {
                let _ = directory.remove_folder(QUEUE);
            }
        }
    }

    fn read_change(
        &mut self,
        position: usize,
        is_in_ledger: bool,
        host: &impl Host,
        directories: &Directories<D>,
        extent: Extent,
    ) -> io::Result<()> {
        let peer = &mut self.snapshot.peers[position];
        let spent = peer.file.pinned.take().filter(|_| self.spent_pins.len() < MAX_SPENT_PINS);
        self.spent_pins.extend(spent.map(|(_, pin)| pin));
        (peer.file.is_ticket, peer.file.exists) = (false, false);
        let mut loss = Loss::default();
        if peer.file.listed == Listed::Missed {
            loss.note_holder(peer.names.id, &peer.entry);
        }
        if is_in_ledger {
            read_peer(peer, host, directories, extent, &mut self.buffer)?;
        }
        if !peer.file.exists && peer.file.ticket.1 != Listed::Missed {
            (peer.file.is_ticket, peer.file.exists, peer.file.damage) = (true, true, None);
            take_entry(peer, host, parse_ticket(&peer.file.ticket.0));
            // A reader that cannot see the boot's id needs the owner's, which the name of a ticket lacks.
            if host.identity().boot.is_empty() && !peer.names.id.is_in(scope(host.identity())) {
                read_peer(peer, host, directories, Extent::Header, &mut self.buffer)?;
            }
        }
        if !peer.file.exists {
            self.loss.add(loss);
        }
        if !peer.file.exists && !peer.file.has_marker {
            self.forget(position);
        }
        Ok(())
    }

    fn note_name(
        &mut self,
        listing: &mut Listing,
        own_stem: &[u8],
        position: usize,
        name: &[u8],
        inode: u64,
    ) {
        let is_known = match Name::of(name) {
            Name::PoolPause => return listing.pause = listing.pause.or(Some(inode)),
            Name::Entry { stem, .. } if stem == own_stem => return listing.own[position].entry = true,
            Name::Marker { stem, .. } if stem == own_stem => return listing.own[position].marker = true,
            Name::Marker { stem, is_plain } => {
                self.peer_named(stem, is_plain).map(|it| it.file.has_marker = true)
            }
            Name::Entry { stem, is_plain } => self.peer_named(stem, is_plain).map(|peer| {
                // The main directory's copy is the one that is read.
                if position > 0 && peer.file.listed != Listed::Missed {
                    return;
                }
                // A name that is renamed meanwhile may be listed twice, once with each version.
                let is_same = peer.file.listed != Listed::Changed
                    && peer.file.pinned.as_ref().is_some_and(|(pinned, _)| *pinned == inode);
                peer.file.listed = if is_same { Listed::Unchanged } else { Listed::Changed };
            }),
            Name::Other => {
                listing.copy = listing.copy.or((name == SAVED_COPY.as_bytes()).then_some(inode));
                self.has_fifos |= name == WAKE.as_bytes();
                self.has_tickets |= name == QUEUE.as_bytes();
                None
            }
        };
        if is_known.is_none() && !Name::is_reserved(name) {
            listing.strangers.add(name, "its name is not that of an entry");
        }
    }

    fn note_ticket(&mut self, own: &mut OwnNames, own_stem: &[u8], name: &[u8]) {
        let stem = ticket_owner(name);
        if stem == own_stem {
            own.ticket = true;
        } else if let Some(PeerFile { ticket, .. }) = self.peer_named(stem, false).map(|peer| &mut peer.file)
        {
            if ticket.0.as_bytes() != name {
                *ticket = (String::from_utf8_lossy(name).into_owned(), Listed::Changed);
            } else if ticket.1 == Listed::Missed {
                ticket.1 = Listed::Unchanged;
            }
        }
    }

    /// Adds the peer if it is new. `None` if the name is no owner's.
    fn peer_named(&mut self, stem: &[u8], is_plain: bool) -> Option<&mut PeerOf<D>> {
        let peers = &mut self.snapshot.peers;
        let position = match self.positions.get(stem) {
            Some(position) => *position,
            None => {
                peers.push(new_peer(Names::parse(stem, is_plain)?));
                self.positions.insert(stem.into(), peers.len() - 1);
                peers.len() - 1
            }
        };
        peers.get_mut(position).filter(|peer| peer.names.id.is_plain() == is_plain)
    }

    /// The last peer takes its position.
    fn forget(&mut self, position: usize) {
        let peers = &mut self.snapshot.peers;
        self.positions.remove(peers.swap_remove(position).names.stem.as_bytes());
        if let Some(moved) =
            peers.get(position).and_then(|it| self.positions.get_mut(it.names.stem.as_bytes()))
        {
            *moved = position;
        }
    }

    fn recount(&mut self) {
        self.snapshot.recount();
        let has_damage = self.snapshot.peers.iter().any(|peer| peer.file.damage.is_some());
        self.has_news |= std::mem::replace(&mut self.has_damage, has_damage) || has_damage;
        // One large entry must not leave its size behind in every gate.
        self.buffer.clear();
        self.buffer.shrink_to(MAX_HEADER);
    }
}
