//! Keeping the gate's entry in the ledger of memory in step with its slots and waiters. A gate has none until a request
//! with a `memory` comes near a slot, so the others pay nothing.

use spawngate_protocol::{Claim, Header, Member, Trouble, VERSION};
use spawngate_system::{Host, IoError};

use super::state::Owner;
use crate::ledger::{PeerOf, PromiseLedger, Rules};

/// Of a process that is deeper than this, the outermost are left out.
const MOST_CGROUPS: usize = 64;

impl<H: Host> Owner<H> {
    pub(super) fn join_promises(&mut self) {
        let ledger = self.memory.ledger.get_or_insert_with(|| {
            let mut ledger = PromiseLedger::new(&self.host, &self.settings);
            let (name, pool) = (self.settings.options.name.clone(), self.settings.options.pool.clone());
            ledger.own.header = Header { version: VERSION, name, pool, ..Header::default() };
            ledger.into()
        });
        ledger.membership.forget_busy();
        if !ledger.is_connected() {
            self.rejoin_promises();
        }
    }

    /// For a gate that has joined.
    pub(super) fn rejoin_promises(&mut self) {
        self.update_own_promises();
        let Some(ledger) = &mut self.memory.ledger else { return };
        ledger.join(&self.host);
        ledger.rescan(&self.host);
        self.probe_promises(|peer| peer.entry.header.waiting == 0);
    }

    /// Writes the entry if it has changed.
    pub(super) fn publish_promises(&mut self, claim: Option<&Claim>) {
        self.update_own_promises();
        let claim = claim.map(Claim::slot).filter(|slot| slot.memory.is_some());
        if let Some(ledger) = self.memory.ledger.as_mut().filter(|it| claim.is_some() || !it.is_written) {
            ledger.publish(&self.host, claim);
        }
    }

    /// The same outside an admission, where a ledger that was lost can be found again.
    pub(super) fn announce_promises(&mut self) {
        self.update_own_promises();
        let Some(ledger) = self.memory.ledger.as_mut().filter(|it| !it.is_written) else { return };
        if ledger.is_connected() {
            ledger.publish(&self.host, None);
            ledger.membership.prepare();
        } else {
            self.rejoin_promises();
        }
    }

    /// Puts back an entry that was removed.
    pub(super) fn check_promises(&mut self) {
        if let Some(ledger) = self.memory.ledger.as_mut().filter(|_| self.slots.promises > 0) {
            if !ledger.is_connected() {
                self.rejoin_promises();
            } else if ledger.membership.glance() {
                ledger.rescan(&self.host);
            }
        }
    }

    /// So that the next write is made although nothing has changed.
    pub(super) fn expire_promises(&mut self) {
        self.memory.ledger.iter_mut().for_each(|ledger| ledger.is_written = false);
    }

    /// Now and then, so that the files of the dead do not pile up where memory is never short.
    pub(super) fn review_promises(&mut self) {
        if let Some(ledger) = &mut self.memory.ledger {
            ledger.membership.hold_marker();
            ledger.rescan(&self.host);
            self.probe_promises(|_| true);
        }
    }

    pub(super) fn probe_promises(&mut self, wanted: impl Fn(&PeerOf<H::Directory>) -> bool) {
        let rules = Rules::new(self.budget(), &self.settings.options);
        if let Some(ledger) = &mut self.memory.ledger {
            ledger.membership.probe(&self.host, &mut self.searches, rules, wanted);
        }
    }

    /// For a gate that closes, or that has no promise. Returns false if it must be tried again.
    pub(super) fn leave_promises(&mut self) -> bool {
        self.update_own_promises();
        // Whoever started a command may remove its directory as soon as the program has ended.
        let may_rejoin = !self.nesting.is_program;
        self.memory.ledger.take_if(|ledger| ledger.leave(&self.host, may_rejoin));
        self.memory.ledger.is_none()
    }

    /// This owner first, and then the others.
    pub(super) fn promise_members(&self) -> Vec<Member<'_>> {
        let Some(ledger) = &self.memory.ledger else { return Vec::new() };
        [self.as_member(&ledger.own)].into_iter().chain(ledger.membership.reader.snapshot.members()).collect()
    }

    pub(super) fn promises_trouble(&self) -> Option<Trouble> {
        self.memory.ledger.as_ref()?.membership.trouble()
    }

    pub(super) fn promises_fault(&self) -> Option<&IoError> {
        self.memory.ledger.as_ref()?.membership.fault()
    }

    pub(super) fn update_own_promises(&mut self) {
        let Some(ledger) = &mut self.memory.ledger else { return };
        let mut has_changed = std::mem::replace(&mut ledger.slots_version, self.slots.promises_version)
            != self.slots.promises_version;
        if has_changed {
            let slots = self.slots.iter().map(|(_, own)| own.slot()).filter(|slot| slot.memory.is_some());
            ledger.own.slots = Some(slots.cloned().collect());
        }
        let (header, waiters) = (&mut ledger.own.header, self.queue.gathering());
        let inside = if waiters.is_empty() { &[] } else { &self.memory.inside[..] };
        let cgroups = || self.memory.limits.ids().take(MOST_CGROUPS);
        let stale_after_ms = self.published.header.stale_after_ms;
        if (&header.waiters, &*header.inside, header.stale_after_ms) != (&waiters, inside, stale_after_ms)
            || !cgroups().eq(header.cgroups.iter().copied())
        {
            (header.waiting, header.waiters, header.inside) = (waiters.len() as u32, waiters, inside.into());
            (header.cgroups, header.stale_after_ms, has_changed) =
                (cgroups().collect(), stale_after_ms, true);
        }
        ledger.is_written &= !has_changed;
    }
}
