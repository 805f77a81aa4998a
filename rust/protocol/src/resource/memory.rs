//! The rule for memory, and why racers never spend the same bytes.
//!
//! A request is admitted when, for the machine and for each cgroup limit above it,
//!
//! ```text
//! available - floor - promises >= memory
//! ```
//!
//! A promise is a slot's `memory` less what its processes use. What they use is missing from `available` already, so a
//! job that grows moves bytes from one term to the other, and the left side stays as it was. A request that is made
//! inside a slot takes from that slot's promise first, and needs only the rest.
//!
//! All pools of a directory keep their promises in one more ledger. A claim is written there and in its pool, then both
//! are listed, and it is granted in both or withdrawn from both. So the argument of `admit.rs` holds for bytes too: of
//! the slots that are held at any instant, the one whose claim was published last saw all the others.
//!
//! The readings need not come after that listing, since a slot that they did not measure promises its whole `memory`.
//! But uses and `available` must agree. `available` is read before the uses and after them, and the lower is taken, so
//! a job that grows or shrinks in between can only make it look as if less were free.

use rustc_hash::FxHashSet;

use super::account::{Account, Balance, tightest};
use crate::format::{Rank, Sizing, SlotName, WantedMemory};
use crate::memory::{Limits, Promised, Uses};
use crate::time::Instant;
use crate::view::{Input, MemoryView, View};

#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryOffer {
    /// What must be free, and how much more of a learned size is above the room.
    pub bytes: u64,
    pub above_room: u64,
    pub is_lacking: bool,
    /// It would fit if nobody were waiting.
    pub is_behind: bool,
    /// What could change the outcome.
    pub needs: Option<Input>,
    /// The bytes that no lender has.
    pub unborrowed: u64,
}

/// Where no limit can be read, it has no accounts, and everything fits.
pub struct MemorySupply<'a> {
    view: &'a View<'a>,
    memory: MemoryView<'a>,
    accounts: Vec<Account<'a>>,
    waited_in: FxHashSet<SlotName>,
    has_racers: bool,
    can_measure: bool,
    has_unlocated_cgroups: bool,
    /// Whether some waiter so far lacks memory.
    is_short: bool,
}

impl<'a> MemorySupply<'a> {
    pub fn new(view: &'a View<'a>, memory: MemoryView<'a>) -> Self {
        let (mut promises, now): (_, Instant) =
            (Promised::among(&view.memory_members, view.scope), view.now.instant);
        promises.retain(|it| !(view.ignores_claims && it.is_unsettled(now)));
        let mut pairs =
            view.memory_members.iter().flat_map(|it| memory.limits.pairs_to_locate(&it.entry.header.cgroups));
        Self {
            view,
            memory,
            accounts: Account::for_each_limit(&promises, memory),
            waited_in: view.waited_in(),
            has_racers: !view.ignores_claims && promises.iter().any(|it| it.is_undecided(now)),
            can_measure: memory.measurement.is_some() || promises.iter().any(|it| it.root.is_some()),
            has_unlocated_cgroups: pairs.any(|pair| !memory.limits.located.contains_key(&pair)),
            is_short: false,
        }
    }

    /// Only the limits that are also above a process with these `cgroups` are considered. Empty stands for all.
    pub fn offer(
        &mut self,
        wanted: WantedMemory,
        inside: &[SlotName],
        cgroups: &[u64],
        is_final: bool,
    ) -> MemoryOffer {
        let room = (wanted.sizing != Sizing::Declared).then(|| self.room(inside, cgroups)).flatten();
        let Some((room, most)) = room.map(|room| (room, wanted.most.unwrap_or(u64::MAX))) else {
            return self.offer_of(wanted.bytes, inside, cgroups, is_final);
        };
        let (sizing, room) = (wanted.sizing, room.min(most));
        let offer = self.offer_of(sizing.needed(wanted.bytes, room), inside, cgroups, is_final);
        // What the slots use is part of the room.
        let depends_on_room = sizing == Sizing::New || wanted.bytes > room;
        MemoryOffer {
            above_room: sizing.raised(wanted.bytes, room).min(most).saturating_sub(offer.bytes),
            needs: self.measuring().filter(|_| depends_on_room).or(offer.needs),
            ..offer
        }
    }

