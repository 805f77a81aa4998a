//! The rule for memory, and why racers never spend the same bytes.
//!
//! A request is admitted when, for the machine and for each cgroup limit above it,
//!
//! ```text
//! available - floor - promises >= memory
//! ```
//!
//! A promise is a slot's `memory` less what its processes use. What they use is missing from `available` already, so a
//! job that grows moves bytes from one term to the other, and the left side stays as it was. A request that is made
//! inside a slot takes from that slot's promise first, and needs only the rest.
//!
//! All pools of a directory keep their promises in one more ledger. A claim is written there and in its pool, then both
//! are listed, and it is granted in both or withdrawn from both. So the argument of `admit.rs` holds for bytes too: of
//! the slots that are held at any instant, the one whose claim was published last saw all the others.
//!
//! The readings need not come after that listing, since a slot that they did not measure promises its whole `memory`.
//! But uses and `available` must agree. `available` is read before the uses and after them, and the lower is taken, so
//! a job that grows or shrinks in between can only make it look as if less were free.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use crate::format::{Rank, SlotName};
use crate::loans::Loans;
use crate::memory::{Commitment, Level, Limits, Measurement, Memory, Promised, Uses};
use crate::time::Instant;
use crate::view::{Input, MemoryView, View};

#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryOffer {
    pub is_lacking: bool,
    /// It would fit if nobody were waiting.
    pub is_behind: bool,
    /// What could change the outcome.
    pub needs: Option<Input>,
    /// The bytes that no lender has.
    pub unborrowed: u64,
}

/// One limit, as people are told of it. All figures are bytes.
pub struct Balance<'a> {
    pub is_of_cgroup: bool,
    pub memory: Memory,
    pub floor: u64,
    pub promised: u64,
    pub used: u64,
    /// For the waiters ahead.
    pub kept: u64,
    /// What the request could have.
    pub free: u64,
    /// The promises that count here, each with what is left of it.
    pub promises: Vec<(Promised<'a>, u64)>,
}

/// The limit that leaves the least to a request that is inside no slot and behind no waiter.
pub fn balance<'a>(
    promises: &[Promised<'a>],
    measured: &Measurement,
    floor: Option<u64>,
) -> Option<Balance<'a>> {
    let memory = MemoryView { limits: &measured.limits, measurement: Some(measured), floor };
    tightest(&Account::for_each_limit(promises, memory), &[])
}

fn tightest<'a>(accounts: &[Account<'a>], inside: &[SlotName]) -> Option<Balance<'a>> {
    accounts.iter().map(|account| account.balance(inside)).max_by_key(|it| Reverse(it.free))
}

/// One limit, and what has been set aside under it.
struct Account<'a> {
    level: Level,
    memory: Memory,
    floor: u64,
    promises: Vec<Promised<'a>>,
    held: Commitment,
    /// The most that any measurement could find to be free, and to be lent.
    at_best: (u64, Loans),
    /// For the waiters so far that can go now.
    kept: u64,
    /// How much the requests from here on may take, all together, without delaying a waiter before them.
    allowance: u64,
    /// The last two results of [`Account::commitment`], each with the number of its slots. Most waiters need the same.
    cached: [Option<(usize, Commitment)>; 2],
}

