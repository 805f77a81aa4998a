//! What lenders cover of their borrowers' weight.
//!
//! The count of some slots is their weight less what is covered. `admit.rs` needs two things of it.
//!
//! 1. It is at least the weight of the slots that lend to nobody, since a lender covers no more than its own weight.
//! 2. It does not rise when a slot ends. That slot's borrowers pass to the next name in their loans, which is its own
//!    lender. At worst they are not covered there, and they were covered by no more than the weight that has gone.

use rustc_hash::FxHashMap;

use crate::count::{Member, counted_slots};
use crate::format::{Slot, SlotName};
use crate::usage::Usage;

/// What the members' headers count a second time, for adopted slots and for borrowed ones.
pub fn overlap(members: &[Member<'_>], scope: u32) -> Usage {
    let listed: Usage = members.iter().flat_map(|member| member.entry.slots()).map(Slot::usage).sum();
    let slots: Vec<_> = counted_slots(members, scope).into_iter().map(|it| it.slot).collect();
    listed - Usage { in_use: Loans::among(&slots).count, ..slots.iter().map(|slot| slot.usage()).sum() }
}

pub struct Loans {
    unlent: FxHashMap<SlotName, u32>,
    /// For each slot, in the order in which they were given.
    pub covered: Vec<u32>,
    /// What the slots take from the cap.
    pub count: u32,
}

impl Loans {
    pub fn among(slots: &[&Slot]) -> Self {
        let mut unlent: FxHashMap<_, _> =
            slots.iter().filter_map(|slot| Some((slot.name()?, slot.weight))).collect();
        let mut cover = |slot: &Slot| {
            let loan = slot.loan.as_ref()?;
            let lender = loan.from.iter().find(|name| unlent.contains_key(name))?;
            let left = unlent.get_mut(lender)?;
            let covered = loan.units.min(slot.weight).min(*left);
            *left -= covered;
            Some(covered)
        };
        let covered: Vec<_> = slots.iter().map(|slot| cover(slot).unwrap_or(0)).collect();
        let counted = slots.iter().zip(&covered).map(|(slot, covered)| slot.weight - covered);
        Self { count: counted.fold(0, u32::saturating_add), unlent, covered }
    }

    pub(super) fn unlent(&self, lender: SlotName) -> u32 {
        self.unlent.get(&lender).copied().unwrap_or(0)
    }
}
