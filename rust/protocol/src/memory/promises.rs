//! What slots have promised, with each byte counted once.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::trees::Uses;
use crate::count::Member;
use crate::format::{Child, MAX_NESTING, Promise, Slot, SlotName};
use crate::give_up::CLAIM_SETTLES;
use crate::process::Process;
use crate::time::Instant;

/// A slot that is younger than this, and not tied yet, may be a claim that its gate is still deciding on.
const MAY_BE_DECIDING: Duration = Duration::from_secs(1);

/// A slot that has a `memory`.
#[derive(Clone, Copy)]
pub struct Promised<'a> {
    pub member: Member<'a>,
    pub slot: &'a Slot,
    pub promise: &'a Promise,
    /// `None` if that is unknown.
    pub used: Option<u64>,
    is_own: bool,
    is_visible: bool,
}

impl<'a> Promised<'a> {
    /// The oldest first, so that a lender comes before its borrowers. The first of `members` is the reader's own gate.
    pub fn among(members: &[Member<'a>], scope: u32, uses: &Uses) -> Vec<Self> {
        let mut all = Vec::new();
        for (position, member) in members.iter().enumerate() {
            let is_visible = member.id.is_in(scope);
            all.extend(member.entry.slots().iter().filter_map(|slot| {
                let measured = slot.tied().filter(|_| is_visible).and_then(|it| uses.get(&it.process()));
                let (promise, used) = (slot.memory.as_deref()?, measured.map(|it| it.least));
                Some(Self { member: *member, slot, promise, used, is_own: position == 0, is_visible })
            }));
        }
        all.sort_by_key(|it| it.slot.since);
        all
    }

    /// The processes of `members`' promises, as far as they can be measured from here.
    pub fn roots(members: &[Member<'a>], scope: u32) -> Vec<Child> {
        Self::among(members, scope, &Uses::default()).iter().filter_map(Self::root).collect()
    }

    /// What its processes may yet take.
    pub fn left(&self) -> u64 {
        self.promise.bytes.saturating_sub(self.used.unwrap_or(0))
    }

    /// Its process, if that can be measured from here.
    pub fn root(&self) -> Option<Child> {
        self.slot.tied().filter(|_| self.is_visible)
    }

    pub(super) fn is_undecided(&self, now: Instant) -> bool {
        !self.is_own && self.slot.tied().is_none() && now.since(self.slot.since) < MAY_BE_DECIDING
    }

    /// Whether it is a claim that may be about to be taken back.
    pub fn is_unsettled(&self, now: Instant) -> bool {
        let entry = self.member.entry;
        self.is_undecided(now)
            && entry.header.claim.is_some()
            && entry.slots().last().is_some_and(|last| last.since == self.slot.since)
            && now.since(entry.header.updated) < CLAIM_SETTLES
    }

    /// Whether a loan from it can be judged. What cannot be seen from here never will be.
    pub(super) fn is_known(&self) -> bool {
        self.used.is_some() || !self.is_visible
    }
}

/// The slots that a process runs inside, the innermost first. `enclosing` are those that it cannot see for itself.
pub fn lenders(promises: &[Promised<'_>], ancestors: &[Process], enclosing: &[SlotName]) -> Vec<SlotName> {
    let is_ancestor = |it: Process| ancestors.iter().any(|up| up.pid == it.pid && it.may_be(up.start));
    let around = promises.iter().rev().filter_map(|promised| {
        let name = promised.slot.name()?;
        (promised.root().is_some_and(|it| is_ancestor(it.process())) || enclosing.contains(&name))
            .then_some(name)
    });
    around.take(MAX_NESTING).collect()
}

/// Promises as trees of lenders and borrowers. A lender counts for what it has left or for its borrowers, whichever
/// is more: they are among its processes, so what they take is taken from its promise too.
pub(super) struct Lineage<'a> {
    promises: Vec<Promised<'a>>,
    by_name: FxHashMap<SlotName, usize>,
    lender: Vec<Option<usize>>,
    /// For each, what its borrowers count for.
    borrowed: Vec<u64>,
    pub promised: u64,
    pub used: u64,
}

impl<'a> Lineage<'a> {
    /// `promises` are the oldest first.
    pub fn of(promises: Vec<Promised<'a>>) -> Self {
        let (mut by_name, mut by_process) = (FxHashMap::default(), FxHashMap::default());
        let mut lender = Vec::with_capacity(promises.len());
        for (position, it) in promises.iter().enumerate() {
            // A process has two slots when it is adopted, or is in two pools. It uses its memory only once.
            let twin = it.root().and_then(|root| by_process.insert(root.process(), position));
            lender
                .push(twin.or_else(|| it.promise.inside.iter().find_map(|name| by_name.get(name).copied())));
            by_name.extend(it.slot.name().map(|name| (name, position)));
        }
        let (mut borrowed, mut promised, mut used) = (vec![0; promises.len()], 0, 0u64);
        for (position, it) in promises.iter().enumerate().rev() {
            let counts_for = it.left().max(borrowed[position]);
            let sum = lender[position].map_or(&mut promised, |lender| &mut borrowed[lender]);
            *sum = counts_for.saturating_add(*sum);
            used = used.saturating_add(it.used.filter(|_| lender[position].is_none()).unwrap_or(0));
        }
        Self { promises, by_name, lender, borrowed, promised, used }
    }

    pub fn promises(&self) -> &[Promised<'a>] {
        &self.promises
    }

    /// The first of `inside` that is held, its lender, and so on; each with what it has neither used nor lent.
    pub fn around(&self, inside: &[SlotName]) -> impl Iterator<Item = (&Promised<'a>, u64)> {
        let nearest = inside.iter().find_map(|name| self.by_name.get(name).copied());
        std::iter::successors(nearest, |position| self.lender[*position]).map(|position| {
            let promised = &self.promises[position];
            (promised, promised.left().saturating_sub(self.borrowed[position]))
        })
    }
}
