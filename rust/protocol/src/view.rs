//! All that a decision is made from.

use rustc_hash::FxHashSet;

use crate::budget::{Budget, Checkpoint, Debts};
use crate::count::{Member, State};
use crate::format::{Header, ItemList, SlotName};
use crate::memory::{Limits, Measurement};
use crate::nesting::Nesting;
use crate::own_waiters::OwnWaiters;
use crate::request::Bounds;
use crate::time::Now;
use crate::verdict::{Conditions, Mode, Paused};

/// Something that takes too long to get for every request. A decision asks for it when it could change the outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    /// Which holders are still alive, what their slots hold, and which slots are around the gate.
    Probe,
    /// The limits on memory, what is available under each, and the ledger of memory.
    Limits,
    /// Which of those limits bind the processes of other cgroup namespaces.
    Cgroups,
    /// What the processes of each slot use.
    Uses,
    /// The same, with the pages that they share divided exactly.
    SharedPages,
}

/// A set of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs(u8);

impl Inputs {
    pub fn with(self, input: Input) -> Self {
        Self(self.0 + (u8::from(!self.has(input)) << input as u8))
    }

    pub fn has(self, input: Input) -> bool {
        self.0 & (1 << input as u8) != 0
    }
}

#[derive(Clone)]
pub struct View<'a> {
    pub now: Now,
    pub scope: u32,
    /// The gate's own limits, and the pool's count without any claim of this gate.
    pub conditions: Conditions,
    pub bounds: Bounds,
    pub items: Option<&'a ItemList>,
    /// The owners in the pool, this gate first.
    pub members: Vec<Member<'a>>,
    /// The same for the ledger of memory. Empty while the gate has no reason to read that.
    pub memory_members: Vec<Member<'a>>,
    pub debts: &'a Debts,
    pub own_debt: Option<Checkpoint>,
    pub own_waiters: &'a OwnWaiters,
    pub nesting: &'a Nesting,
    /// Present once [`Input::Limits`] has been read.
    pub memory: Option<MemoryView<'a>>,
    /// Those that were read for this very decision. None is asked for twice.
    pub inputs: Inputs,
    /// Whether to decide as if other gates had taken back the claims that they may still be deciding on.
    pub ignores_claims: bool,
}

#[derive(Clone, Copy)]
pub struct MemoryView<'a> {
    pub limits: &'a Limits,
    /// It may have been taken a moment ago, for another request.
    pub measurement: Option<&'a Measurement>,
    pub floor: Option<u64>,
}

impl<'a> View<'a> {
    pub fn others(&self) -> &[Member<'a>] {
        self.members.get(1..).unwrap_or_default()
    }

    pub(crate) fn memory_others(&self) -> &[Member<'a>] {
        self.memory_members.get(1..).unwrap_or_default()
    }

    pub(crate) fn owed(&self, budget: &Budget) -> u64 {
        self.debts.owed(budget, self.own_debt, self.now)
    }

    /// The limits by which another gate judges its waiters. What only that gate can see is taken to be clear.
    pub fn conditions_of(&self, header: &Header) -> Conditions {
        let budget = header.budget.unwrap_or(self.conditions.budget);
        Conditions {
            limit: header.limit.unwrap_or(0),
            budget,
            mode: if header.observe { Mode::Observe } else { Mode::Enforce },
            paused: self.conditions.paused.filter(|paused| *paused == Paused::Pool),
            critical: false,
            user_starting: 0,
            usage: self.conditions.usage,
            owed: if budget == self.conditions.budget { self.conditions.owed } else { self.owed(&budget) },
        }
    }

    /// Whether another gate has a claim that it may be deciding on.
    pub(crate) fn has_racers(&self) -> bool {
        !self.ignores_claims && self.others().iter().any(|it| it.entry.header.claim.is_some())
    }

    /// The slots that have a waiting request inside them, and so may never end. This gate's request counts as one.
    pub(crate) fn waited_in(&self) -> FxHashSet<SlotName> {
        let others = self.others().iter().chain(self.memory_others()).filter(|it| it.state != State::Gone);
        others.flat_map(|it| &it.entry.header.inside).chain(&self.nesting.inside).copied().collect()
    }
}
