//! Verdicts on a request's memory. The protocol's `memory/rule.rs` has the rule.
//!
//! Each step is taken only if the one before it found no room: every promise taken whole; the dead taken out; those of
//! other cgroup namespaces located; the uses measured; shared pages told apart.

use std::time::Duration;

use spawngate_protocol::{
    Attempt, Demand, Effort, Fit, Footprint, Instant, Limits, Need, Promise, Promised, RENEW_PLACE, Room,
    Uses, Verdict, gatherers, lenders, scope,
};
use spawngate_system::{Host, Precision};

use super::state::Owner;
use crate::status::MemoryStatus;

/// A grant on a measurement of this age is as safe as one that was made then, since `available` has not fallen meanwhile.
const SURVEY_LASTS: Duration = Duration::from_millis(250);
const CLOSE: Precision = Precision::Exact { one_in: 50 };
/// Keeps a lender's domain apart from the numbers of cgroups.
const NESTED: u64 = 1 << 63;

impl<H: Host> Owner<H> {
    /// `verdict` is the pool's.
    pub(super) fn ration(&mut self, verdict: Verdict, attempt: &Attempt<'_>, effort: Effort) -> Verdict {
        if let Some(ledger) = self.memory.ledger.as_mut().filter(|_| effort == Effort::ListAndProbe) {
            ledger.rescan(&self.host);
        }
        let mut fit = self.fit(attempt, |_| true);
        // A loan needs a lender that lives.
        if effort != Effort::Snapshot && (fit != Fit::Yes || !self.memory.inside.is_empty()) {
            if effort == Effort::ListAndProbe {
                self.settle_children();
            }
            self.probe_promises(|_| true);
            self.skip_absent_rivals(attempt.now.instant);
            fit = self.fit(attempt, |_| true);
        }
        self.memory.breaks_deadlock = fit == Fit::Deadlocked && attempt.ask.may_queue();
        if fit == Fit::Yes || self.memory.breaks_deadlock {
            verdict
        } else {
            Verdict::without_memory(&attempt.ask)
        }
    }

    pub(super) fn memory_hangs_on_a_claim(&mut self, attempt: &Attempt<'_>) -> bool {
        self.fit(attempt, |it| !it.is_unsettled(attempt.now.instant)) <= Fit::NotYet
    }

    pub(super) fn promise(&self, attempt: &Attempt<'_>) -> Option<Box<Promise>> {
        Some(
            Promise { bytes: attempt.memory?, inside: self.memory.inside.clone(), ..Promise::default() }
                .into(),
        )
    }

    pub(super) fn need(&self, attempt: &Attempt<'_>) -> Option<Need> {
        let lender = self.memory.inside.first().or(self.nesting.inside.first());
        let domain = lender.map_or_else(|| self.memory.limits.domain(), |lender| lender.since.0 | NESTED);
        Some(Need { bytes: attempt.memory?, domain })
    }

    /// For a request that begins an attempt.
    pub(super) fn forget_old_readings(&mut self, now: Instant) {
        self.memory.measurement.take_if(|(_, taken)| now.since(*taken) > SURVEY_LASTS);
        // A process whose parent has ended is no longer inside the slot.
        self.memory.ancestors.take_if(|_| !self.memory.inside.is_empty());
    }

    /// The reading that could yet find room for a request that has had `last`.
    pub(super) fn next_survey(
        &mut self,
        attempt: &Attempt<'_>,
        last: Option<Precision>,
    ) -> Option<Precision> {
        let roots = self.promised_roots();
        let (precision, at_best): (_, Uses) = match (last, &self.memory.measurement) {
            _ if roots.is_empty() => return None,
            // A refusal says how much is free, and a borrower must know what its lender has left.
            (None, _) if !attempt.ask.may_queue() || !self.memory.inside.is_empty() => {
                return Some(Precision::Rough);
            }
            (None, _) => (Precision::Rough, self.uses_if_fully_grown()),
            (Some(Precision::Rough), Some((measurement, _))) => (
                CLOSE,
                measurement
                    .uses
                    .iter()
                    .map(|(root, it)| (*root, Footprint { least: it.most, ..*it }))
                    .collect(),
            ),
            _ => return None,
        };
        let room = self.with_demand(attempt, |owner, demand| {
            owner.room(&owner.memory.limits, &at_best, demand, |_| true)
        });
        room.filter(|room| room.fit == Fit::Yes).map(|_| precision)
    }

    /// The best that a measurement could find: each slot uses its whole `memory`, and so promises nothing more.
    fn uses_if_fully_grown(&self) -> Uses {
        let mut uses = Uses::default();
        for promised in
            Promised::among(&self.promise_members(), scope(self.host.identity()), &Uses::default())
        {
            if let Some(found) = promised.root().map(|root| uses.entry(root.process()).or_default()) {
                found.least = found.least.max(promised.promise.bytes);
            }
        }
        uses
    }

