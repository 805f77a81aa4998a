//! The pool's slots and its budget.
//!
//! A request takes slots from the pool if it can, and otherwise borrows what it can from the slots around it. A waiter
//! that is too heavy for what is free gathers: what comes free is kept for it.
//!
//! A build inside another build only borrows. If there is nothing to borrow, the pool gives it one job where no cap is
//! set, or where the outer build is idle and so may never have anything.

use rustc_hash::FxHashSet;

use super::contender::Contender;
use crate::budget::TOKEN;
use crate::count::counted_slots;
use crate::format::{Loan, Share, Slot, SlotName};
use crate::liveness::Standing;
use crate::loans::Loans;
use crate::nesting::innermost_first;
use crate::shares::NO_CAP;
use crate::usage::Usage;
use crate::verdict::{Conditions, Verdict, WaitReason};
use crate::view::View;

#[derive(Clone, Debug, Default)]
pub struct SlotOffer {
    pub verdict: Verdict,
    pub standing: Standing,
    /// Whether a loan would let it go if nobody were waiting.
    pub is_behind: bool,
    /// The weight that is offered. It is the contender's least, but a nested build may have to make do with less.
    pub weight: u32,
    /// How much of that its lenders have.
    borrowed: u32,
    lenders: Vec<SlotName>,
    outer: Option<OuterBuild>,
}

/// The innermost build around a build.
#[derive(Clone, Copy, Debug)]
struct OuterBuild {
    /// Among the lenders. Those after it lend only to it.
    position: usize,
    weight: u32,
    share: Share,
}

/// The slots one by one. Most decisions need only their sum.
struct Held<'a> {
    /// Each with the part of its weight that is not borrowed.
    slots: Vec<(&'a Slot, u32)>,
    loans: Loans,
    waited_in: FxHashSet<SlotName>,
    /// The loans among the slots that have a waiter inside them, which is what would be left if all others ended.
    stuck: Loans,
}

impl<'a> Held<'a> {
    fn of(view: &View<'a>) -> Self {
        let slots: Vec<_> = counted_slots(&view.members, view.scope).into_iter().map(|it| it.slot).collect();
        // A pool can also seem to be over its cap because a lender shrank just after its entry was read, and another
        // gate took the room. So there only the one job that a build always keeps is lent.
        let is_over = view.conditions.usage.in_use > view.conditions.limit;
        let lends = |slot: &Slot| if is_over && slot.can_shrink() { 1 } else { slot.weight };
        let ((loans, covered), waited_in) = (Loans::lending(&slots, lends), view.waited_in());
        let stuck: Vec<_> = slots.iter().copied().filter(|it| is_in(&waited_in, it)).collect();
        let slots =
            slots.into_iter().zip(covered).map(|(slot, covered)| (slot, slot.weight - covered)).collect();
        Self { slots, loans, waited_in, stuck: Loans::of_weights(&stuck).0 }
    }

    /// The slots of this pool that are around the contender, and those that they have borrowed from.
    fn lenders(&self, contender: &Contender<'_>) -> Vec<SlotName> {
        let slots = self.slots.iter().map(|(slot, _)| slot);
        let around =
            slots.filter(|slot| slot.is_among(contender.inside) || slot.is_among(contender.detached));
        let with_theirs = |slot: &&Slot| {
            slot.name().into_iter().chain(slot.loan.iter().flat_map(|it| it.from.clone())).collect::<Vec<_>>()
        };
        innermost_first(around.flat_map(with_theirs).filter(|name| self.loans.has(name)).collect())
    }

    fn outer_build(&self, lenders: &[SlotName]) -> Option<OuterBuild> {
        lenders.iter().enumerate().find_map(|(position, name)| {
            let (slot, _) =
                self.slots.iter().find(|(it, _)| it.share.is_some() && it.name() == Some(*name))?;
            Some(OuterBuild { position, weight: slot.weight, share: slot.share? })
        })
    }

    /// What is left of the outer build's share.
    fn left_in(&self, outer: OuterBuild, lenders: &[SlotName]) -> u32 {
        self.loans.unreserved(&lenders[..=outer.position]).min(outer.weight.into()) as u32
    }
}

fn is_in(names: &FxHashSet<SlotName>, slot: &Slot) -> bool {
    slot.name().is_some_and(|name| names.contains(&name))
}

