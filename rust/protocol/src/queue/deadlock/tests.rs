//! A slot is named by its pid, and a waiter by when it was made. The machine has 900 bytes above its floor.

use super::*;
use crate::fixtures::{
    Ask, changed, holding, list, names, person, program, promising, robot, running, using, waiting,
    with_items,
};
use crate::{Budget, Entry, Header, Sizing};

#[derive(Default)]
struct Directory {
    /// Each entry with the position of its pool.
    entries: Vec<(usize, Entry)>,
    uses: Uses,
    nearby: (u64, Vec<Process>),
}

impl Directory {
    fn holds(mut self, pool: usize, slot: Slot) -> Self {
        self.entries.push((pool, holding([slot])));
        self
    }

    fn waits(mut self, pool: usize, limit: u32, ask: Ask, inside: &[u32]) -> Self {
        let header = |it: &mut Header| (it.limit, it.name) = (Some(limit), ask.id.to_string());
        self.entries.push((pool, changed(waiting(&[ask], inside), header)));
        self
    }

    /// Changes the entry that was added last.
    fn but(mut self, change: impl FnOnce(&mut Header)) -> Self {
        change(&mut self.entries.last_mut().unwrap().1.header);
        self
    }

    fn links(&self, state: State) -> Vec<Cycle> {
        let members = |pool| {
            let entries = self.entries.iter().filter(move |it| it.0 == pool);
            entries.map(|it| Member { state, ..running(&it.1) }).collect::<Vec<_>>()
        };
        let pools = ["a", "b", "c"]
            .into_iter()
            .zip(0..)
            .map(|(name, pool)| PoolEntries { name, members: members(pool) });
        let promises = Promised::among(&(0..3).flat_map(members).collect::<Vec<_>>(), 0);
        let nearby = (self.nearby.0, &self.nearby.1[..]);
        AllPools { pools: pools.collect(), promises, scope: 0, uses: &self.uses, nearby }.cycles()
    }

    fn cycles(&self) -> Vec<Vec<u64>> {
        let ids = |cycle: Cycle| cycle.iter().map(|link| link.stem.parse().unwrap()).collect();
        self.links(State::Running).into_iter().map(ids).collect()
    }

    fn is_deadlocked(&self) -> bool {
        !self.cycles().is_empty()
    }
}

/// Slot 1 fills pool a, slot 2 fills pool b, and a request inside slot 1 waits for b.
fn half_a_circle() -> Directory {
    Directory::default().holds(0, program(1, 1, &[])).holds(1, program(2, 1, &[])).waits(
        1,
        1,
        person(10),
        &[1],
    )
}

fn circle() -> Directory {
    half_a_circle().waits(0, 1, person(20), &[2])
}

#[test]
fn a_cycle_names_each_waiter_and_the_slots_around_it_the_youngest_first() {
    let link = |made: u64, pool: &str, around: &str, pid| Link {
        stem: made.to_string(),
        name: made.to_string(),
        pid: 7,
        pool: pool.into(),
        rank: person(made).rank(),
        lacks: Lack::Slots,
        inside: vec![(around.into(), pid)],
    };
    assert_eq!(circle().links(State::Running), [[link(20, "a", "b", 2), link(10, "b", "a", 1)]]);
    assert!(!half_a_circle().is_deadlocked());
}

#[test]
fn those_who_only_wait_for_a_cycle_are_not_in_it_and_two_cycles_are_both_found() {
    let bystanders = circle().waits(0, 1, person(30), &[9]).waits(0, 1, person(5), &[8]);
    assert_eq!(bystanders.cycles(), [[20, 10]]);
    let second = circle().holds(2, program(3, 1, &[])).holds(2, program(4, 1, &[]));
    let second = second.waits(2, 2, person(1).weight(2), &[3]).waits(2, 2, person(2).weight(2), &[4]);
    assert_eq!(second.cycles(), [[20, 10], [2, 1]]);
}

#[test]
fn a_waiter_that_is_stopped_detached_too_heavy_or_of_an_older_release_closes_no_cycle() {
    assert!(circle().links(State::Stopped).is_empty());
    assert!(!circle().but(|it| it.detached = std::mem::take(&mut it.inside)).is_deadlocked());
    assert!(!circle().but(|it| it.waiters[0].weight = 2).is_deadlocked());
    assert!(!half_a_circle().waits(0, 1, person(20).memory(901), &[2]).is_deadlocked());
    assert!(!circle().but(|it| it.notifies = false).is_deadlocked());
    assert!(!circle().but(|it| it.limit = Some(2)).is_deadlocked());
}

