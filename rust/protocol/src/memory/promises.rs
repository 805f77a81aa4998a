//! What slots have promised, with each byte counted once.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::limits::Limits;
use super::trees::Uses;
use crate::count::Member;
use crate::format::{Child, Promise, Slot};
use crate::give_up::CLAIM_SETTLES;
use crate::loans::Loans;
use crate::process::Process;
use crate::time::Instant;

/// A slot that is younger than this, and not tied yet, may be a claim that its gate is still deciding on.
const MAY_BE_DECIDING: Duration = Duration::from_secs(1);

/// Uses, and limits that agree with them. `resource/memory.rs` says why they must.
#[derive(Debug, Default)]
pub struct Measurement {
    pub limits: Limits,
    pub uses: Uses,
}

/// A slot that has a `memory`.
#[derive(Clone, Copy)]
pub struct Promised<'a> {
    pub member: Member<'a>,
    pub slot: &'a Slot,
    pub promise: &'a Promise,
    /// Its process, if that can be measured from here.
    pub root: Option<Child>,
    is_own: bool,
}

impl<'a> Promised<'a> {
    /// The oldest first, so that a lender comes before its borrowers. The first of `members` is the reader's own gate.
    pub fn among(members: &[Member<'a>], scope: u32) -> Vec<Self> {
        let mut all = Vec::new();
        for (position, member) in members.iter().enumerate() {
            all.extend(member.entry.slots().iter().filter_map(|slot| {
                let (promise, root) =
                    (slot.memory.as_deref()?, slot.tied().filter(|_| member.id.is_in(scope)));
                Some(Self { member: *member, slot, promise, root, is_own: position == 0 })
            }));
        }
        all.sort_by_key(|it| (it.slot.since, it.promise.inside.len()));
        all
    }

    /// The processes of `members`' promises, as far as they can be measured from here.
    pub fn roots(members: &[Member<'a>], scope: u32) -> Vec<Child> {
        Self::among(members, scope).iter().filter_map(|it| it.root).collect()
    }

    pub(crate) fn is_undecided(&self, now: Instant) -> bool {
        !self.is_own && self.slot.tied().is_none() && now.since(self.slot.since) < MAY_BE_DECIDING
    }

    /// Whether it is a claim that may be about to be taken back.
    pub(crate) fn is_unsettled(&self, now: Instant) -> bool {
        let entry = self.member.entry;
        self.is_undecided(now)
            && entry.header.claim.is_some()
            && entry.slots().last().is_some_and(|last| last.since == self.slot.since)
            && now.since(entry.header.updated) < CLAIM_SETTLES
    }
}

/// The memory that some slots would take if all others ended.
pub(crate) struct Commitment {
    /// What their processes use.
    pub used: u64,
    /// How much more an exact division of shared pages could find.
    pub uncertain: u64,
    /// What they may yet take. A borrower is among its lender's processes, so it takes from that promise too.
    pub loans: Loans,
    /// The same for each promise by itself, or `None` if it was not measured.
    pub left: Vec<Option<u64>>,
}

impl Commitment {
    /// `promises` are the oldest first. `others` are the roots of slots that have no `memory`.
    pub fn of(promises: &[&Promised<'_>], others: &[Process], uses: &Uses) -> Self {
        let roots = promises.iter().filter_map(|it| Some(it.root?.process()));
        let roots: FxHashSet<_> = roots.chain(others.iter().copied()).collect();
        let totals = uses.totals(|root| roots.contains(root));
        let left = |it: &&Promised<'_>| {
            Some(it.promise.bytes.saturating_sub(totals.get(&it.root?.process())?.least))
        };
        let left: Vec<_> = promises.iter().map(left).collect();
        let amounts = promises.iter().zip(&left).map(|(it, left)| (*it, left.unwrap_or(it.promise.bytes)));
        let own = || roots.iter().map(|root| uses.own(root));
        Self {
            used: own().map(|it| it.least).fold(0, u64::saturating_add),
            uncertain: own().map(|it| it.most.saturating_sub(it.least)).fold(0, u64::saturating_add),
            loans: Self::loans(amounts),
            left,
        }
    }

    /// For promises that each count for the amount given.
    pub fn loans<'p>(amounts: impl Iterator<Item = (&'p Promised<'p>, u64)>) -> Loans {
        let (mut loans, mut by_process) = (Loans::default(), FxHashMap::default());
        for (it, amount) in amounts {
            // A process has two slots when it is adopted, or is in two pools. It uses its memory only once.
            let twin =
                it.root.zip(it.slot.name()).and_then(|(root, name)| by_process.insert(root.process(), name));
            let from: Vec<_> = twin.into_iter().chain(it.promise.inside.iter().copied()).collect();
            loans.add(it.slot.name(), amount, amount, &from);
        }
        loans
    }

    pub fn total(&self) -> u64 {
        self.used.saturating_add(self.loans.count())
    }
}
