//! The rule, and why racers never spend the same bytes.
//!
//! A request is admitted when, for the machine and for each cgroup limit above it,
//!
//! ```text
//! available - floor - promises >= memory
//! ```
//!
//! A promise is a slot's `memory` less what its processes use. What they use is missing from `available` already, so a
//! job that grows moves bytes from one term to the other, and the left side stays as it was.
//!
//! All pools of a directory keep their promises in one more ledger. A claim is written there and in its pool, then both
//! are listed, and it is granted in both or withdrawn from both. So the argument of `admit.rs` holds for bytes too: of
//! the slots that are held at any instant, the one whose claim was published last saw all the others.
//!
//! The readings need not come after that listing, since a slot that they did not measure promises its whole `memory`.
//! But uses and `available` must agree. `available` is read before the uses and after them, and the lower is taken, so
//! a job that grows or shrinks in between can only make the room look smaller.

use super::gathering::Gatherer;
use super::limits::{Level, Limits, Memory};
use super::promises::{Lineage, Promised};
use crate::format::{Need, SlotName};
use crate::time::Instant;

/// A request for memory, where it stands.
#[derive(Clone, Copy, Default)]
pub struct Demand<'a> {
    pub need: Need,
    /// The slots that it is made inside, the innermost first.
    pub inside: &'a [SlotName],
    /// The waiters that go before it.
    pub ahead: &'a [Gatherer<'a>],
    /// The slots that have a waiter inside them, and so may never end by themselves.
    pub waited_in: &'a [SlotName],
    pub floor: Option<u64>,
    pub now: Instant,
}

/// The better first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Yes,
    /// Its lender has the memory, but another gate may be counting on that lender's end.
    NotYet,
    /// There is no room, and waiting cannot make any: all that could end wait for a request like this one.
    Deadlocked,
    No,
}

/// One limit, as a request finds it. All figures are bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    pub fit: Fit,
    pub memory: Memory,
    pub floor: u64,
    pub promised: u64,
    pub used: u64,
    /// For the waiters ahead.
    pub kept: u64,
    /// What the request could have.
    pub free: u64,
    level: Level,
}

impl Room {
    /// The limit that leaves the least. `None` if none could be read.
    pub fn tightest(limits: &Limits, promises: &[Promised<'_>], demand: &Demand<'_>) -> Option<Self> {
        let rooms = limits.each().map(|(level, memory)| Self::under(limits, level, memory, promises, demand));
        rooms.max_by_key(|room| (room.fit, std::cmp::Reverse(room.free)))
    }

    pub fn is_of_cgroup(&self) -> bool {
        self.level != Level::Machine
    }

    /// Whether a promise counts here. `limits` are those that it was found among.
    pub fn counts(&self, limits: &Limits, promised: &Promised<'_>) -> bool {
        limits.is_shared(self.level, &promised.member.entry.header.cgroups)
    }

    fn under(
        limits: &Limits,
        level: Level,
        mut memory: Memory,
        promises: &[Promised<'_>],
        demand: &Demand<'_>,
    ) -> Self {
        let shares = |it: &&Promised<'_>| limits.is_shared(level, &it.member.entry.header.cgroups);
        let lineage = Lineage::of(promises.iter().filter(shares).copied().collect());
        let ahead = demand.ahead.iter().filter(|it| limits.is_shared(level, it.cgroups));
        let kept = ahead.fold(0, |sum, it| it.need.bytes.saturating_add(sum));
        let (floor, Lineage { promised, used, .. }) = (memory.floor(demand.floor), &lineage);
        if level == Level::Declared {
            // Not all that is under this limit can be read, but what the slots use is known.
            memory.available = memory.available.min(memory.total.saturating_sub(*used));
        }

        let lent = lineage.around(demand.inside).fold(0, |sum, (_, unlent)| unlent.saturating_add(sum));
        let taken = floor.saturating_add(*promised);
        let free = memory.available.saturating_add(lent).saturating_sub(taken).saturating_sub(kept);
        let wanted = demand.need.bytes;
        let fit = if free >= wanted {
            Fit::Yes
        } else if lent.saturating_sub(kept) >= wanted {
            fit_of_loan(&lineage, demand)
        } else if kept == 0 && is_deadlocked(&lineage, demand, memory.total.saturating_sub(floor)) {
            Fit::Deadlocked
        } else {
            Fit::No
        };
        Self { fit, memory, floor, promised: *promised, used: *used, kept, free, level }
    }
}

/// Where more is promised than is available, a loan that adds nothing must still be made, or its lender would never end.
/// But a gate that is deciding may have missed the borrower's claim, and yet have seen the lender end.
fn fit_of_loan(lineage: &Lineage<'_>, demand: &Demand<'_>) -> Fit {
    if !lineage.around(demand.inside).all(|(lender, _)| lender.is_known()) {
        Fit::No
    } else if lineage.promises().iter().any(|it| it.is_undecided(demand.now)) {
        Fit::NotYet
    } else {
        Fit::Yes
    }
}

/// Programs that use no gate are taken to end some day. Slots that wait for their own borrowers are not.
fn is_deadlocked(lineage: &Lineage<'_>, demand: &Demand<'_>, most: u64) -> bool {
    let Some((outermost, _)) = lineage.around(demand.inside).last() else { return false };
    let is_among =
        |names: &[SlotName], it: &Promised<'_>| it.slot.name().is_some_and(|it| names.contains(&it));
    let mut others = lineage.promises().iter().filter(|it| !is_among(demand.inside, it)).peekable();
    let has_others = others.peek().is_some();
    lineage.around(demand.inside).all(|(lender, _)| lender.is_known())
        && others.all(|it| is_among(demand.waited_in, it))
        && (has_others || demand.need.bytes > most.saturating_sub(outermost.used.unwrap_or(0)))
}
