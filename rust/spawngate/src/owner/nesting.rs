//! A command among the slots around it: what it may borrow, and what it does once it has become its program.

use spawngate_protocol::{
    Attempt, Child, Instant, MAX_NESTING, Monitor, Nest, Nested, Request, Share, scope,
};
use spawngate_system::Host;

use super::own_slots::SlotId;
use super::schedule::LOOK;
use super::state::{Owner, Phase};

impl<H: Host> Owner<H> {
    /// Ties a slot to the gate's own process, which is about to `exec`, and to its group if it has one to `follow`.
    /// A forked helper goes on tending the gate, which closes when the slot ends.
    pub fn become_program(&mut self, id: SlotId, follow: Option<u32>) {
        let own = self.host.identity().process;
        let program = Child { pid: own.pid, start: own.start, group: follow };
        // A group can outlive the owner, so every reader must take it for a child.
        let child = follow.map(|_| program);
        self.slots
            .change(id, |slot| (slot.program, slot.child, slot.starting) = (Some(program), child, None));
        // The slot must outlast a helper that is killed or starved.
        self.published.header.stale_after_ms = None;
        (self.phase, self.nesting.is_program) = (Phase::Retiring, true);
        // It starts nothing more, so the breaker has nothing to guard.
        self.guards.monitor = Monitor::default();
        self.schedule.look = self.host.instant() + LOOK;
        self.announce();
        self.membership.share_marker();
        self.memory.ledger.iter_mut().for_each(|ledger| ledger.membership.share_marker());
    }

    /// Other pid namespaces count a `program` only while its helper holds the marker's lock, but they go on counting a
    /// `child`. In its own namespace the program remains a running owner.
    pub fn leave_program(&mut self, id: SlotId) {
        self.slots.change(id, |slot| slot.child = slot.program.take());
        self.announce();
    }

    /// A waiter in a pid namespace below the program cannot see its own ancestors, so the helper names it.
    pub(super) fn look_for_enclosed(&mut self, now: Instant) {
        if now < self.schedule.look {
            return;
        }
        self.schedule.look = now + LOOK;
        self.connect();
        self.rescan();
        let own = self.host.identity();
        let waiters = self.membership.foreign_waiters(scope(own));
        let inside = waiters.filter(|(_, pid)| self.host.ancestors(*pid).contains(&own.process));
        let mut encloses: Vec<String> = inside.map(|(stem, _)| stem.into()).take(MAX_NESTING).collect();
        encloses.sort();
        if self.published.header.encloses != encloses {
            self.published.header.encloses = encloses;
            self.announce();
        }
    }

    /// For a request that the pool has no room for, after a probe.
    pub(super) fn find_nest(&mut self, since: Instant) -> Option<Nest> {
        if !self.settings.options.is_command {
            return None;
        }
        self.nesting.ancestors.get_or_insert_with(|| self.host.ancestors(self.host.identity().process.pid));
        self.nesting.inside = self.nest(since).map(|nest| nest.inside).unwrap_or_default();
        // The first probe passed over the other nested waiters. It may also have read an entry after it had found the
        // lender alive, and that entry may have been written after the lender's end. This one reads nothing new.
        if !self.nesting.inside.is_empty() {
            self.probe_holders();
        }
        self.nest(since)
    }

    pub(super) fn nest(&self, since: Instant) -> Option<Nest> {
        let (ancestors, stem) = (self.nesting.ancestors.as_deref()?, self.membership.stem());
        let nested = Nested { ancestors, stem, scope: scope(self.host.identity()), since };
        Nest::find(&nested, &self.members(&self.own_entry()))
    }

    pub(super) fn borrowed_share(&self, attempt: &Attempt<'_>) -> Option<Share> {
        let real = self.conditions(attempt.ask.charge, attempt.now);
        self.nest(attempt.since)?.share(&attempt.ask, attempt.max_weight, &real)
    }

    /// Lowers a request that could never have its weight. Returns whether it did.
    pub(super) fn settle_for_less(&mut self, request: &mut Request) -> bool {
        let (asked, limit) = (request.options.weight, self.limit());
        let Some(weight) = self.nest(request.since).and_then(|nest| nest.settled_weight(asked, limit)) else {
            return false;
        };
        (request.options.weight, request.options.max_weight) = (weight, None);
        let pool = &self.settings.options.pool;
        self.effects.notes.warn(format!(
            "{asked} slots of {pool} can never be free or lent here, so it takes the {weight} of the slot that it runs inside"
        ));
        true
    }

    /// Whether the entry names other slots around its waiter than it should.
    pub(super) fn has_moved_nest(&self) -> bool {
        !self.queue.is_empty() && self.published.header.inside != self.nesting.inside
    }
}
