//! One listing, and a read of whatever it shows to have changed.

use std::io::{self, ErrorKind};

use spawngate_protocol::{
    BELLS, FormatError, MAX_STORED, Name, PARKED, POOL_PAUSE, PoolPause, SAVED_COPY, decode_stored,
};
use spawngate_system::{Clock, Directory};

use super::peer_file::{Extent, Listed, read_peer};
use super::reader::{Reader, Strangers};
use super::removal::may_pass;
use crate::stored::overrides_in;

pub(super) const MAX_NAMES: usize = 16_384;
/// For when no keeper comes for them.
const MAX_SPENT_PINS: usize = 1024;

/// A value, and the version that it was read from.
type Setting<T, Pin> = (Option<T>, Option<(u64, Pin)>);

/// What a listing showed besides the peers.
#[derive(Default)]
pub struct Listing {
    pub has_own_entry: bool,
    pub has_own_marker: bool,
    /// Their inode numbers.
    pause: Option<u64>,
    copy: Option<u64>,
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
        (self.has_listeners, self.has_parked) = (false, false);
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
        read.and_then(|()| self.read_settings(directory, &mut listing))?;
        self.has_news |= self.strangers != listing.strangers;
        self.strangers = listing.strangers;
        Ok(())
    }

    /// Reads the slots of each holder of which only the header is known. What fails is left for the next scan.
    pub(super) fn read_slots(&mut self, clock: &impl Clock, directory: &D) {
        for peer in &mut self.snapshot.peers {
            if peer.entry.slots.is_none() && peer.entry.header.usage.in_use > 0 && !peer.id.is_plain() {
                let _ = read_peer(peer, clock, directory, Extent::Whole, &mut self.buffer);
            }
        }
        self.recount();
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
                listing.copy = listing.copy.or((name == SAVED_COPY.as_bytes()).then_some(inode));
                self.has_listeners |= name == BELLS.as_bytes();
                self.has_parked |= name == PARKED.as_bytes();
                None
            }
        };
        if is_known.is_none() && !Name::is_reserved(name) {
            listing.strangers.add(name, "its name is not that of an entry");
        }
    }

    fn read_settings(&mut self, directory: &D, listing: &mut Listing) -> io::Result<()> {
        let is_stale = |listed: Option<u64>, pinned: &Option<(u64, D::Pin)>, has_value| match (listed, pinned)
        {
            (Some(listed), Some((pinned, _))) => listed != *pinned,
            (None, None) => has_value,
            _ => true,
        };
        if is_stale(listing.pause, &self.pause_pinned, self.snapshot.pool_pause != PoolPause::default()) {
            let (pause, pinned) =
                self.read_setting(directory, POOL_PAUSE, decode_stored, &mut listing.strangers)?;
            (self.snapshot.pool_pause, self.pause_pinned) = (pause.unwrap_or_default(), pinned);
        }
        if is_stale(listing.copy, &self.copy_pinned, self.snapshot.saved_copy.is_some()) {
            self.read_copy(directory, &mut listing.strangers)?;
        }
        Ok(())
    }

    pub(super) fn read_copy(&mut self, directory: &D, strangers: &mut Strangers) -> io::Result<()> {
        let decode = |bytes: &[u8]| overrides_in(&decode_stored(bytes)?);
        let (copy, pinned) = self.read_setting(directory, SAVED_COPY, decode, strangers)?;
        self.has_news |= self.snapshot.saved_copy.is_some() != copy.is_some();
        (self.snapshot.saved_copy, self.copy_pinned) = (copy, pinned);
        Ok(())
    }

    fn read_setting<T>(
        &mut self,
        directory: &D,
        name: &str,
        decode: impl Fn(&[u8]) -> Result<T, FormatError>,
        strangers: &mut Strangers,
    ) -> io::Result<Setting<T, D::Pin>> {
        let read = directory.read(name, MAX_STORED, &mut self.buffer);
        match read.and_then(|it| Ok((Some(decode(&self.buffer).map_err(io::Error::other)?), it.pinned))) {
            Err(error) if !may_pass::<D>(&error) => {
                if error.kind() != ErrorKind::NotFound {
                    strangers.add(name.as_bytes(), &error.to_string());
                }
                Ok((None, None))
            }
            found => found,
        }
    }
}
