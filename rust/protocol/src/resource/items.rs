//! Items, and why no name is held twice.
//!
//! A slot has as many names as its weight, and its claim publishes them. Of two slots that are held at the same instant,
//! the one that was claimed later saw the other in its listing, by the argument of `admit.rs`, and was granted only if
//! its own names were free there. Items are never lent, so this holds for nested slots too.
//!
//! Other gates do not know a waiter's list. So the queue counts items, and names are chosen only for a grant. The count
//! errs on the high side, so whenever it leaves room there are names to choose.

use rustc_hash::{FxHashMap, FxHashSet};

use super::contender::Contender;
use crate::count::Member;
use crate::format::{HeldItems, ItemList, ItemSummary, Slot};
use crate::give_up::CLAIM_SETTLES;
use crate::view::View;

/// Those of `slots` that have items. A slot that has been adopted is in two entries, and is given once.
pub(crate) fn holders<'a>(slots: impl Iterator<Item = &'a Slot>) -> Vec<&'a Slot> {
    let mut seen = FxHashSet::default();
    slots.filter(|slot| slot.items.is_some() && slot.name().is_none_or(|name| seen.insert(name))).collect()
}

/// The most items of a list that these slots can keep from being used. Only gates with the same list agree on how often a
/// name may be held, so a name from another list takes all of its repeats.
pub(crate) fn taken(slots: &[&Slot], of: ItemSummary) -> u32 {
    let each = |it: &HeldItems| (it.each().count() as u32).saturating_mul(cost(it, of));
    slots.iter().filter_map(|slot| slot.items.as_deref()).map(each).fold(0, u32::saturating_add)
}

fn cost(held: &HeldItems, of: ItemSummary) -> u32 {
    if held.list == of.list { 1 } else { of.repeats }
}

pub struct ItemSupply<'a> {
    view: &'a View<'a>,
    holders: Vec<&'a Slot>,
    /// Those of them that have a waiter inside them, and so may never end.
    stuck: Vec<&'a Slot>,
    /// For the waiters so far.
    set_aside: u32,
    /// The part of that for waiters that cannot go until a stuck slot ends. Nested requests may have it.
    for_the_stuck: u32,
}

impl<'a> ItemSupply<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        // A claim is the last slot of its entry.
        let settled = |Member { entry, .. }: &Member<'a>| {
            let is_new = view.now.instant.since(entry.header.updated) < CLAIM_SETTLES;
            let is_ignored = view.ignores_claims && is_new && entry.header.claim.is_some();
            entry.slots().iter().rev().skip(is_ignored.into())
        };
        let (holders, waited_in) = (holders(view.members.iter().flat_map(settled)), view.waited_in());
        let stuck = holders.iter().filter(|slot| slot.name().is_some_and(|name| waited_in.contains(&name)));
        Self { view, stuck: stuck.copied().collect(), holders, set_aside: 0, for_the_stuck: 0 }
    }

    /// How many a contender with this list could have.
    pub fn spare(&self, contender: &Contender<'_>, of: ItemSummary) -> u32 {
        let kept = self.set_aside - if contender.inside.is_empty() { 0 } else { self.for_the_stuck };
        self.unheld(of).saturating_sub(kept)
    }

    /// The same if nobody were waiting.
    pub fn unheld(&self, of: ItemSummary) -> u32 {
        of.count.saturating_sub(taken(&self.holders, of))
    }

    pub fn set_aside(&mut self, weight: u32, of: ItemSummary) {
        self.set_aside = self.set_aside.saturating_add(weight);
        if taken(&self.stuck, of).saturating_add(weight) > of.count {
            self.for_the_stuck = self.for_the_stuck.saturating_add(weight);
        }
    }

    /// The earliest names of the gate's own list that are free.
    pub fn choose(&self, weight: u32) -> Option<Box<HeldItems>> {
        let list = self.view.items?;
        let names: Vec<_> = self.free(list).take(weight as usize).collect();
        Some(HeldItems { names: names.join(","), list: list.summary.list }.into())
    }

    /// Whether the gate's claim has a free name for each unit of its weight. It ignores the queue.
    pub fn has_room_for(&self, claim: &Slot) -> bool {
        let Some((list, claimed)) = self.view.items.zip(claim.items.as_deref()) else { return false };
        let mut free = FxHashMap::<_, u32>::default();
        self.free(list).for_each(|name| *free.entry(name).or_default() += 1);
        claimed.each().filter(|name| take_one(&mut free, name)).count() == claim.weight as usize
    }

    fn free(&self, list: &'a ItemList) -> impl Iterator<Item = &'a str> {
        let mut held = FxHashMap::<_, u32>::default();
        for items in self.holders.iter().filter_map(|slot| slot.items.as_deref()) {
            for name in items.each() {
                let count = held.entry(name).or_default();
                *count = count.saturating_add(cost(items, list.summary));
            }
        }
        list.names.iter().map(String::as_str).filter(move |name| !take_one(&mut held, name))
    }
}

/// Returns whether there was one to take.
fn take_one(counts: &mut FxHashMap<&str, u32>, name: &str) -> bool {
    counts.get_mut(name).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
}

#[cfg(test)]
mod tests;
