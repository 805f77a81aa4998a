//! The sums under one limit on memory. `memory.rs` has the rule.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use crate::format::{Rank, SlotName};
use crate::loans::Loans;
use crate::memory::{Commitment, Level, Measurement, Memory, Promised, Uses};
use crate::view::MemoryView;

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
    /// What would be free if every slot with a `memory` ended.
    pub room: u64,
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

pub(super) fn tightest<'a>(accounts: &[Account<'a>], inside: &[SlotName]) -> Option<Balance<'a>> {
    accounts.iter().map(|account| account.balance(inside)).max_by_key(|it| Reverse(it.free))
}

/// One limit, and what has been set aside under it.
pub(super) struct Account<'a> {
    pub level: Level,
    memory: Memory,
    floor: u64,
    promises: Vec<Promised<'a>>,
    pub held: Commitment,
    /// What was used by slots that have ended since they were measured. It is missing from `available`.
    released: u64,
    /// The most that any measurement could find to be free, and to be lent.
    at_best: (u64, Loans),
    /// For the waiters so far that can go now.
    pub kept: u64,
    /// How much the requests from here on may take, all together, without delaying a waiter before them.
    allowance: u64,
    /// The last two results of [`Account::commitment`], each with the number of its slots. Most waiters need the same.
    cached: [Option<(usize, Commitment)>; 2],
}

impl<'a> Account<'a> {
    pub(super) fn for_each_limit(promises: &[Promised<'a>], view: MemoryView<'_>) -> Vec<Self> {
        let (limits, none) = (view.limits, Uses::default());
        let lowest = view.measurement.map_or(limits.clone(), |it| limits.clone().no_more_than(&it.limits));
        let roots = promises.iter().filter_map(|it| Some(it.root?.process()));
        let released = view.measurement.map_or(0, |it| it.uses.of_all_but(roots));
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
                released,
                at_best,
                kept: 0,
                allowance: u64::MAX,
                cached: [None, None],
            }
        };
        limits.each().zip(lowest.each()).map(account).collect()
    }

    /// What a request could have if no waiter were gathering.
    pub(super) fn free(&self, inside: &[SlotName]) -> u64 {
        self.surplus(inside).max(0) as u64
    }

    /// The same, but below 0 where more is promised than is there.
    pub(super) fn surplus(&self, inside: &[SlotName]) -> i128 {
        let taken = self.floor.saturating_add(self.held.loans.count()).saturating_add(self.kept);
        // What a lender uses may be missing from a declared limit's `available` until that lender is measured.
        let is_known = self.level != Level::Declared || self.are_measured(inside);
        let lent = if is_known { self.held.loans.unlent(inside) } else { 0 };
        i128::from(self.memory.available.saturating_add(lent)) - i128::from(taken)
    }

    pub(super) fn allowed(&self, inside: &[SlotName]) -> u64 {
        self.allowance.saturating_add(self.held.loans.unreserved(inside))
    }

    /// Where more is promised than is available, a loan that adds nothing must still be made, or its lender would never
    /// end. That takes a measurement of its lenders. But it may also seem so because a build shrank just after its entry
    /// was read, and another gate took the memory. So only what a build always keeps is lent then.
    pub(super) fn can_lend(&self, bytes: u64, inside: &[SlotName]) -> bool {
        let lenders = self.promises.iter().filter(|it| it.slot.can_shrink() && it.slot.is_among(inside));
        let unsure = lenders.map(|it| it.promise.bytes - it.promise.for_jobs(1)).fold(0, u64::saturating_add);
        self.held.loans.unlent(inside).saturating_sub(unsure) >= bytes && self.are_measured(inside)
    }

    /// As far as they can be.
    fn are_measured(&self, lenders: &[SlotName]) -> bool {
        let mut among = self.promises.iter().zip(&self.held.left).filter(|(it, _)| it.slot.is_among(lenders));
        among.all(|(it, left)| left.is_some() || it.root.is_none())
    }

    pub(super) fn could_fit_once_measured(&self, bytes: u64, inside: &[SlotName]) -> bool {
        let (free, loans) = &self.at_best;
        free.saturating_sub(self.kept).saturating_add(loans.unlent(inside)) >= bytes
    }

    pub(super) fn take(&mut self, bytes: u64, inside: &[SlotName]) {
        let unreserved = bytes.saturating_sub(self.held.loans.unreserved(inside));
        self.allowance = self.allowance.saturating_sub(unreserved);
        self.kept = self.kept.saturating_add(bytes - self.held.loans.lend(inside, bytes));
    }

    /// For a waiter that lacks memory. Returns whether it now holds up more than those before it did.
    pub(super) fn gather(
        &mut self,
        bytes: u64,
        inside: &[SlotName],
        rank: Rank,
        waited_in: &FxHashSet<SlotName>,
        uses: &Uses,
    ) -> bool {
        if self.room(inside, waited_in, uses) < bytes {
            return false;
        }
        let beside_passers =
            self.room_beside(1, |it| is_stuck(it, waited_in) || it.slot.has_passed(rank), inside, uses);
        let (left, reserved) = (beside_passers.saturating_sub(bytes), self.held.loans.reserve(inside, bytes));
        let is_tighter = left < self.allowance;
        self.allowance = self.allowance.min(left);
        is_tighter || reserved > 0
    }

    /// What a request could have once every slot has ended that has no waiter inside it.
    pub(super) fn room(&mut self, inside: &[SlotName], waited_in: &FxHashSet<SlotName>, uses: &Uses) -> u64 {
        self.room_beside(0, |it| is_stuck(it, waited_in), inside, uses)
    }

    /// What a request could have once every slot has ended but those that stay.
    fn room_beside(
        &mut self,
        cache: usize,
        stays: impl Fn(&Promised<'_>) -> bool,
        inside: &[SlotName],
        uses: &Uses,
    ) -> u64 {
        let (whole, floor) = (self.without_slots(&stays), self.floor);
        let staying = self.commitment(cache, stays, uses);
        whole
            .saturating_add(staying.loans.unlent(inside))
            .saturating_sub(floor.saturating_add(staying.total()))
    }

    /// What would be available if no slot used anything, but for those that stay and cannot be measured.
    fn without_slots(&self, stays: impl Fn(&Promised<'_>) -> bool) -> u64 {
        // A slot of another pid namespace cannot be measured from here, but its own gate publishes what it uses.
        let unseen =
            self.promises.iter().filter(|it| it.root.is_none() && it.promise.inside.is_empty() && !stays(it));
        let uses = unseen.filter_map(|it| it.promise.used).chain([self.held.used, self.released]);
        uses.fold(self.memory.available, u64::saturating_add).min(self.memory.total)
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
            room: self.without_slots(|_| false).saturating_sub(self.floor),
            promises: left.collect(),
        }
    }
}

fn is_stuck(it: &Promised<'_>, waited_in: &FxHashSet<SlotName>) -> bool {
    it.slot.name().is_some_and(|name| waited_in.contains(&name))
}
