//! Finding waiters that no order could serve.
//!
//! Take all the nested waiters of a directory, and suppose that every slot ends which has none of them inside it. Any
//! waiter that could then be served is dropped, which frees more slots, and so on. Those that remain are deadlocked.
//!
//! Some of them may only be waiting for the others. So each is left out in turn, the oldest first, if the rest are still
//! deadlocked without it. What is left is a cycle in which every waiter is needed, and its youngest is refused.
//!
//! A false refusal is worse than a late one. So whatever is in doubt is taken to come free, such as the memory of programs
//! that use no gate.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::budget::Charge;
use crate::count::{Member, State, counted_slots};
use crate::format::{Rank, Slot, SlotName, Waiter};
use crate::loans::Loans;
use crate::memory::{Commitment, Limits, Promised, Uses};
use crate::nesting::innermost_first;
use crate::process::Process;
use crate::resource::{fits_beside, item_holders, items_taken};

pub struct PoolEntries<'a> {
    pub name: &'a str,
    pub members: Vec<Member<'a>>,
}

/// All the ledgers of a directory, as they were read one after another.
pub struct AllPools<'a> {
    pub pools: Vec<PoolEntries<'a>>,
    pub promises: Vec<Promised<'a>>,
    pub scope: u32,
    /// Of the slots of all pools, also those that have no `memory`.
    pub uses: &'a Uses,
    /// The reader's own domain of memory, and the slots' processes that are known to be in it.
    pub nearby: (u64, &'a [Process]),
}

/// A waiter of a cycle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub stem: String,
    pub name: String,
    pub pid: u32,
    pub pool: String,
    pub rank: Rank,
    pub lacks: Lack,
    /// The pools and the pids of the slots that it runs inside.
    pub inside: Vec<(String, u32)>,
}

/// What a waiter can never have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    Slots,
    Items,
    /// With the bytes that it wants.
    Memory(u64),
}

/// The youngest first.
pub type Cycle = Vec<Link>;

#[derive(Clone, Copy)]
struct Nested<'a> {
    pool: usize,
    member: Member<'a>,
    waiter: &'a Waiter,
}

impl Nested<'_> {
    fn inside(&self) -> &[SlotName] {
        &self.member.entry.header.inside
    }
}

impl<'a> AllPools<'a> {
    /// No two of them have a slot in common.
    pub fn cycles(&self) -> Vec<Cycle> {
        let (mut cycles, mut waiters) = (Vec::new(), self.deadlocked(self.nested()));
        while !waiters.is_empty() {
            let mut cycle = waiters.clone();
            for left_out in &waiters {
                let is_other = |it: &&Nested<'_>| !std::ptr::eq(it.waiter, left_out.waiter);
                let rest = self.deadlocked(cycle.iter().filter(is_other).copied().collect());
                cycle = if rest.is_empty() { cycle } else { rest };
            }
            let mut remainder = Remainder::new(self, &cycle);
            cycles.push(
                cycle.iter().rev().filter_map(|it| Some(self.link(it, remainder.lack_of(it)?))).collect(),
            );
            waiters.retain(|it| !it.inside().iter().any(|name| remainder.names.contains(name)));
            waiters = self.deadlocked(waiters);
        }
        cycles
    }

    /// The oldest first. One that could never fit is refused for that, and is left out.
    fn nested(&self) -> Vec<Nested<'a>> {
        let mut nested = Vec::new();
        for (pool, PoolEntries { members, .. }) in self.pools.iter().enumerate() {
            for member in members.iter().filter(|it| it.state == State::Running) {
                let header = &member.entry.header;
                let can_fit = |it: &&Waiter| {
                    Some(it.weight) <= header.limit && !it.memory.is_some_and(|it| it.is_too_large())
                };
                let waiters = header.waiters.iter().filter(|_| header.notifies && !header.inside.is_empty());
                nested.extend(waiters.filter(can_fit).map(|waiter| Nested { pool, member: *member, waiter }));
            }
        }
        nested.sort_by_key(|it| (it.waiter.since, it.member.stem));
        nested
    }

    fn deadlocked(&self, mut waiters: Vec<Nested<'a>>) -> Vec<Nested<'a>> {
        loop {
            let (mut remainder, before) = (Remainder::new(self, &waiters), waiters.len());
            waiters.retain(|it| remainder.lack_of(it).is_some());
            if waiters.len() == before {
                return waiters;
            }
        }
    }

    fn slots_of(&self, pool: &PoolEntries<'a>) -> impl Iterator<Item = &'a Slot> + use<'a> {
        counted_slots(&pool.members, self.scope).into_iter().map(|it| it.slot)
    }

    fn link(&self, nested: &Nested<'_>, lacks: Lack) -> Link {
        let mut inside = Vec::new();
        for pool in &self.pools {
            let around = self.slots_of(pool).filter(|slot| slot.is_among(nested.inside()));
            inside.extend(around.filter_map(Slot::tied).map(|child| (pool.name.into(), child.pid)));
        }
        Link {
            stem: nested.member.stem.into(),
            name: nested.member.entry.header.name.clone(),
            pid: nested.member.id.pid(),
            pool: self.pools[nested.pool].name.into(),
            rank: nested.waiter.rank(),
            lacks,
            inside,
        }
    }
}