#[test]
fn a_waiter_that_could_borrow_closes_no_cycle() {
    assert!(!circle().but(|it| it.detached = names(&[1])).is_deadlocked());
    let chain = || Directory::default().holds(0, program(1, 2, &[])).holds(0, program(2, 1, &[1]));
    let chain = || chain().holds(1, program(3, 1, &[])).waits(1, 1, person(1), &[1]);
    assert!(chain().waits(0, 2, person(2).weight(2), &[3]).is_deadlocked());
    assert!(!chain().waits(0, 2, person(2).weight(2), &[3, 2]).is_deadlocked());
}

#[test]
fn the_budget_for_automatic_work_can_close_a_cycle() {
    let with = |charge, ask, inside: &[u32], live| {
        let held =
            Directory::default().holds(0, Slot { charge, ..program(1, 1, &[]) }).holds(1, program(2, 1, &[]));
        let waiting = held.waits(1, 1, person(10), &[1]).waits(0, 9, ask, inside);
        waiting.but(|it| it.budget = Some(Budget { live, ..Budget::default() }))
    };
    let automatic = |ask, live| with(Charge::Automatic, ask, &[2], live);
    assert_eq!([1, 2].map(|live| automatic(robot(20), live).is_deadlocked()), [true, false]);
    assert!(!automatic(robot(20), 1).but(|it| it.observe = true).is_deadlocked());
    assert!(!automatic(robot(20).with(|it| it.intent = None), 1).is_deadlocked());
    assert!(!automatic(Ask { charge: Charge::User, ..robot(20) }, 1).is_deadlocked());
    assert!(!with(Charge::Interactive, robot(20), &[2], 1).is_deadlocked());
    assert!(!with(Charge::Automatic, robot(20), &[2, 1], 1).is_deadlocked());
}

/// Slot 1 has a request inside it that waits for pool b, which slot 2 fills. Inside that one waits for memory.
fn through_memory(first: Slot, bytes: u64) -> Directory {
    let held =
        Directory::default().holds(0, first).holds(1, program(2, 1, &[])).holds(0, promising(3, 800, &[]));
    held.waits(1, 1, person(10), &[1]).waits(2, 9, person(20).memory(bytes), &[2])
}

#[test]
fn memory_closes_a_cycle_only_if_the_cycles_own_slots_leave_too_little() {
    let wanting = |bytes| through_memory(promising(1, 600, &[]), bytes);
    assert_eq!([300, 301].map(|bytes| wanting(bytes).is_deadlocked()), [false, true]);
    assert_eq!(
        wanting(301).links(State::Running)[0].iter().map(|it| it.lacks).collect::<Vec<_>>(),
        [Lack::Memory(301), Lack::Slots]
    );
    let learned = |it: &mut Header| it.waiters[0].memory.as_mut().unwrap().sizing = Sizing::Learned;
    assert!(!wanting(5000).but(learned).is_deadlocked(), "it is lowered to what is left");
    assert!(!wanting(301).but(|it| it.observe = true).is_deadlocked());
    let in_use = |bytes| Directory {
        uses: using(&[(1, 500), (2, 100), (3, 300)]),
        ..through_memory(program(1, 1, &[]), bytes)
    };
    assert_eq!([300, 301].map(|bytes| in_use(bytes).is_deadlocked()), [false, true]);
}

#[test]
fn a_loan_of_memory_needs_no_room() {
    let over = |bytes| {
        Directory::default().holds(0, promising(1, 950, &[])).waits(0, 9, person(1).memory(bytes), &[1])
    };
    assert!(!over(900).is_deadlocked());
    assert!(Directory { uses: using(&[(1, 100)]), ..over(851) }.is_deadlocked());
}

#[test]
fn under_a_cgroup_only_the_slots_that_are_known_to_be_in_it_count() {
    let in_cgroup =
        |first| through_memory(first, 400).but(|it| it.waiters[0].memory.as_mut().unwrap().domain = 3);
    let mut promised = in_cgroup(promising(1, 600, &[]));
    assert!(!promised.is_deadlocked());
    promised.entries[0].1.header.cgroups = vec![3];
    assert!(promised.is_deadlocked());
    let in_use = |domain, pid| {
        let nearby = (domain, vec![Process { pid, start: 5 }]);
        Directory { uses: using(&[(1, 600)]), nearby, ..in_cgroup(program(1, 1, &[])) }.is_deadlocked()
    };
    assert_eq!([in_use(3, 1), in_use(4, 1), in_use(3, 2)], [true, false, false]);
}

#[test]
fn a_waiter_that_could_borrow_a_slot_is_deadlocked_if_it_needs_an_item_of_that_slot() {
    let nested = |weight| {
        let held = |pid, letters| with_items(program(pid, 2, &[]), letters, "abcde");
        let holders = Directory::default().holds(0, held(1, "ab")).holds(0, held(2, "cd"));
        holders.waits(0, 5, person(10).weight(weight), &[1]).but(|it| it.items = Some(list("abcde").summary))
    };
    assert!(!nested(3).is_deadlocked());
    assert_eq!(nested(4).links(State::Running)[0][0].lacks, Lack::Items);
}
