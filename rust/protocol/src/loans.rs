//! Lending, for slots and memory alike.
//!
//! A borrower publishes its whole amount, with the slots that it runs inside. A reader takes off what those can cover,
//! the innermost first. So a reader that knows nothing of loans counts too much and never too little, and a borrower
//! that outlives its lenders counts in full with no write by anyone.
//!
//! `admit.rs` needs two things of the count that is left.
//!
//! 1. It is at least the amount of the slots that lend to nobody, since a lender covers no more than its own amount.
//! 2. It does not rise when a slot ends. That slot's borrowers pass to the slots around it, which now have unlent what
//!    they covered for it. The rest of what it lent was counted for it, and is counted for them instead. The same goes
//!    for the part of its weight that a build gives back.

use rustc_hash::FxHashMap;

use crate::count::{Member, counted_slots};
use crate::format::{Slot, SlotName};
use crate::usage::Usage;

#[derive(Clone, Copy, Default)]
struct Credit {
    unlent: u64,
    /// The part of that which is kept for waiters.
    reserved: u64,
}

#[derive(Default)]
pub struct Loans {
    lenders: FxHashMap<SlotName, Credit>,
    count: u64,
}

impl Loans {
    /// For the weights of slots. Also returns what is covered of each, in the order given.
    pub fn of_weights(slots: &[&Slot]) -> (Self, Vec<u32>) {
        Self::lending(slots, |slot| slot.weight)
    }

    /// The same, if each slot lends no more than this.
    pub(crate) fn lending(slots: &[&Slot], lends: impl Fn(&Slot) -> u32) -> (Self, Vec<u32>) {
        let (mut loans, mut covered) = (Self::default(), vec![0; slots.len()]);
        let mut order: Vec<_> = (0..slots.len()).collect();
        order.sort_by_key(|it| (slots[*it].since, slots[*it].loan.as_ref().map(|loan| loan.from.len())));
        for position in order {
            let slot = slots[position];
            let (units, from) = slot.loan.as_ref().map_or((0, &[][..]), |it| (it.units, &it.from));
            covered[position] = loans.add(slot.name(), slot.weight.into(), units.into(), from) as u32;
            if let Some(credit) = slot.name().and_then(|name| loans.lenders.get_mut(&name)) {
                credit.unlent = lends(slot).into();
            }
        }
        (loans, covered)
    }

    /// Adds a slot of which at most `borrowed` is lent, and returns how much is. Its lenders must have been added
    /// before it, so no damaged entry can make loans go round in a circle.
    pub(crate) fn add(
        &mut self,
        name: Option<SlotName>,
        amount: u64,
        borrowed: u64,
        from: &[SlotName],
    ) -> u64 {
        let covered = self.lend(from, borrowed.min(amount));
        self.count = self.count.saturating_add(amount - covered);
        self.lenders.extend(name.map(|name| (name, Credit { unlent: amount, reserved: 0 })));
        covered
    }

    /// The sum of the amounts, less what is covered.
    pub fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn has(&self, lender: &SlotName) -> bool {
        self.lenders.contains_key(lender)
    }

    pub(crate) fn unlent(&self, from: &[SlotName]) -> u64 {
        self.sum(from, |credit| credit.unlent)
    }

    pub(crate) fn unreserved(&self, from: &[SlotName]) -> u64 {
        self.sum(from, |credit| credit.unlent.saturating_sub(credit.reserved))
    }

    /// Takes up to `amount` out of the lenders, and returns how much they had.
    pub(crate) fn lend(&mut self, from: &[SlotName], amount: u64) -> u64 {
        self.draw(from, amount, |credit, wanted| {
            let lent = wanted.min(credit.unlent);
            credit.unlent -= lent;
            lent
        })
    }

    /// Keeps up to `amount` for a waiter, and returns how much that was.
    pub(crate) fn reserve(&mut self, from: &[SlotName], amount: u64) -> u64 {
        self.draw(from, amount, |credit, wanted| {
            let reserved = wanted.min(credit.unlent.saturating_sub(credit.reserved));
            credit.reserved += reserved;
            reserved
        })
    }

    fn sum(&self, from: &[SlotName], part: fn(&Credit) -> u64) -> u64 {
        from.iter().filter_map(|name| self.lenders.get(name)).map(part).fold(0, u64::saturating_add)
    }

    fn draw(&mut self, from: &[SlotName], amount: u64, take: fn(&mut Credit, u64) -> u64) -> u64 {
        from.iter()
            .fold(0, |got, name| got + self.lenders.get_mut(name).map_or(0, |it| take(it, amount - got)))
    }
}

/// What the members' headers count a second time, for adopted slots and for borrowed ones.
pub fn overlap(members: &[Member<'_>], scope: u32) -> Usage {
    let listed: Usage = members.iter().flat_map(|member| member.entry.slots()).map(Slot::usage).sum();
    let slots: Vec<_> = counted_slots(members, scope).into_iter().map(|it| it.slot).collect();
    let in_use = Loans::of_weights(&slots).0.count.try_into().unwrap_or(u32::MAX);
    listed - Usage { in_use, ..slots.iter().map(|slot| slot.usage()).sum() }
}

#[cfg(test)]
mod tests;