impl<'a> Account<'a> {
    fn for_each_limit(promises: &[Promised<'a>], view: MemoryView<'_>) -> Vec<Self> {
        let (limits, none) = (view.limits, Uses::default());
        let lowest = view.measurement.map_or(limits.clone(), |it| limits.clone().no_more_than(&it.limits));
        let account = |((level, now), (_, mut memory)): ((Level, Memory), (Level, Memory))| {
            let shared =
                promises.iter().filter(|it| limits.is_shared(level, &it.member.entry.header.cgroups));
            let (shared, floor): (Vec<_>, _) = (shared.collect(), now.floor(view.floor));
            let held = Commitment::of(&shared, &[], view.measurement.map_or(&none, |it| &it.uses));
            if level == Level::Declared || memory.available == memory.total {
                // Not all that is under this limit can be read, but what the slots use is known.
                memory.available = memory.available.min(memory.total.saturating_sub(held.used));
            }
            let whole = Commitment::loans(shared.iter().map(|it| (*it, it.promise.bytes)));
            let unmeasurable = shared.iter().filter(|it| it.root.is_none()).map(|it| (*it, it.promise.bytes));
            let best = (now.available.saturating_sub(Commitment::loans(unmeasurable).count()))
                .min(now.total.saturating_sub(whole.count()));
            let (promises, at_best) =
                (shared.into_iter().copied().collect(), (best.saturating_sub(floor), whole));
            Self {
                level,
                memory,
                floor,
                promises,
                held,
                at_best,
                kept: 0,
                allowance: u64::MAX,
                cached: [None, None],
            }
        };
        limits.each().zip(lowest.each()).map(account).collect()
    }

    /// What a request could have if no waiter were gathering.
    fn free(&self, inside: &[SlotName]) -> u64 {
        let taken = self.floor.saturating_add(self.held.loans.count()).saturating_add(self.kept);
        // What a lender uses may be missing from a declared limit's `available` until that lender is measured.
        let is_known = self.level != Level::Declared || self.are_measured(inside);
        let lent = if is_known { self.held.loans.unlent(inside) } else { 0 };
        self.memory.available.saturating_add(lent).saturating_sub(taken)
    }

    fn allowed(&self, inside: &[SlotName]) -> u64 {
        self.allowance.saturating_add(self.held.loans.unreserved(inside))
    }

    /// Where more is promised than is available, a loan that adds nothing must still be made, or its lender would never
    /// end. That takes a measurement of its lenders.
    fn can_lend(&self, bytes: u64, inside: &[SlotName]) -> bool {
        self.held.loans.unlent(inside) >= bytes && self.are_measured(inside)
    }

    /// As far as they can be.
    fn are_measured(&self, lenders: &[SlotName]) -> bool {
        let mut among = self.promises.iter().zip(&self.held.left).filter(|(it, _)| it.slot.is_among(lenders));
        among.all(|(it, left)| left.is_some() || it.root.is_none())
    }

    fn could_fit_once_measured(&self, bytes: u64, inside: &[SlotName]) -> bool {
        let (free, loans) = &self.at_best;
        free.saturating_sub(self.kept).saturating_add(loans.unlent(inside)) >= bytes
    }

    fn take(&mut self, bytes: u64, inside: &[SlotName]) {
        let unreserved = bytes.saturating_sub(self.held.loans.unreserved(inside));
        self.allowance = self.allowance.saturating_sub(unreserved);
        self.kept = self.kept.saturating_add(bytes - self.held.loans.lend(inside, bytes));
    }

    /// For a waiter that lacks memory. Returns whether it now holds up more than those before it did.
    fn gather(
        &mut self,
        bytes: u64,
        inside: &[SlotName],
        rank: Rank,
        waited_in: &FxHashSet<SlotName>,
        uses: &Uses,
    ) -> bool {
        let is_stuck = |it: &Promised<'_>| it.slot.name().is_some_and(|name| waited_in.contains(&name));
        if self.room(0, is_stuck, inside, uses) < bytes {
            return false;
        }
        let beside_passers = self.room(1, |it| is_stuck(it) || it.slot.has_passed(rank), inside, uses);
        let (left, reserved) = (beside_passers.saturating_sub(bytes), self.held.loans.reserve(inside, bytes));
        let is_tighter = left < self.allowance;
        self.allowance = self.allowance.min(left);
        is_tighter || reserved > 0
    }

    /// What a request could have once every slot has ended but those that stay.
    fn room(
        &mut self,
        cache: usize,
        stays: impl Fn(&Promised<'_>) -> bool,
        inside: &[SlotName],
        uses: &Uses,
    ) -> u64 {
        // A slot of another pid namespace cannot be measured from here, but its own gate publishes what it uses.
        let unseen =
            self.promises.iter().filter(|it| it.root.is_none() && it.promise.inside.is_empty() && !stays(it));
        let freed = unseen.filter_map(|it| it.promise.used).fold(self.held.used, u64::saturating_add);
        let whole = self.memory.available.saturating_add(freed).min(self.memory.total);
        let floor = self.floor;
        let staying = self.commitment(cache, stays, uses);
        whole
            .saturating_add(staying.loans.unlent(inside))
            .saturating_sub(floor.saturating_add(staying.total()))
    }

    /// Down the queue, the slots that stay only ever become fewer, so their number tells whether they have changed.
    fn commitment(
        &mut self,
        cache: usize,
        stays: impl Fn(&Promised<'_>) -> bool,
        uses: &Uses,
    ) -> &Commitment {
        let (staying, cached) = (self.promises.iter().filter(|it| stays(it)), &mut self.cached[cache]);
        let count = staying.clone().count();
        cached.take_if(|(of, _)| *of != count);
        &cached.get_or_insert_with(|| (count, Commitment::of(&staying.collect::<Vec<_>>(), &[], uses))).1
    }

    fn balance(&self, inside: &[SlotName]) -> Balance<'a> {
        let free = self.free(inside).min(self.allowed(inside));
        let left = self
            .promises
            .iter()
            .zip(&self.held.left)
            .map(|(it, left)| (*it, left.unwrap_or(it.promise.bytes)));
        Balance {
            is_of_cgroup: self.level != Level::Machine,
            memory: self.memory,
            floor: self.floor,
            promised: self.held.loans.count(),
            used: self.held.used,
            kept: self.kept.saturating_add(self.free(inside) - free),
            free,
            promises: left.collect(),
        }
    }
}

/// Where no limit can be read, it has no accounts, and everything fits.
pub struct MemorySupply<'a> {
    view: &'a View<'a>,
    memory: MemoryView<'a>,
    accounts: Vec<Account<'a>>,
    waited_in: FxHashSet<SlotName>,
    has_racers: bool,
    can_measure: bool,
    has_unlocated_cgroups: bool,
    /// Whether some waiter so far lacks memory.
    is_short: bool,
}

impl<'a> MemorySupply<'a> {
    pub fn new(view: &'a View<'a>, memory: MemoryView<'a>) -> Self {
        let (mut promises, now): (_, Instant) =
            (Promised::among(&view.memory_members, view.scope), view.now.instant);
        promises.retain(|it| !(view.ignores_claims && it.is_unsettled(now)));
        let mut pairs =
            view.memory_members.iter().flat_map(|it| memory.limits.pairs_to_locate(&it.entry.header.cgroups));
        Self {
            view,
            memory,
            accounts: Account::for_each_limit(&promises, memory),
            waited_in: view.waited_in(),
            has_racers: !view.ignores_claims && promises.iter().any(|it| it.is_undecided(now)),
            can_measure: memory.measurement.is_some() || promises.iter().any(|it| it.root.is_some()),
            has_unlocated_cgroups: pairs.any(|pair| !memory.limits.located.contains_key(&pair)),
            is_short: false,
        }
    }