/// What would be left if every slot ended that has none of some waiters inside it.
struct Remainder<'a> {
    directory: &'a AllPools<'a>,
    names: FxHashSet<SlotName>,
    /// By pool: the slots, and the loans among them.
    slots: FxHashMap<usize, (Vec<&'a Slot>, Loans)>,
    /// By domain.
    memory: FxHashMap<u64, Commitment>,
}

impl<'a> Remainder<'a> {
    fn new(directory: &'a AllPools<'a>, waiters: &[Nested<'_>]) -> Self {
        let names = waiters.iter().flat_map(Nested::inside).copied().collect();
        Self { directory, names, slots: FxHashMap::default(), memory: FxHashMap::default() }
    }

    fn lack_of(&mut self, nested: &Nested<'_>) -> Option<Lack> {
        if self.lacks_items(nested) {
            Some(Lack::Items)
        } else if self.lacks_slots(nested) {
            Some(Lack::Slots)
        } else {
            self.lacks_memory(nested).then_some(Lack::Memory(nested.waiter.memory?.bytes))
        }
    }

    fn lacks_items(&self, Nested { pool, member, waiter }: &Nested<'_>) -> bool {
        member.entry.header.items.is_some_and(|list| {
            let slots = self.directory.pools[*pool].members.iter().flat_map(|it| it.entry.slots());
            let staying =
                item_holders(slots.filter(|it| it.name().is_some_and(|it| self.names.contains(&it))));
            items_taken(&staying, list).saturating_add(waiter.weight) > list.count
        })
    }

    fn lacks_slots(&mut self, Nested { pool, member, waiter }: &Nested<'_>) -> bool {
        let (header, stays) =
            (&member.entry.header, |slot: &&Slot| slot.name().is_some_and(|it| self.names.contains(&it)));
        let (slots, loans) = self.slots.entry(*pool).or_insert_with(|| {
            let slots: Vec<_> = self.directory.slots_of(&self.directory.pools[*pool]).filter(stays).collect();
            let (loans, _) = Loans::of_weights(&slots);
            (slots, loans)
        });
        let around = slots.iter().filter(|it| it.is_among(&header.inside) || it.is_among(&header.detached));
        let inherited = around.flat_map(|slot| &slot.loan).flat_map(|loan| &loan.from);
        let lenders =
            innermost_first(header.inside.iter().chain(&header.detached).chain(inherited).copied().collect());
        // A borrower does not count against `budget.live`.
        let is_automatic =
            waiter.charge == Charge::Automatic && waiter.deferrable && loans.unlent(&lenders) == 0;
        let live = slots.iter().filter(|slot| slot.charge == Charge::Automatic).count();
        !fits_beside(loans, waiter.weight, &lenders, header.limit.unwrap_or(u32::MAX))
            || (is_automatic && !header.observe && header.budget.is_some_and(|it| live >= it.live as usize))
    }

    fn lacks_memory(&mut self, nested: &Nested<'_>) -> bool {
        let Some(wanted) = nested.waiter.memory.filter(|_| !nested.member.entry.header.observe) else {
            return false;
        };
        let AllPools { pools, promises, scope, uses, nearby: (own_domain, nearby) } = self.directory;
        let stays = |slot: &Slot| slot.name().is_some_and(|name| self.names.contains(&name));
        let staying = self.memory.entry(wanted.domain).or_insert_with(|| {
            let binds =
                |it: &&Promised<'_>| Limits::surely_binds(wanted.domain, &it.member.entry.header.cgroups);
            let promises: Vec<_> = promises.iter().filter(|it| stays(it.slot)).filter(binds).collect();
            let members =
                pools.iter().flat_map(|pool| &pool.members).filter(|member| member.id.is_in(*scope));
            let roots = members.flat_map(|it| it.entry.slots()).filter(|it| stays(it)).filter_map(Slot::tied);
            let is_under = |root: &Process| {
                wanted.domain == 0 || (wanted.domain == *own_domain && nearby.contains(root))
            };
            Commitment::of(
                &promises,
                &roots.map(|child| child.process()).filter(is_under).collect::<Vec<_>>(),
                uses,
            )
        });
        // A learned size is lowered to whatever is left, even to one byte.
        let unborrowed =
            wanted.sizing.needed(wanted.bytes, 1).saturating_sub(staying.loans.unlent(nested.inside()));
        unborrowed > 0 && wanted.most.is_some_and(|most| staying.total().saturating_add(unborrowed) > most)
    }
}

#[cfg(test)]
mod tests;
