//! Writing the gate's entry, and reading the others.

use spawngate_protocol::{Claim, Event, OwnEntry, Record, Slot, Usage, encode_plain, overlap, scope};
use spawngate_system::{Host, IoError};

use super::recording::Occupancy;
use super::state::{Owner, Published};
use crate::ledger::{PeerOf, Rules};

const EXAMINED_ON_JOINING: usize = 16;

impl<H: Host> Owner<H> {
    /// A command that finds a queue stays outside until it claims a slot or knows its place. If all of a burst came
    /// in, each would read all the others, over and over, before any could park.
    pub fn join(&mut self) {
        self.membership.is_outside = self.settings.options.is_command && !self.settings.options.orca;
        self.connect();
        // One that cannot write must learn so now.
        if !(self.membership.reader.snapshot.anyone_waits() && self.membership.prepare()) {
            self.come_in();
        }
    }

    pub(super) fn come_in(&mut self) {
        if self.membership.come_in() {
            self.publish(None);
        }
    }

    /// Makes sure that the gate is in the ledger at its path, or has trouble that says why not. Returns
    /// whether it had to join, and so has just tried to publish.
    pub fn connect(&mut self) -> bool {
        if self.membership.check_attached() && self.membership.trouble().is_none() {
            return false;
        }
        let earlier = self.membership.begin_joining();
        let has_moved = self.attach_and_publish();
        self.scan();
        let is_short = self.membership.reader.snapshot.peers.len() <= EXAMINED_ON_JOINING;
        // A dead waiter is found out when it is in the way, and a long queue would take long to examine.
        self.probe(|peer| peer.entry.header.waiting == 0 || peer.takes_something() || is_short);
        if !self.membership.reader.snapshot.anyone_waits() {
            self.membership.review_sleepers(&self.host);
        }
        if has_moved && earlier.is_none() {
            self.report_loss("this gate's ledger was removed or replaced");
        }
        self.membership.finish_joining(earlier);
        true
    }

    /// For the keeper, now and then. A holder may write nothing for a long time, and must be counted all along.
    pub(super) fn check_entry(&mut self) {
        if self.slots.is_empty() || self.membership.trouble().is_some() || self.connect() {
            return;
        }
        if self.membership.glance() {
            self.rescan();
        }
        self.publish_new_terms();
        self.check_promises();
    }

    /// Returns whether it has left one directory for another.
    pub(super) fn attach_and_publish(&mut self) -> bool {
        let (had_joined, is_new) =
            (self.membership.has_joined(), self.membership.attach(&self.host, &mut self.settings));
        let has_moved = had_joined && is_new;
        if is_new {
            self.saved.may_need_copying = true;
            self.published.header.boot.clone_from(&self.host.identity().boot);
            self.schedule.stop_watching();
            self.schedule.bell = None;
        }
        if has_moved {
            // The ledger of memory has probably gone with it.
            self.check_promises();
        }
        // An entry without a marker could be missed by a listing.
        if self.membership.trouble().is_none() {
            self.publish(None);
        }
        has_moved
    }

    pub(super) fn publish_new_terms(&mut self) {
        let header = &self.published.header;
        if (header.limit, header.unsaved) != (Some(self.limit()), self.unsaved())
            || (header.unsaved.is_some() && header.budget != Some(self.budget()))
        {
            self.announce();
        }
    }

    /// Publishes a change to the gate's own slots, waiters or pause.
    pub fn announce(&mut self) {
        self.published.overlap = Usage::default();
        self.announce_promises();
        if !self.connect() {
            self.publish(None);
        }
        self.membership.prepare();
        self.wake_keeper_for_waiters();
    }

    pub(super) fn publish(&mut self, claim: Option<&Claim>) {
        self.published.is_listed_since = false;
        // First, so that a crash in between leaves no orphan without its promise.
        self.publish_promises(claim);
        if claim.is_some() {
            self.membership.come_in();
        }
        match self.encode(claim) {
            Ok(()) => self.membership.publish(&self.published.bytes),
            Err(error) => self.membership.fail(IoError::invalid(error, self.settings.location.path())),
        }
    }

    pub(super) fn scan(&mut self) -> OwnEntry {
        (self.published.overlap, self.published.is_listed_since) = (Usage::default(), true);
        let own_entry = self.membership.scan(&self.host);
        if own_entry == OwnEntry::Missing && self.membership.is_listed() {
            self.report_loss("this gate's entry was removed");
        }
        own_entry
    }

