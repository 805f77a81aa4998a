//! One listing, and a read of whatever it shows to have changed.

use std::io::{self, ErrorKind};

use spawngate_protocol::{BELLS, MAX_STORED, Name, PARKED, POOL_PAUSE, PoolPause, decode_stored};
use spawngate_system::{Clock, Directory};

use super::peer_file::{Extent, Listed, read_peer};
use super::reader::{Reader, Strangers};
use super::removal::may_pass;

pub(super) const MAX_NAMES: usize = 16_384;
/// For when no keeper comes for them.
const MAX_SPENT_PINS: usize = 1024;

/// What a listing showed besides the peers.
#[derive(Default)]
pub struct Listing {
    pub has_own_entry: bool,
    pub has_own_marker: bool,
    /// Its inode number.
    pause: Option<u64>,
    strangers: Strangers,
}

impl<D: Directory> Reader<D> {
    /// For someone who has no files in the ledger.
    pub fn scan(&mut self, clock: &impl Clock, directory: &mut D) -> io::Result<()> {
        let listing = self.list(directory, None)?;
        self.read_changes(clock, directory, listing, false)
    }

    pub(super) fn list(&mut self, directory: &mut D, own_stem: Option<&[u8]>) -> io::Result<Listing> {
        for peer in &mut self.snapshot.peers {
            (peer.file.listed, peer.file.has_marker) = (Listed::Missed, false);
        }
        (self.has_bells, self.has_parked) = (false, false);
        let (mut listing, mut names) = (Listing::default(), 0);
        directory.list(|name, inode| {
            self.note_name(&mut listing, own_stem, name, inode);
            names += 1;
            names <= MAX_NAMES
        })?;
        if names > MAX_NAMES {
            return Err(io::Error::other(format!("it holds more than {MAX_NAMES} names")));
        }
        Ok(listing)
    }

    /// A listing may miss a name that is being renamed. A marker never moves, so its owner is known all the same,
    /// and an entry that was not listed is opened by name.
    pub(super) fn read_changes(
        &mut self,
        clock: &impl Clock,
        directory: &D,
        mut listing: Listing,
        with_slots: bool,
    ) -> io::Result<()> {
        let (mut has_changed, mut read) = (false, Ok(()));
        let extent = match (with_slots, self.snapshot.anyone_waits()) {
            (true, _) => Extent::Whole,
            // In a full pool a probe follows, which would open each holder's entry again.
            (false, true) => Extent::WholeIfShort,
            (false, false) => Extent::Header,
        };
        for position in (0..self.snapshot.peers.len()).rev() {
            let peer = &mut self.snapshot.peers[position];
            if peer.file.listed == Listed::Unchanged {
                continue;
            }
            has_changed = true;
            let spent = peer.file.pinned.take().filter(|_| self.spent_pins.len() < MAX_SPENT_PINS);
            self.spent_pins.extend(spent.map(|(_, pin)| pin));
            if peer.file.listed == Listed::Missed && !peer.file.has_marker && !peer.id.is_plain() {
                self.forget(position);
                continue;
            }
            read = read_peer(peer, clock, directory, extent, &mut self.buffer);
            if read.is_err() {
                break;
            }
            if !peer.file.exists && !peer.file.has_marker {
                self.forget(position);
            }
        }
        if has_changed {
            self.recount();
        }
        read.and_then(|()| self.read_pause(directory, &mut listing))?;
        self.has_news |= self.strangers != listing.strangers;
        self.strangers = listing.strangers;
        Ok(())
    }

    fn note_name(&mut self, listing: &mut Listing, own_stem: Option<&[u8]>, name: &[u8], inode: u64) {
        let is_known = match Name::of(name) {
            Name::PoolPause => return listing.pause = Some(inode),
            Name::Entry { stem, .. } if Some(stem) == own_stem => return listing.has_own_entry = true,
            Name::Marker { stem, .. } if Some(stem) == own_stem => return listing.has_own_marker = true,
            Name::Marker { stem, is_plain } => {
                self.peer_named(stem, is_plain).map(|it| it.file.has_marker = true)
            }
            Name::Entry { stem, is_plain } => self.peer_named(stem, is_plain).map(|peer| {
                // A name that is renamed meanwhile may be listed twice, once with each version.
                let is_same = peer.file.listed != Listed::Changed
                    && peer.file.pinned.as_ref().is_some_and(|(pinned, _)| *pinned == inode);
                peer.file.listed = if is_same { Listed::Unchanged } else { Listed::Changed };
            }),
            Name::Other => {
                self.has_bells |= name == BELLS.as_bytes();
                self.has_parked |= name == PARKED.as_bytes();
                None
            }
        };
        if is_known.is_none() && !Name::is_reserved(name) {
            listing.strangers.add(name, "its name is not that of an entry");
        }
    }

    fn read_pause(&mut self, directory: &D, listing: &mut Listing) -> io::Result<()> {
        let is_unchanged = match (listing.pause, &self.pause_pinned) {
            (Some(listed), Some((pinned, _))) => listed == *pinned,
            (None, None) => self.snapshot.pool_pause == PoolPause::default(),
            _ => false,
        };
        if is_unchanged {
            return Ok(());
        }
        let read = directory.read(POOL_PAUSE, MAX_STORED, &mut self.buffer);
        let found =
            read.and_then(|it| Ok((decode_stored(&self.buffer).map_err(io::Error::other)?, it.pinned)));
        (self.snapshot.pool_pause, self.pause_pinned) = match found {
            Ok(found) => found,
            Err(error) if may_pass::<D>(&error) => return Err(error),
            Err(error) => {
                if error.kind() != ErrorKind::NotFound {
                    listing.strangers.add(POOL_PAUSE.as_bytes(), &error.to_string());
                }
                Default::default()
            }
        };
        Ok(())
    }
}
