//! What each owner adds to the count, so that a refusal or the log can name who has the most.

use crate::count::{Member, counted_slots};
use crate::format::Slot;
use crate::loans::Loans;
use crate::time::Instant;
use crate::usage::Usage;

pub struct Holding<'a> {
    pub member: Member<'a>,
    pub usage: Usage,
    /// What its slots have asked for, in bytes.
    pub memory: u64,
    /// A plain entry does not say.
    pub oldest: Option<Instant>,
}

/// One for each member. A process that was adopted counts for one owner, and borrowed weight only for its lender.
pub fn holdings<'a>(members: &[Member<'a>], scope: u32) -> Vec<Holding<'a>> {
    let bytes = |slot: &Slot| slot.memory.as_ref().map_or(0, |it| it.bytes);
    let as_published = |member: &Member<'a>| Holding {
        member: *member,
        usage: member.entry.header.usage,
        memory: member.entry.slots().iter().map(bytes).fold(0, u64::saturating_add),
        oldest: member.entry.header.oldest,
    };
    let mut holdings: Vec<_> = members.iter().map(as_published).collect();
    if !members.iter().flat_map(|it| it.entry.slots()).any(|slot| slot.adopted || slot.loan.is_some()) {
        return holdings;
    }
    // A plain entry, and one of which only the header was read, have totals and no slots.
    for holding in holdings.iter_mut().filter(|it| !it.member.entry.slots().is_empty()) {
        (holding.usage, holding.memory, holding.oldest) = Default::default();
    }
    let counted = counted_slots(members, scope);
    let (_, covered) = Loans::of_weights(&counted.iter().map(|it| it.slot).collect::<Vec<_>>());
    for (counted, borrowed) in counted.iter().zip(covered) {
        let (slot, Holding { usage, memory, oldest, .. }) = (counted.slot, &mut holdings[counted.member]);
        *usage = *usage + Usage { in_use: slot.weight - borrowed, ..slot.usage() };
        *memory = memory.saturating_add(bytes(slot));
        *oldest = Some(oldest.map_or(slot.since, |it| it.min(slot.since)));
    }
    holdings
}
