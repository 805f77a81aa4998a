//! Which slots a request is made inside.
//!
//! | The requesting process | The slot lends it | While it waits, the slot |
//! |---|---|---|
//! | is the slot's process, descends from it, or is in its followed group | slots and memory | is taken not to end |
//! | only finds the slot named in its environment, since it has detached itself | slots | can end |
//!
//! Memory is lent only in the first case, because only then is the process measured as part of the slot. A process in a
//! sandbox cannot see its ancestors outside, so it counts as detached until the slot's gate lists it in `encloses`.

use std::cmp::Reverse;

use crate::count::Member;
use crate::format::{Child, MAX_NESTING, Slot, SlotName};
use crate::process::Process;

/// A process, its parent and so on, and the process groups that they are in.
#[derive(Clone, Debug, Default)]
pub struct Lineage {
    pub ancestors: Vec<Process>,
    /// The leaders of the ancestors' process groups. A leader's pid is its group's number, and its start time is 0 if
    /// it has ended.
    pub groups: Vec<Process>,
}

impl Lineage {
    /// Whether the first of the ancestors is among the processes of a slot that is tied to `child`.
    pub fn is_part_of(&self, child: Child) -> bool {
        let is_child = |it: &Process| it.pid == child.pid && child.process().may_be(it.start);
        // A slot can outlast its group, whose number may then be used again. A group's leader starts no later than its
        // members, so a leader that started after `child` leads another group.
        let leads =
            |it: &Process| Some(it.pid) == child.group && (it.start <= child.start || child.start == 0);
        self.ancestors.iter().any(is_child) || self.groups.iter().any(leads)
    }
}

/// The gate that asks.
#[derive(Clone, Copy)]
pub struct Requester<'a> {
    pub process: Process,
    pub scope: u32,
    pub stem: &'a str,
    /// The slots that its environment names.
    pub named: &'a [SlotName],
}

impl Requester<'_> {
    /// Reading a lineage takes several system calls, and can matter only if this is true of some member.
    pub fn may_descend_from(&self, member: &Member<'_>) -> bool {
        member.id.is_in(self.scope) && self.candidates(member).any(|(_, it)| it.start <= self.process.start)
    }

    /// Whether the member has a slot that the environment names, and has not said whether the requester is inside it.
    pub fn awaits_word_from(&self, member: &Member<'_>) -> bool {
        !member.id.is_in(self.scope)
            && !self.is_enclosed_by(member)
            && self.candidates(member).any(|(slot, _)| self.names(member, slot))
    }

    /// The tied slots of a member. Another gate of the same process lends only a slot from before an `exec`.
    fn candidates<'m>(&self, member: &Member<'m>) -> impl Iterator<Item = (&'m Slot, Child)> + use<'m> {
        let is_own = member.id.pid() == self.process.pid && member.id.is_in(self.scope);
        member
            .entry
            .slots()
            .iter()
            .filter_map(move |slot| Some((slot, if is_own { slot.program } else { slot.tied() }?)))
    }

    fn is_enclosed_by(&self, member: &Member<'_>) -> bool {
        member.entry.header.encloses.iter().any(|stem| stem == self.stem)
    }

    /// `run` names its slot by its own pid. On Windows the program has another, and `run` remains the owner.
    fn names(&self, member: &Member<'_>, slot: &Slot) -> bool {
        slot.is_among(self.named)
            || self.named.iter().any(|it| it.since == slot.since && it.pid == member.id.pid())
    }
}

/// Both lists have the innermost slot first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Nesting {
    pub inside: Vec<SlotName>,
    pub detached: Vec<SlotName>,
}

impl Nesting {
    /// `members` may be of several ledgers. What an `earlier` search found stands for the slots that they do not have.
    pub fn find(
        requester: &Requester<'_>,
        lineage: &Lineage,
        members: &[Member<'_>],
        earlier: &Self,
    ) -> Self {
        let (mut found, mut unseen) = (Self::default(), earlier.clone());
        for member in members {
            for (slot, child) in requester.candidates(member) {
                let is_inside = if member.id.is_in(requester.scope) {
                    child.start <= requester.process.start && lineage.is_part_of(child)
                } else {
                    requester.is_enclosed_by(member)
                };
                if is_inside {
                    found.inside.extend(slot.name());
                } else if requester.names(member, slot) {
                    found.detached.extend(slot.name());
                }
                for names in [&mut unseen.inside, &mut unseen.detached] {
                    names.retain(|name| slot.name() != Some(*name));
                }
            }
        }
        let inside = innermost_first([found.inside, unseen.inside].concat());
        let mut detached = innermost_first([found.detached, unseen.detached].concat());
        detached.retain(|name| !inside.contains(name));
        detached.truncate(MAX_NESTING - inside.len());
        Self { inside, detached }
    }

    pub fn is_empty(&self) -> bool {
        self.inside.is_empty() && self.detached.is_empty()
    }
}

/// A slot is granted after those around it, so the youngest is the innermost.
pub(crate) fn innermost_first(mut names: Vec<SlotName>) -> Vec<SlotName> {
    names.sort_by_key(|name| Reverse((name.since, name.start, name.pid)));
    names.dedup();
    names.truncate(MAX_NESTING);
    names
}

#[cfg(test)]
mod tests;