    /// Only the limits that are also above a process with these `cgroups` are considered. Empty stands for all.
    pub fn offer(&self, bytes: u64, inside: &[SlotName], cgroups: &[u64], is_final: bool) -> MemoryOffer {
        let accounts = || self.accounts.iter().filter(|it| self.memory.limits.is_shared(it.level, cgroups));
        // A gate that is deciding may have missed a borrower's claim, and yet have seen the lender end.
        let is_free =
            |it: &Account<'_>| it.free(inside) >= bytes || (it.can_lend(bytes, inside) && !self.has_racers);
        let is_lacking = !accounts().all(|it| is_free(it) && it.allowed(inside) >= bytes);
        let could_be_exact = |it: &Account<'_>| it.free(inside).saturating_add(it.held.uncertain) >= bytes;
        let helps = [
            // A loan beyond what is free needs a lender that lives.
            (Input::Probe, !is_lacking && accounts().any(|it| it.free(inside) < bytes)),
            (Input::Cgroups, is_lacking && self.has_unlocated_cgroups),
            // Passing a waiter depends on what the slots use, and a refusal says how much is free.
            (
                Input::Uses,
                self.can_measure
                    && if is_lacking {
                        is_final || accounts().all(|it| it.could_fit_once_measured(bytes, inside))
                    } else {
                        self.is_short
                    },
            ),
            (
                Input::SharedPages,
                !accounts().all(is_free) && accounts().all(|it| is_free(it) || could_be_exact(it)),
            ),
        ];
        MemoryOffer {
            is_lacking,
            is_behind: is_lacking
                && accounts().all(|it| is_free(it) || it.free(inside).saturating_add(it.kept) >= bytes),
            needs: helps
                .into_iter()
                .find(|(input, helps)| *helps && !self.view.inputs.has(*input))
                .map(|it| it.0),
            unborrowed: accounts()
                .map(|it| bytes.saturating_sub(it.held.loans.unlent(inside)))
                .max()
                .unwrap_or(bytes),
        }
    }

    /// Returns whether the waiter holds up those behind it.
    pub fn set_aside(
        &mut self,
        bytes: u64,
        inside: &[SlotName],
        cgroups: &[u64],
        rank: Rank,
        offer: MemoryOffer,
    ) -> bool {
        let (limits, none): (&Limits, _) = (self.memory.limits, Uses::default());
        let (uses, mut holds_up) = (self.memory.measurement.map_or(&none, |it| &it.uses), !offer.is_lacking);
        for account in self.accounts.iter_mut().filter(|it| limits.is_shared(it.level, cgroups)) {
            if offer.is_lacking {
                holds_up |= account.gather(bytes, inside, rank, &self.waited_in, uses);
            } else {
                account.take(bytes, inside);
            }
        }
        self.is_short |= offer.is_lacking;
        holds_up
    }

    /// Those of `inside` that have a promise to lend from.
    pub fn lenders(&self, inside: &[SlotName]) -> Vec<SlotName> {
        inside.iter().copied().filter(|name| self.accounts.iter().any(|it| it.held.loans.has(name))).collect()
    }

    pub fn balance(&self, inside: &[SlotName]) -> Option<Balance<'a>> {
        tightest(&self.accounts, inside)
    }
}

#[cfg(test)]
mod tests;