    /// For an entry that has been published again, or is about to be.
    fn report_loss(&mut self, cause: &str) {
        if !self.slots.is_empty() && self.membership.trouble().is_none() {
            let words = format!("{cause}, so its slots were not counted for a moment; it is published again");
            self.effects.notes.info(&words);
            self.record_words(Event::Trouble, words);
        }
    }

    /// A scan outside an admission, which puts back an entry that was removed.
    pub(super) fn rescan(&mut self) {
        if self.scan() == OwnEntry::Missing
            && self.membership.trouble().is_none()
            && self.membership.is_listed()
        {
            self.publish(None);
        }
    }

    pub(super) fn probe(&mut self, wanted: impl Fn(&PeerOf<H::Directory>) -> bool) {
        let rules = Rules::new(self.budget(), &self.settings.options);
        let killed = self.membership.probe(&self.host, &mut self.searches, rules, wanted);
        self.published.overlap = self.find_overlap();
        for record in killed {
            let Occupancy { in_use, limit, .. } = self.occupancy(None);
            self.record(Record { in_use, limit, ..record });
        }
    }

    /// Finds out whether what stands in a request's way is real.
    pub(super) fn probe_holders(&mut self) {
        let (borrowed, is_command) =
            (self.borrows_limit().then(|| self.limit()), self.settings.options.is_command);
        let is_nested = !self.nesting.inside.is_empty();
        self.probe(|peer| {
            peer.takes_something()
                || (borrowed.is_some() && peer.own_limit() == borrowed)
                || (is_command && peer.own_budget().is_some())
                || (is_nested && !peer.entry.header.inside.is_empty())
        });
    }

    /// A scan may read only headers, so the slots of other owners must have been read first.
    pub(super) fn find_overlap(&self) -> Usage {
        let mut slots = self.membership.reader.snapshot.peers.iter().flat_map(|peer| peer.entry.slots());
        if self.slots.adopted == 0 && !slots.any(|slot| slot.adopted || slot.loan.is_some()) {
            return Usage::default();
        }
        overlap(&self.members(&self.own_entry()), scope(self.host.identity()))
    }

    fn encode(&mut self, claim: Option<&Claim>) -> serde_json::Result<()> {
        let (now, limit, borrows_limit) = (self.host.now(), self.limit(), self.borrows_limit());
        let (budget, unsaved, remarks) = (self.budget(), self.unsaved(), self.remarks());
        let (claimed, token) = (claim.map(Claim::slot), claim.and_then(Claim::checkpoint));
        let (Published { header, bytes, .. }, spending) = (&mut self.published, &self.pacing.spending);
        (header.updated, header.limit, header.borrows_limit) = (now.instant, Some(limit), borrows_limit);
        (header.budget, header.unsaved) = (Some(budget), unsaved);
        header.inside = if self.queue.is_empty() { Vec::new() } else { self.nesting.inside.clone() };
        header.claim = claimed.map(Slot::usage);
        header.claims_memory = claimed.is_some_and(|slot| slot.memory.is_some());
        header.usage = self.slots.usage + header.claim.unwrap_or_default();
        header.oldest = self.slots.oldest().or(claimed.map(|slot| slot.since));
        header.bucket = token.or(spending.checkpoint);
        (header.waiting, header.waiters) = (self.queue.len(), self.queue.front());
        header.rings = header.waiting > 0;
        header.passes = self.membership.reader.snapshot.passes(now.instant);
        header.pause.clone_from(&self.guards.pause);

        bytes.clear();
        if self.settings.options.orca {
            let admits = spending.admits.iter().copied().chain(token.map(|_| now.unix_ms)).collect();
            let own = self.slots.iter().map(|(_, own)| own.slot());
            let of_run = own.chain(claimed).next().filter(|_| self.settings.options.is_command);
            return encode_plain(
                bytes,
                header,
                self.host.identity().process.pid,
                now.unix_ms,
                admits,
                of_run,
            );
        }
        serde_json::to_writer(&mut *bytes, header)?;
        bytes.push(b'\n');
        self.slots.write(claimed, bytes)?;
        remarks.write(bytes)
    }
}
