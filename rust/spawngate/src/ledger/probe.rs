//! Asking the machine which owners and children have ended. `count.rs` of the protocol says what follows from that.

use std::io;
use std::time::Duration;

use spawngate_protocol::{
    Bucket, Budget, Child, Evidence, Examiner, Group, Instant, Lock, MAX_HEADER, Names, Record, Sighting,
    State,
};
use spawngate_system::{Directory, Host};

use super::killed::records_of_waiters;
use super::peer_file::{Extent, PeerOf, read_peer};
use super::reader::Reader;
use super::removal::remove_files;
use crate::searches::{Search, Searches};
use crate::settings::Options;

const KEEP_EVERY: Duration = Duration::from_secs(3600);

/// The reader's own settings, for what an entry does not say.
#[derive(Clone, Copy)]
pub struct Rules {
    bucket: Bucket,
    stale_after: Option<Duration>,
}

impl Rules {
    pub fn new(budget: Budget, options: &Options) -> Self {
        Self { bucket: Bucket::of(&budget), stale_after: options.stale_after }
    }
}

impl<D: Directory> Reader<D> {
    /// Examines each `wanted` peer, and removes the files of those that are gone and no longer matter. Returns
    /// what the log should say of their waiters.
    pub fn probe<H: Host<Directory = D>>(
        &mut self,
        host: &H,
        directory: &D,
        searches: &mut Searches,
        rules: Rules,
        wanted: impl Fn(&PeerOf<D>) -> bool,
    ) -> io::Result<Vec<Record>> {
        let (now, mut killed) = (host.now(), Vec::new());
        let examiner = Examiner::new(host.identity(), now, rules.stale_after);
        let (mut machine, mut examined) = (Machine { host, directory, searches }, Ok(()));
        for position in (0..self.snapshot.peers.len()).rev() {
            let peer = &mut self.snapshot.peers[position];
            if !wanted(peer) {
                continue;
            }
            examined = machine.examine(&examiner, peer, &mut self.buffer);
            if examined.is_err() {
                break;
            }
            keep_if_idle(peer, directory, now.instant);
            // A file that cannot be read as a plain entry may be something else, which is not ours to remove.
            let is_foreign = peer.id.is_plain() && peer.file.trouble.is_some();
            let is_spent = peer.state == State::Gone
                && !is_foreign
                && !examiner.still_matters(&peer.entry, rules.bucket);
            // Several readers may get here, and only the one whose removal succeeds logs the waiters.
            if is_spent
                && !peer.file.killed_waiters.is_empty()
                && directory.remove(&peer.file.names.entry).is_ok()
            {
                killed.append(&mut peer.file.killed_waiters);
            }
            if is_spent && remove_files(directory, &peer.file.names).is_ok() {
                self.forget(position);
            }
        }
        self.recount();
        // One large entry must not leave its size behind in every gate.
        self.buffer.clear();
        self.buffer.shrink_to(MAX_HEADER);
        examined.map(|()| killed)
    }
}

/// Nobody writes the files of an owner that is gone or stopped, and its children may run for weeks.
fn keep_if_idle<D: Directory>(peer: &mut PeerOf<D>, directory: &D, now: Instant) {
    let is_idle = peer.state != State::Running && !peer.entry.header.usage.is_nothing();
    if let Some(marker) = peer.file.names.marker.as_ref().filter(|_| is_idle && now >= peer.file.keep_at) {
        directory.keep_from_cleaners(&peer.file.names.entry);
        directory.keep_from_cleaners(marker);
        peer.file.keep_at = now + KEEP_EVERY;
    }
}

struct Machine<'a, H: Host> {
    host: &'a H,
    directory: &'a H::Directory,
    searches: &'a mut Searches,
}

impl<H: Host> Machine<'_, H> {
    fn examine(
        &mut self,
        examiner: &Examiner<'_>,
        peer: &mut PeerOf<H::Directory>,
        buffer: &mut Vec<u8>,
    ) -> io::Result<()> {
        if peer.state != State::Gone {
            let life = examiner.life_of(peer.id, &peer.entry, &About(self, &peer.file.names));
            // A plain entry may have been written in place, which no listing shows.
            if life == State::Gone || peer.id.is_plain() || (peer.is_readable && peer.entry.slots.is_none()) {
                read_peer(peer, self.host, self.directory, Extent::Whole, buffer)?;
            }
            if life == State::Gone && peer.entry.header.waiting > 0 {
                peer.file.killed_waiters = records_of_waiters(peer.id.pid(), &peer.entry, self.host.now());
            }
            peer.state = examiner.state_of(life, peer.state, &peer.entry);
        }
        examiner.discount(peer.id, peer.state, &mut peer.entry, &mut About(self, &peer.file.names));
        Ok(())
    }
}

/// The machine's answers about one owner.
struct About<'a, 'machine, H: Host>(&'a mut Machine<'machine, H>, &'a Names);

impl<H: Host> Evidence for About<'_, '_, H> {
    fn inspect(&self, pid: u32) -> Option<Sighting> {
        self.0.host.inspect(pid)
    }

    fn was_reaped(&self, pid: u32) -> bool {
        self.0.host.was_reaped(pid)
    }

    fn group_runs(&mut self, group: Group) -> bool {
        self.0.searches.runs(self.0.host, Search::Group(group))
    }

    fn foreign_child_runs(&mut self, child: Child) -> bool {
        self.0.searches.runs(self.0.host, Search::Foreign(child))
    }

    fn marker_lock(&self) -> Lock {
        self.1.marker.as_ref().map_or(Lock::Unknown, |marker| self.0.directory.marker_lock(marker))
    }
}
