//! Asking the machine whether one owner and its children have ended. `count.rs` of the protocol says what follows.

use std::io;
use std::time::Duration;

use spawngate_protocol::{
    Bucket, Budget, Child, Evidence, Examiner, Group, Lock, Names, Now, Orphans, Process, QUEUE, Record,
    Sighting, State, fifo_of, scope,
};
use spawngate_system::{Directory, Host};

use super::directories::Directories;
use super::files::{copy_entry, remove_files};
use super::killed::records_of_killed;
use super::peer_file::{Extent, PeerOf, path_of, read_peer};
use crate::searches::{Search, Searches};
use crate::settings::Options;

const KEEP_EVERY: Duration = Duration::from_secs(3600);

/// The reader's own settings, for what an entry does not say.
#[derive(Clone, Copy)]
pub struct Rules {
    /// `None` for a reader that does not know the pool's budget, and so removes nothing.
    bucket: Option<Bucket>,
    stale_after: Option<Duration>,
}

impl Rules {
    pub fn new(budget: Option<Budget>, options: &Options) -> Self {
        Self { bucket: budget.as_ref().map(Bucket::of), stale_after: options.stale_after }
    }
}

pub struct Probe<'a, H: Host> {
    host: &'a H,
    directories: &'a Directories<H::Directory>,
    searches: &'a mut Searches,
    rules: Rules,
    now: Now,
    buffer: Vec<u8>,
    /// This process, and those of the ledger's other owners.
    owners: Vec<Process>,
    /// What the log should say of the dead.
    pub killed: Vec<Record>,
}

impl<'a, H: Host> Probe<'a, H> {
    pub fn new(
        host: &'a H,
        directories: &'a Directories<H::Directory>,
        searches: &'a mut Searches,
        rules: Rules,
    ) -> Self {
        Self {
            host,
            directories,
            searches,
            rules,
            now: host.now(),
            buffer: Vec::new(),
            owners: vec![host.identity().process],
            killed: Vec::new(),
        }
    }

    pub fn note_owners(&mut self, peers: &[PeerOf<H::Directory>]) {
        let scope = scope(self.host.identity());
        self.owners.extend(peers.iter().filter_map(|peer| peer.names.id.process_in(scope)));
    }

    /// Takes out of the peer's entry what has ended, and removes its files if it is gone and no longer matters. Returns
    /// whether they were removed.
    pub fn examine(&mut self, peer: &mut PeerOf<H::Directory>) -> io::Result<bool> {
        let (examiner, id) =
            (Examiner::new(self.host.identity(), self.now, self.rules.stale_after), peer.names.id);
        if peer.state != State::Gone {
            let life = examiner.life_of(id, &peer.entry, &About(self, &peer.names, peer.file.is_ticket));
            // No listing shows that a plain entry was written in place, or that a tie was appended.
            if life == State::Gone
                || id.is_plain()
                || (peer.is_readable && peer.entry.may_lack_slots_or_ties())
            {
                read_peer(peer, self.host, self.directories, Extent::Whole, &mut self.buffer)?;
            }
            if life == State::Gone {
                let now = self.host.now();
                let has_lost_helper = || About(self, &peer.names, false).marker_lock() == Lock::Abandoned;
                peer.file.unlogged = records_of_killed(id.pid(), &peer.entry, now, has_lost_helper);
            }
            peer.state = examiner.state_of(life, peer.state, &peer.entry);
        }
        examiner.discount(
            id,
            peer.state,
            &mut peer.entry,
            &mut About(self, &peer.names, peer.file.is_ticket),
        );
        self.keep_if_idle(peer);
        // A file that cannot be read as a plain entry may be something else, which is not ours to remove.
        let is_foreign = id.is_plain() && peer.file.damage.is_some();
        let is_spent = self.rules.bucket.is_some_and(|bucket| !examiner.still_matters(&peer.entry, bucket));
        Ok(peer.state == State::Gone && !is_foreign && is_spent && self.remove(peer))
    }

    fn remove(&mut self, peer: &mut PeerOf<H::Directory>) -> bool {
        // Several readers may get here, and only the one whose removal succeeds writes the records.
        if !peer.file.unlogged.is_empty() && self.directories.remove(&path_of(peer)) {
            let last_unix_ms = self.host.unix_ms();
            self.killed.extend(peer.file.unlogged.drain(..).map(|record| Record { last_unix_ms, ..record }));
        }
        if let Some(ticket) = peer.file.ticket_path() {
            self.directories.remove(&ticket);
            // This fails, as it should, while the folder has another ticket.
            self.directories.iter().for_each(|directory| _ = directory.remove_folder(QUEUE));
        }
        let failures =
            self.directories.iter().filter(|directory| remove_files(*directory, &peer.names).is_err());
        failures.count() == 0
    }

    /// Nobody writes the files of an owner that is gone or stopped, and its children may run for weeks. The owner may
    /// also have gone before the ledger had a mirror.
    fn keep_if_idle(&self, peer: &mut PeerOf<H::Directory>) {
        let (is_idle, now) =
            (peer.state != State::Running && !peer.entry.header.usage.is_nothing(), self.now.instant);
        if let Some(marker) = peer.names.marker.as_ref().filter(|_| is_idle && now >= peer.file.keep_at) {
            self.directories.main.keep_from_cleaners(&peer.names.entry);
            self.directories.main.keep_from_cleaners(marker);
            // Without its marker, only an owner's pid can show that it is gone.
            let may_copy = peer.state == State::Gone && peer.names.id.is_in(scope(self.host.identity()));
            if let Some(mirror) = self.directories.mirror.as_ref().filter(|_| may_copy) {
                let _ = copy_entry(&self.directories.main, mirror, &peer.names);
            }
            peer.file.keep_at = now + KEEP_EVERY;
        }
    }
}

/// The machine's answers about one owner, and whether that has only a ticket.
struct About<'a, 'probe, H: Host>(&'a mut Probe<'probe, H>, &'a Names, bool);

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

    fn orphans(&mut self, owner: Process, after: u64) -> Orphans {
        let host = self.0.host;
        if self.1.id.is_in(scope(host.identity())) || host.sees_every_namespace() {
            self.0.searches.orphans(host, owner, after).without_workers(&self.0.owners)
        } else {
            Orphans::Hidden
        }
    }

    /// A ticket has no marker, but its owner keeps a FIFO open for as long as it waits.
    fn marker_lock(&self) -> Lock {
        let Self(Probe { directories, .. }, names, is_ticket) = self;
        match &names.marker {
            _ if *is_ticket && directories.has_no_listener(&fifo_of(&names.stem)) => Lock::Abandoned,
            Some(marker) if !is_ticket => directories.marker_lock(marker),
            _ => Lock::Unknown,
        }
    }
}
