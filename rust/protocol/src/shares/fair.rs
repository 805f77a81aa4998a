//! The part that is fair for one build, by the table in `mod.rs`.

use crate::count::{CountedSlot, Member, State, counted_slots};
use crate::format::{Share, SlotName, Waiter};
use crate::view::View;

/// The highest cap. It is also the limit of a build's gate where nobody has set one.
pub const NO_CAP: u32 = 4096;

/// How a running build stands among the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fair {
    /// At least 1.
    pub share: u32,
    /// Whether anyone else could use what it does not.
    pub has_rivals: bool,
    pub has_cap: bool,
}

/// For the gate's own build. `None` if it has none.
pub fn fair_share(view: &View<'_>, cores: Option<u32>) -> Option<Fair> {
    let builds = Builds::of(view);
    Some(builds.fair(builds.own()?, cores))
}

/// The most that a request of the gate's build may take, beyond its least.
pub(crate) fn allowance(view: &View<'_>, cores: Option<u32>, is_nested: bool) -> u32 {
    let builds = Builds::of(view);
    match builds.own() {
        Some(own) => builds.fair(own, cores).share.saturating_sub(builds.all[own].weight),
        // Under a cap or a lender, a newcomer takes what is free.
        None => {
            cores.filter(|_| !is_nested).map_or(NO_CAP, |cores| of_cores(cores, &builds.beside(None, None)))
        }
    }
}

#[derive(Clone, Copy)]
struct Running {
    member: usize,
    name: Option<SlotName>,
    weight: u32,
    share: Share,
    /// The position of the innermost build around it.
    lender: Option<usize>,
}

struct Builds<'a> {
    view: &'a View<'a>,
    /// The oldest first, so a lender comes before its borrowers.
    all: Vec<Running>,
}

impl<'a> Builds<'a> {
    fn of(view: &'a View<'a>) -> Self {
        let (mut builds, mut slots) =
            (Self { view, all: Vec::new() }, counted_slots(&view.members, view.scope));
        slots.sort_by_key(|it| it.slot.since);
        for CountedSlot { member, slot } in slots {
            let Some(share) = slot.share else { continue };
            // A build that grows publishes its claim beside its slot.
            match builds.all.iter_mut().find(|it| it.member == member && slot.tied().is_none()) {
                Some(growing) => growing.weight = growing.weight.saturating_add(slot.weight),
                None => {
                    let lender = builds.innermost(slot.loan.iter().flat_map(|loan| &loan.from));
                    builds.all.push(Running {
                        member,
                        name: slot.name(),
                        weight: slot.weight,
                        share,
                        lender,
                    });
                }
            }
        }
        builds
    }

    fn own(&self) -> Option<usize> {
        self.all.iter().position(|build| build.member == 0)
    }

    fn innermost<'n>(&self, names: impl Iterator<Item = &'n SlotName>) -> Option<usize> {
        names.filter_map(|name| self.all.iter().position(|build| build.name == Some(*name))).max()
    }

    /// The builds that are directly inside `lender`, or inside none.
    fn beside(&self, position: Option<usize>, lender: Option<usize>) -> Vec<Running> {
        let others = self.all.iter().enumerate().filter(|(it, _)| Some(*it) != position);
        others.map(|(_, build)| *build).filter(|build| build.lender == lender).collect()
    }

    /// The waiters for the share of `lender`, or for the pool's slots.
    fn waiters(&self, lender: Option<usize>) -> impl Iterator<Item = &Waiter> {
        let can_go =
            |it: &&Member<'_>| it.state == State::Running && it.skipped_until <= self.view.now.instant;
        self.view.others().iter().filter(can_go).flat_map(move |member| {
            let header = &member.entry.header;
            let around = self.innermost(header.inside.iter().chain(&header.detached));
            header.waiters.iter().filter(move |waiter| {
                let lacks_memory = waiter.memory.is_some_and(|it| it.lacking);
                around.filter(|_| waiter.is_build) == lender && !waiter.blocked_locally && !lacks_memory
            })
        })
    }

    fn fair(&self, position: usize, cores: Option<u32>) -> Fair {
        let (own, conditions) = (self.all[position], self.view.conditions);
        let (others, has_cap) = (self.beside(Some(position), own.lender), conditions.limit < NO_CAP);
        let moving: Vec<_> =
            others.iter().filter_map(|it| Some(Rival::new(it.weight, it.share.wants?))).collect();
        let held_by_moving = sum(moving.iter().map(|it| it.holds));
        let (room, by_cores) = match own.lender.map(|it| (it, self.all[it])) {
            None => {
                let unmoving =
                    conditions.usage.in_use.saturating_sub(held_by_moving.saturating_add(own.weight));
                (conditions.limit.saturating_sub(unmoving), cores.map(|cores| of_cores(cores, &others)))
            }
            Some((at, lender)) => {
                // A lender can shrink only by what its borrowers give back.
                let due = lender.share.wants.map_or(NO_CAP, |_| self.fair(at, cores).share);
                let unmoving = sum(others.iter().map(|it| it.weight)) - held_by_moving;
                (lender.weight.min(due).saturating_sub(unmoving), None)
            }
        };
        let mut waiters = self.waiters(own.lender).peekable();
        let has_rivals = waiters.peek().is_some() || others.iter().any(|it| it.share.wants != Some(0));
        Fair { share: of_room(room, moving, waiters).min(by_cores.unwrap_or(NO_CAP)), has_rivals, has_cap }
    }
}

#[derive(Clone, Copy)]
struct Rival {
    holds: u32,
    wants: u32,
}

impl Rival {
    fn new(holds: u32, wants: u32) -> Self {
        Self { holds, wants }
    }
}

/// An equal part, or what the rivals leave if that is more. One that wants more than it holds is left an equal part,
/// since under a cap it can grow only into what others have given up.
fn divide(room: u32, rivals: &[Rival]) -> u32 {
    let equal = room / (rivals.len() as u32 + 1);
    let taken = sum(rivals.iter().map(|it| it.holds.max(it.wants.min(equal))));
    room.saturating_sub(taken).max(equal).max(1)
}

/// Tokens that a build holds and does not want use no core.
fn of_cores(cores: u32, others: &[Running]) -> u32 {
    let rival = |it: &Running| {
        it.share.wants.map_or(Rival::new(it.weight, 0), |wants| Rival::new(it.weight.min(wants), wants))
    };
    let rivals: Vec<_> = others.iter().map(rival).filter(|it| it.holds > 0).collect();
    let below_twice = cores.saturating_mul(2).saturating_sub(sum(others.iter().map(|it| it.weight)));
    divide(cores, &rivals).min(below_twice).max(1)
}

/// Nobody makes room for a waiter that would not fit even if every build had one job.
fn of_room<'w>(mut room: u32, mut rivals: Vec<Rival>, waiters: impl Iterator<Item = &'w Waiter>) -> u32 {
    for waiter in waiters {
        if waiter.weight <= room.saturating_sub(rivals.len() as u32 + 1) {
            room -= waiter.weight.saturating_sub(1);
            rivals.push(Rival::new(1, waiter.more.saturating_add(1)));
        }
    }
    divide(room, &rivals)
}

fn sum(weights: impl Iterator<Item = u32>) -> u32 {
    weights.fold(0, u32::saturating_add)
}