    /// The input that could show more to be free, unless it has been read.
    pub fn measuring(&self) -> Option<Input> {
        Some(Input::Uses).filter(|input| self.can_measure && !self.view.inputs.has(*input))
    }

    /// The most that a request could take after the waiters so far.
    pub fn spare(&self, inside: &[SlotName]) -> u64 {
        self.accounts.iter().map(|it| it.free(inside).min(it.allowed(inside))).min().unwrap_or(u64::MAX)
    }

    /// What is free whoever waits, which is below 0 where more is promised than is there.
    pub fn surplus(&self, inside: &[SlotName]) -> Option<i128> {
        self.accounts.iter().map(|it| it.surplus(inside)).min()
    }

    fn room(&mut self, inside: &[SlotName], cgroups: &[u64]) -> Option<u64> {
        let (limits, none) = (self.memory.limits, Uses::default());
        let uses = self.memory.measurement.map_or(&none, |it| &it.uses);
        let shared = self.accounts.iter_mut().filter(|it| limits.is_shared(it.level, cgroups));
        shared.map(|it| it.room(inside, &self.waited_in, uses)).min()
    }

    fn offer_of(&self, bytes: u64, inside: &[SlotName], cgroups: &[u64], is_final: bool) -> MemoryOffer {
        let accounts = || self.accounts.iter().filter(|it| self.memory.limits.is_shared(it.level, cgroups));
        // A gate that is deciding may have missed a borrower's claim, and yet have seen the lender end.
        let is_free =
            |it: &Account<'_>| it.free(inside) >= bytes || (it.can_lend(bytes, inside) && !self.has_racers);
        let is_lacking = !accounts().all(|it| is_free(it) && it.allowed(inside) >= bytes);
        let could_be_exact = |it: &Account<'_>| it.free(inside).saturating_add(it.held.uncertain) >= bytes;
        let helps = [
            // A loan beyond what is free needs a lender that lives.
            (Input::Probe, !is_lacking && accounts().any(|it| it.free(inside) < bytes)),
            (Input::Cgroups, is_lacking && self.has_unlocated_cgroups),
            // Passing a waiter depends on what the slots use, and a refusal says how much is free.
            (
                Input::Uses,
                self.can_measure
                    && if is_lacking {
                        is_final || accounts().all(|it| it.could_fit_once_measured(bytes, inside))
                    } else {
                        self.is_short
                    },
            ),
            (
                Input::SharedPages,
                !accounts().all(is_free) && accounts().all(|it| is_free(it) || could_be_exact(it)),
            ),
        ];
        MemoryOffer {
            bytes,
            above_room: 0,
            is_lacking,
            is_behind: is_lacking
                && accounts().all(|it| is_free(it) || it.free(inside).saturating_add(it.kept) >= bytes),
            needs: helps
                .into_iter()
                .find(|(input, helps)| *helps && !self.view.inputs.has(*input))
                .map(|it| it.0),
            unborrowed: accounts()
                .map(|it| bytes.saturating_sub(it.held.loans.unlent(inside)))
                .max()
                .unwrap_or(bytes),
        }
    }

    /// Returns whether the waiter holds up those behind it.
    pub fn set_aside(
        &mut self,
        inside: &[SlotName],
        cgroups: &[u64],
        rank: Rank,
        offer: MemoryOffer,
    ) -> bool {
        let (limits, none): (&Limits, _) = (self.memory.limits, Uses::default());
        let (uses, mut holds_up) = (self.memory.measurement.map_or(&none, |it| &it.uses), !offer.is_lacking);
        for account in self.accounts.iter_mut().filter(|it| limits.is_shared(it.level, cgroups)) {
            if offer.is_lacking {
                holds_up |= account.gather(offer.bytes, inside, rank, &self.waited_in, uses);
            } else {
                account.take(offer.bytes, inside);
            }
        }
        self.is_short |= offer.is_lacking;
        holds_up
    }

    /// Those of `inside` that have a promise to lend from.
    pub fn lenders(&self, inside: &[SlotName]) -> Vec<SlotName> {
        inside.iter().copied().filter(|name| self.accounts.iter().any(|it| it.held.loans.has(name))).collect()
    }

    pub fn balance(&self, inside: &[SlotName]) -> Option<Balance<'a>> {
        tightest(&self.accounts, inside)
    }
}

#[cfg(test)]
mod tests;