pub struct SlotSupply<'a> {
    view: &'a View<'a>,
    held: Option<Held<'a>>,
    /// For the waiters so far.
    set_aside: Usage,
    /// The part of that for waiters that cannot go until a slot ends which has a waiter inside it.
    for_the_stuck: u32,
    /// The weight of the waiters so far, also of those for which nothing is free.
    queued: u32,
    /// What elastic waiters would take on top of what is set aside.
    extra: u32,
    allows_extras: bool,
}

impl<'a> SlotSupply<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        Self {
            view,
            held: None,
            set_aside: Usage::default(),
            for_the_stuck: 0,
            queued: 0,
            extra: 0,
            allows_extras: true,
        }
    }

    pub fn offer(&mut self, contender: &Contender<'_>, weight: u32) -> SlotOffer {
        let (policy, mut left) = (&contender.request.policy, self.left_for(contender));
        let mut verdict = left.verdict(policy, weight);
        let (mut lenders, mut borrowed, mut is_behind) = (Vec::new(), 0, false);
        let is_nested = !(contender.inside.is_empty() && contender.detached.is_empty());
        if is_nested && contender.request.build.is_some() && (verdict.is_go() || verdict.lacks_room()) {
            let lenders = self.held().lenders(contender);
            if let Some(outer) = self.held().outer_build(&lenders) {
                return self.offer_inside(outer, lenders, contender, weight);
            }
        }
        if verdict.lacks_room() && is_nested {
            // The stuck waiters may be waiting for the slot around this request, directly or through other pools.
            left.usage.in_use = left.usage.in_use.saturating_sub(self.for_the_stuck);
            let held = self.held();
            lenders = held.lenders(contender);
            borrowed = held.loans.unreserved(&lenders).min(weight.into()) as u32;
            let unlent = held.loans.unlent(&lenders).min(weight.into()) as u32;
            is_behind = unlent > 0 && keeps_the_cap(weight - unlent, &contender.conditions, self.view);
            let count = if borrowed == weight { &contender.conditions } else { &left };
            verdict = match borrowed {
                0 => left.verdict(policy, weight),
                _ if keeps_the_cap(weight - borrowed, count, self.view) => {
                    Verdict::Go { spends_token: false }
                }
                _ => verdict,
            };
        }
        let standing = match verdict {
            Verdict::Go { .. } => Standing::Ready,
            Verdict::Wait(WaitReason::Cap) if left.usage.in_use < left.limit || borrowed > 0 => {
                Standing::Gathering
            }
            _ => Standing::Blocked,
        };
        SlotOffer { verdict, standing, is_behind, weight, borrowed, lenders, outer: None }
    }

    fn offer_inside(
        &mut self,
        outer: OuterBuild,
        lenders: Vec<SlotName>,
        contender: &Contender<'_>,
        least: u32,
    ) -> SlotOffer {
        let (conditions, view) = (contender.conditions, self.view);
        let has_cap = conditions.limit < NO_CAP;
        let weight = least.min(if has_cap && outer.share.wants.is_none() { outer.weight } else { 1 });
        let (held, may_use_pool) = (self.held(), !has_cap || outer.share.wants == Some(0));
        let borrowed = held.left_in(outer, &lenders).min(weight);
        let may_have =
            |lent: u32| (lent >= weight || may_use_pool) && keeps_the_cap(weight - lent, &conditions, view);
        let is_behind = may_have(held.loans.unlent(&lenders[..=outer.position]).min(weight.into()) as u32);
        let (verdict, standing) = if may_have(borrowed) {
            (Verdict::Go { spends_token: false }, Standing::Ready)
        } else {
            let standing = if borrowed > 0 { Standing::Gathering } else { Standing::Blocked };
            (contender.verdict_when_full(weight), standing)
        };
        SlotOffer { verdict, standing, is_behind, weight, borrowed, lenders, outer: Some(outer) }
    }

    /// Whether a waiter for the cap would have its slots but for the requests that have passed it.
    pub fn was_passed(&mut self, contender: &Contender<'_>, weight: u32) -> bool {
        let Conditions { usage, limit, .. } = contender.conditions;
        let wanted = self.queued.saturating_add(weight);
        wanted <= limit && {
            let Held { slots, waited_in, .. } = self.held();
            let passers =
                slots.iter().filter(|(it, _)| it.has_passed(contender.request.rank) && !is_in(waited_in, it));
            let passed = passers.fold(0, |sum, (_, weight)| weight.saturating_add(sum));
            usage.in_use.saturating_sub(passed) <= limit - wanted
        }
    }

    pub fn set_aside(&mut self, contender: &Contender<'_>, most: u32, offer: &SlotOffer) {
        let least = offer.weight;
        if offer.outer.is_some() {
            self.held().loans.reserve(&offer.lenders, offer.borrowed.into());
            return;
        }
        if offer.verdict.is_go() || offer.verdict == Verdict::Wait(WaitReason::Cap) {
            self.queued = self.queued.saturating_add(least);
        }
        match offer.standing {
            Standing::Blocked => {}
            Standing::Ready if offer.borrowed == 0 => {
                self.set_aside =
                    self.set_aside + Usage::of_slot(least, contender.request.policy.charge, true);
                self.extra = self.extra.saturating_add(if self.allows_extras { most - least } else { 0 });
            }
            Standing::Gathering if self.is_stuck(contender, least, &offer.lenders) => {
                self.set_aside.in_use = self.set_aside.in_use.saturating_add(least);
                self.for_the_stuck = self.for_the_stuck.saturating_add(least);
            }
            Standing::Ready | Standing::Gathering => {
                self.held().loans.reserve(&offer.lenders, offer.borrowed.into());
                self.set_aside.in_use = self.set_aside.in_use.saturating_add(least - offer.borrowed);
            }
        }
    }

    pub fn forbid_extras(&mut self) {
        self.allows_extras = false;
    }

    /// How many more slots an elastic request could take, from where it took its least.
    pub fn spare(&mut self, offer: &SlotOffer) -> u32 {
        let Conditions { usage, limit, .. } = self.view.conditions;
        match (offer.outer, offer.borrowed) {
            (Some(outer), _) => {
                self.held().left_in(outer, &offer.lenders).min(outer.weight.saturating_sub(offer.weight))
            }
            (None, 0) => limit.saturating_sub((usage + self.set_aside).in_use).saturating_sub(self.extra),
            (None, _) => self.held().loans.unreserved(&offer.lenders).try_into().unwrap_or(u32::MAX),
        }
    }

    /// Whether a slot of `weight` with this loan, if any, keeps the cap. It ignores the queue.
    pub fn has_room_for(&mut self, weight: u32, loan: Option<&Loan>) -> bool {
        let Conditions { usage, limit, .. } = self.view.conditions;
        let Some(loan) = loan else { return usage.in_use.saturating_add(weight) <= limit };
        u64::from(loan.units) <= self.held().loans.unlent(&loan.from)
            && keeps_the_cap(weight - loan.units, &self.view.conditions, self.view)
    }

    fn left_for(&self, contender: &Contender<'_>) -> Conditions {
        let (real, kept) = (contender.conditions, self.set_aside);
        let owed = real.owed.saturating_add(u64::from(kept.starting) * TOKEN);
        Conditions { usage: real.usage + kept, owed, ..real }
    }

    /// Whether a waiter would lack its slots even if every slot ended that has no waiter inside it.
    fn is_stuck(&mut self, contender: &Contender<'_>, weight: u32, lenders: &[SlotName]) -> bool {
        !fits_beside(&self.held().stuck, weight, lenders, contender.conditions.limit)
    }

    fn held(&mut self) -> &mut Held<'a> {
        self.held.get_or_insert_with(|| Held::of(self.view))
    }
}