    /// For a refusal.
    pub(super) fn shortage(&mut self, attempt: &Attempt<'_>) -> Option<MemoryStatus> {
        self.with_demand(attempt, |owner, demand| {
            let (none, scope) = (Uses::default(), scope(owner.host.identity()));
            let (limits, uses) = owner.surveyed().unwrap_or((owner.memory.limits.clone(), &none));
            let promises = Promised::among(&owner.promise_members(), scope, uses);
            Some(MemoryStatus::of(&Room::tightest(&limits, &promises, demand)?, &limits, &promises, scope))
        })
    }

    /// At each look of a gate that has waiters, before their turns are judged.
    pub(super) fn look_for_freed_memory(&mut self) {
        let watch = self.schedule.promises_watch.take();
        let Some(ledger) = &mut self.memory.ledger else { return };
        let Some(first) = ledger.own.header.waiters.first().copied() else { return };
        // As in its pool, only the front watches, and not a gate that cannot write.
        if self.schedule.directory_watch.is_some() && ledger.membership.fault().is_none() {
            self.schedule.promises_watch =
                watch.or_else(|| self.host.watch_directory(ledger.membership.directory()?));
        }
        ledger.rescan(&self.host);
        let snapshot = &ledger.membership.reader.snapshot;
        let (held, ahead) =
            (snapshot.usage().in_use.saturating_add(self.slots.promises), snapshot.waiters_before(&first));
        let (were_held, were_ahead) = std::mem::replace(&mut self.memory.in_the_way, (held, ahead));
        if held < were_held || ahead < were_ahead {
            self.queue.look_for_memory_at_once();
        }
    }

    /// And after them. Returns whether its entries must be written, to keep its waiters' places.
    pub(super) fn renews_place(&mut self, now: Instant) -> bool {
        let Some(header) = self.memory.ledger.as_ref().map(|ledger| &ledger.own.header) else { return false };
        if self.schedule.doze.is_some() {
            // Its place is in its pool. Every gate that looks for memory would have to list its files here.
            if self.settings.options.is_command {
                self.leave_promises();
            }
            return false;
        }
        let is_due =
            header.waiting > 0 && now.since(header.updated.min(self.published.header.updated)) >= RENEW_PLACE;
        if is_due {
            self.expire_promises();
        }
        is_due
    }

    /// Where no limit can be read, everything fits.
    fn fit(&mut self, attempt: &Attempt<'_>, counts: impl Fn(&Promised<'_>) -> bool) -> Fit {
        self.update_own_promises();
        self.find_lenders();
        self.with_demand(attempt, |owner, demand| {
            let fit = |limits: &Limits, uses: &Uses| Some(owner.room(limits, uses, demand, &counts)?.fit);
            let whole = fit(&owner.memory.limits, &Uses::default()).filter(|fit| *fit != Fit::Yes)?;
            owner.surveyed().map_or(Some(whole), |(limits, uses)| fit(&limits, uses))
        })
        .unwrap_or(Fit::Yes)
    }

    fn surveyed(&self) -> Option<(Limits, &Uses)> {
        let (measurement, _) = self.memory.measurement.as_ref()?;
        Some((self.memory.limits.clone().no_more_than(&measurement.limits), &measurement.uses))
    }

    fn room(
        &self,
        limits: &Limits,
        uses: &Uses,
        demand: &Demand<'_>,
        counts: impl Fn(&Promised<'_>) -> bool,
    ) -> Option<Room> {
        let mut promises = Promised::among(&self.promise_members(), scope(self.host.identity()), uses);
        promises.retain(counts);
        Room::tightest(limits, &promises, demand)
    }

    fn with_demand<T>(
        &mut self,
        attempt: &Attempt<'_>,
        judge: impl FnOnce(&Self, &Demand<'_>) -> Option<T>,
    ) -> Option<T> {
        let (in_pool, need, now) =
            (self.judge(attempt).needing_memory, self.need(attempt)?, attempt.now.instant);
        let members = self.promise_members();
        let others = members.get(1..)?;
        let ahead = gatherers(attempt, need.domain, need.domain & NESTED != 0, &in_pool, others);
        let waiting = others.iter().filter(|it| it.holds_its_place(now));
        let waited_in: Vec<_> = waiting.flat_map(|it| &it.entry.header.inside).copied().collect();
        let (inside, floor) = (&self.memory.inside, self.settings.memory_floor);
        judge(self, &Demand { need, inside, ahead: &ahead, waited_in: &waited_in, floor, now })
    }

    fn find_lenders(&mut self) {
        let (mut ancestors, own) = (self.memory.ancestors.take(), self.host.identity());
        let promises = Promised::among(&self.promise_members(), scope(own), &Uses::default());
        if promises.iter().any(|it| it.root().is_some_and(|root| root.start <= own.process.start)) {
            ancestors.get_or_insert_with(|| self.host.ancestors(own.process.pid));
        }
        let inside = lenders(&promises, ancestors.as_deref().unwrap_or_default(), &self.nesting.inside);
        (self.memory.ancestors, self.memory.inside) = (ancestors, inside);
    }
}
