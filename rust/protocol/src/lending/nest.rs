//! What a request may borrow from the slot that it is made inside, and why it cannot wait for ever.
//!
//! One that asks for no more than its lender has waits only for the lender's other borrowers, and the innermost of
//! those wait for nobody. One that asks for more needs room in the pool as well. It takes that ahead of the queue,
//! whose head may be waiting for its lender. And once that room could come only from slots that have a waiter inside
//! them, it settles for what its lender has.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::loans::Loans;
use crate::count::{Member, State, counted_slots};
use crate::format::{Loan, MAX_NESTING, Slot, SlotName, Waiter};
use crate::process::Process;
use crate::request::{Ask, Share};
use crate::time::Instant;
use crate::verdict::Conditions;

/// Who asks, as other entries could know it.
pub struct Nested<'a> {
    /// Its own process too, which may hold a slot from before an `exec`.
    pub ancestors: &'a [Process],
    pub stem: &'a str,
    pub scope: u32,
    pub since: Instant,
}

pub struct Nest {
    /// The slots around the request, from its lender outward.
    pub inside: Vec<SlotName>,
    /// The lender, and those that it has borrowed from.
    lenders: Vec<SlotName>,
    weight: u32,
    unlent: u32,
    /// The weights of those who wait for the same lender, and came before the request or after it.
    elder: u32,
    younger: Vec<u32>,
    /// What is counted for the slots that have a waiter inside them, and so do not end by themselves.
    stuck: u32,
    /// Whether another gate has a claim that it may be deciding on.
    has_racers: bool,
}

impl Nest {
    /// `None` if the request is inside no slot. The first of `members` is its own gate.
    pub fn find(nested: &Nested<'_>, members: &[Member<'_>]) -> Option<Self> {
        let counted = counted_slots(members, nested.scope);
        let encloses = |member: &Member<'_>, slot: &Slot| {
            let is_ancestor =
                |it: Process| nested.ancestors.iter().any(|up| up.pid == it.pid && it.may_be(up.start));
            if member.id.is_in(nested.scope) {
                slot.tied().is_some_and(|child| is_ancestor(child.process()))
            } else {
                member.entry.header.encloses.iter().any(|stem| stem == nested.stem)
            }
        };
        let mut around: Vec<_> = counted.iter().filter(|it| encloses(&members[it.member], it.slot)).collect();
        around.sort_by_key(|it| Reverse(it.slot.since));
        let lender = around.first()?.slot;
        let name = lender.name()?;
        let inside: Vec<_> = around.iter().filter_map(|it| it.slot.name()).take(MAX_NESTING).collect();

        let others = || members.iter().skip(1);
        // Only of one that we can see is it known that it will use its turn.
        let siblings = others()
            .filter(|it| it.state == State::Running && it.id.is_in(nested.scope))
            .filter(|it| it.entry.header.inside.first() == Some(&name))
            .flat_map(|it| &it.entry.header.waiters);
        let (elder, younger): (Vec<&Waiter>, Vec<_>) = siblings.partition(|it| it.since < nested.since);

        let slots: Vec<_> = counted.iter().map(|it| it.slot).collect();
        let waited_in: FxHashSet<_> =
            others().flat_map(|it| &it.entry.header.inside).chain(&inside).collect();
        let is_stuck = |slot: &&Slot| slot.name().is_some_and(|name| waited_in.contains(&name));
        let stuck = Loans::among(&slots.iter().copied().filter(is_stuck).collect::<Vec<_>>()).count;
        Some(Self {
            lenders: [name]
                .into_iter()
                .chain(lender.loan.iter().flat_map(|it| it.from.iter().copied().take(MAX_NESTING)))
                .collect(),
            weight: lender.weight,
            unlent: Loans::among(&slots).unlent(name),
            elder: elder.iter().fold(0, |sum, it| it.weight.saturating_add(sum)),
            younger: younger.iter().map(|it| it.weight).collect(),
            // A plain entry does not say who waits.
            stuck: if members.iter().any(|it| it.id.is_plain() && it.entry.has_programs()) {
                u32::MAX
            } else {
                stuck
            },
            has_racers: others().any(|it| it.entry.header.claim.is_some()),
            inside,
        })
    }

    /// What the request can have now with a loan, up to `max_weight`.
    pub fn share(&self, ask: &Ask, max_weight: u32, real: &Conditions) -> Option<Share> {
        let offered = if ask.queues { self.unlent.saturating_sub(self.elder) } else { self.unlent };
        let spare = self.unlent.saturating_sub(self.elder).saturating_sub(ask.weight);
        let spare =
            self.younger.iter().fold(spare, |spare, weight| spare.checked_sub(*weight).unwrap_or(spare));
        let weight = max_weight.min(ask.weight + spare);
        let loan = Loan { units: weight.min(offered), from: self.lenders.clone() };
        let is_enough = loan.units == weight || ask.weight > self.weight;
        (is_enough && self.covers(weight, &loan, real)).then_some(Share {
            weight,
            loan: Some(loan),
            memory: None,
        })
    }

    /// Whether a slot of `weight` with this loan keeps the cap.
    ///
    /// A pool that is over its cap, as after the cap is lowered, must not deadlock. So there a loan is made if it adds
    /// nothing to the count, and no other gate is deciding on a claim. Such a gate may have missed the borrower's
    /// claim, and yet have seen the lender end.
    pub(crate) fn covers(&self, weight: u32, loan: &Loan, real: &Conditions) -> bool {
        let from_pool = weight - loan.units;
        let fits = real.usage.in_use.saturating_add(from_pool) <= real.limit;
        loan.from == self.lenders
            && loan.units <= self.unlent
            && (fits || (from_pool == 0 && !self.has_racers))
    }

    /// Whether only the claims of others keep a loan from being made.
    pub(crate) fn hangs_on_a_claim(&self, ask: &Ask) -> bool {
        self.has_racers && ask.weight <= self.unlent
    }

    /// The lower weight for a request that could never have the `weight` that it asks for.
    pub fn settled_weight(&self, weight: u32, limit: u32) -> Option<u32> {
        let most = limit.saturating_sub(self.stuck).saturating_add(self.weight).min(limit);
        (weight > most.max(1)).then_some(self.weight.clamp(1, limit))
    }
}