impl SlotOffer {
    pub fn is_inside_a_build(&self) -> bool {
        self.outer.is_some()
    }

    /// The loan of a request that takes `more` than the weight that was offered. A nested build has one even if it is of
    /// no units, since that tells others whose share it is part of.
    pub fn loan(&self, more: u32) -> Option<Loan> {
        (self.borrowed > 0 || self.is_inside_a_build())
            .then(|| Loan { units: self.borrowed + more, from: self.lenders.clone() })
    }
}

/// Whether `weight` could be had, from the pool or from `lenders`, while the slots of `loans` are held.
pub(crate) fn fits_beside(loans: &Loans, weight: u32, lenders: &[SlotName], limit: u32) -> bool {
    let from_pool = u64::from(weight).saturating_sub(loans.unlent(lenders));
    from_pool == 0 || loans.count().saturating_add(from_pool) <= limit.into()
}

/// A pool that is over its cap, as after the cap is lowered, must not deadlock. So there a loan is made if it adds nothing
/// to the count, unless another gate is deciding on a claim. Such a gate may have missed the borrower's claim, and yet
/// have seen the lender end.
fn keeps_the_cap(from_pool: u32, conditions: &Conditions, view: &View<'_>) -> bool {
    conditions.usage.in_use.saturating_add(from_pool) <= conditions.limit
        || (from_pool == 0 && !view.has_racers())
}

#[cfg(test)]
mod tests;
