use proptest::prelude::*;

use super::*;
use crate::fixtures::{
    at_ms, attempt_at, cases, holding, idle, name, nest_among, nest_of, program, running, weighing,
};
use crate::{
    Ask, Charge, Child, Conditions, Entry, Instant, Loan, Member, OwnerId, Process, Slot, State, Usage,
    Waiter,
};

fn count(slots: &[Slot]) -> u32 {
    Loans::among(&slots.iter().collect::<Vec<_>>()).count
}

#[test]
fn a_lender_covers_each_of_its_units_once() {
    let slots = [program(1, 3, &[]), program(2, 2, &[1]), program(3, 2, &[1]), program(4, 1, &[9])];
    let loans = Loans::among(&slots.iter().collect::<Vec<_>>());
    assert_eq!((loans.covered, loans.count), (vec![0, 2, 1, 0], 5));
}

#[test]
fn a_loan_passes_to_the_next_lender_and_then_to_the_pool() {
    let (outer, middle, inner) = (program(1, 2, &[]), program(2, 2, &[1]), program(3, 2, &[2, 1]));
    assert_eq!(count(&[outer.clone(), middle, inner.clone()]), 2);
    assert_eq!((count(&[outer, inner.clone()]), count(&[inner])), (2, 2));
}

#[test]
fn a_damaged_loan_hides_no_more_than_its_own_slot() {
    let greedy = Slot { loan: Some(Loan { units: u32::MAX, from: vec![name(1)] }), ..program(2, 1, &[]) };
    assert_eq!(count(&[program(1, 4, &[]), greedy]), 4);
    assert_eq!(count(&[program(1, u32::MAX, &[]), program(2, 9, &[])]), u32::MAX);
}

#[test]
fn the_overlap_has_what_is_adopted_and_what_is_borrowed() {
    let automatic = Slot { charge: Charge::Automatic, ..program(1, 3, &[]) };
    let entries =
        [holding([automatic.clone(), program(2, 2, &[1])]), holding([Slot { adopted: true, ..automatic }])];
    let members: Vec<_> = entries.iter().map(running).collect();
    assert_eq!(overlap(&members, 0), Usage { in_use: 5, automatic: 1, starting: 0 });
}

proptest! {
    #![proptest_config(cases(2000))]

    #[test]
    fn the_count_bounds_the_innermost_and_never_rises_when_a_slot_ends(
        shapes in prop::collection::vec((1..4u32, 0..4u32, any::<prop::sample::Index>(), any::<bool>()), 1..8),
    ) {
        let mut slots: Vec<Slot> = Vec::new();
        for (pid, (weight, units, lender, _)) in (0..).zip(&shapes) {
            let loan = (pid > 0 && *units > 0).then(|| {
                let lender = lender.index(slots.len());
                let beyond = slots[lender].loan.iter().flat_map(|loan| loan.from.clone());
                Loan { units: *units.min(weight), from: [name(lender as u32)].into_iter().chain(beyond).collect() }
            });
            slots.push(Slot { loan, ..program(pid, *weight, &[]) });
        }
        let left: Vec<_> = slots.iter().zip(&shapes).filter(|(_, it)| it.3).map(|(slot, _)| slot.clone()).collect();
        prop_assert!(count(&left) <= count(&slots));
        let lends = |slot: &Slot| left.iter().flat_map(|it| &it.loan).any(|it| it.from.contains(&slot.name().unwrap()));
        prop_assert!(left.iter().filter(|slot| !lends(slot)).map(|slot| slot.weight).sum::<u32>() <= count(&left));
    }
}

fn ask(weight: u32) -> Ask {
    Ask { weight, queues: true, ..attempt_at(at_ms(0)).ask }
}

fn using(in_use: u32) -> Conditions {
    Conditions { usage: weighing(in_use), ..idle(4) }
}

/// Its weight, and how much of that is borrowed.
fn share(nest: &Nest, ask: Ask, max_weight: u32, in_use: u32) -> Option<(u32, u32)> {
    nest.share(&ask, max_weight, &using(in_use)).map(|it| (it.weight, it.loan.unwrap().units))
}

fn waiter(inside: &[u32], since: u64, weight: u32) -> Entry {
    let (since, charge) = (Instant(since), Charge::Interactive);
    let mut entry = holding([]);
    entry.header.inside = inside.iter().copied().map(name).collect();
    entry.header.waiters = vec![Waiter {
        stays: false,
        since,
        charge,
        weight,
        more: 0,
        deferrable: false,
        blocked_locally: false,
        memory: None,
    }];
    entry
}

#[test]
fn the_lender_is_the_innermost_slot_of_an_ancestor() {
    let stranger = Slot { program: Some(Child { pid: 4, start: 6, group: None }), ..program(4, 1, &[]) };
    let entries = [holding([program(1, 2, &[]), program(2, 1, &[1]), program(3, 1, &[]), stranger])];
    assert!(nest_among(&entries, &[4, 8]).is_none());
    let nest = nest_among(&entries, &[4, 2, 1]).unwrap();
    assert_eq!(nest.inside, [name(2), name(1)]);
    assert_eq!(nest.share(&ask(1), 1, &using(4)).unwrap().loan.unwrap().from, [name(2), name(1)]);
}

#[test]
fn a_slot_in_another_namespace_lends_only_to_the_waiters_that_it_names() {
    let id = OwnerId::Gate { process: Process { pid: 1, start: 5 }, scope: 1 };
    for (named, lends) in [("other", false), ("own", true)] {
        let mut entry = holding([program(1, 1, &[])]);
        entry.header.encloses = vec![named.into()];
        assert_eq!(nest_of(&[Member { id, ..running(&entry) }], &[1]).is_some(), lends);
    }
}

#[test]
fn a_request_borrows_what_is_unlent_and_takes_from_the_pool_only_what_its_lender_never_has() {
    let nest = nest_among(&[holding([program(1, 3, &[]), program(2, 1, &[1])])], &[1]).unwrap();
    assert_eq!([1, 2, 3].map(|it| share(&nest, ask(it), it, 3)), [Some((1, 1)), Some((2, 2)), None]);
    assert_eq!(share(&nest, ask(1), 4, 4), Some((2, 2)));
    assert_eq!([2, 3].map(|in_use| share(&nest, ask(4), 4, in_use)), [Some((4, 2)), None]);
    let too_much = Loan { units: 3, from: vec![name(1)] };
    assert!(!nest.covers(3, &too_much, &using(0)));
}

#[test]
fn over_the_cap_a_loan_is_made_unless_another_gate_is_deciding() {
    let (lender, mut racer) = (holding([program(1, 2, &[])]), holding([]));
    let calm = nest_among(&[lender.clone(), racer.clone()], &[1]).unwrap();
    assert_eq!([2, 3].map(|it| share(&calm, ask(it), it, 9)), [Some((2, 2)), None]);
    racer.header.claim = Some(weighing(1));
    let raced = nest_among(&[lender, racer], &[1]).unwrap();
    assert_eq!([4, 5].map(|in_use| share(&raced, ask(1), 1, in_use)), [Some((1, 1)), None]);
    assert_eq!(
        [(&raced, 2), (&raced, 3), (&calm, 2)].map(|(it, of)| it.hangs_on_a_claim(&ask(of))),
        [true, false, false]
    );
}

#[test]
fn the_waiters_of_one_lender_go_oldest_first_and_leave_the_younger_their_least() {
    let beside =
        |others: &[Entry]| nest_among(&[&[holding([program(1, 4, &[])])], others].concat(), &[1]).unwrap();
    let behind = beside(&[waiter(&[1], 98, 1), waiter(&[1], 99, 2)]);
    assert_eq!([1, 2].map(|it| share(&behind, ask(it), 4, 4)), [Some((1, 1)), None]);
    assert_eq!(share(&behind, Ask { queues: false, ..ask(2) }, 4, 4), Some((2, 2)));
    let ahead = beside(&[waiter(&[1], 100, 4), waiter(&[1], 101, 1), waiter(&[2, 1], 99, 4)]);
    assert_eq!(share(&ahead, ask(1), 4, 4), Some((3, 3)));
}

#[test]
fn a_waiter_that_may_not_use_its_turn_holds_up_no_borrower() {
    let (lender, elder) = (holding([program(1, 1, &[])]), waiter(&[1], 99, 1));
    let id = OwnerId::Gate { process: Process { pid: 1, start: 5 }, scope: 1 };
    for absent in [Member { state: State::Stopped, ..running(&elder) }, Member { id, ..running(&elder) }] {
        assert!(share(&nest_of(&[running(&lender), absent], &[1]).unwrap(), ask(1), 1, 4).is_some());
    }
}

#[test]
fn a_request_settles_for_its_lenders_weight_once_the_rest_could_only_come_from_slots_that_wait() {
    let outer = holding([program(1, 2, &[]), program(2, 2, &[])]);
    let patient = nest_among(std::slice::from_ref(&outer), &[1]).unwrap();
    assert_eq!([4, 5].map(|weight| patient.settled_weight(weight, 4)), [None, Some(2)]);
    assert_eq!(patient.settled_weight(2, 1), Some(1));
    let stuck = nest_among(&[outer.clone(), waiter(&[2], 99, 3)], &[1]).unwrap();
    assert_eq!([2, 3].map(|weight| stuck.settled_weight(weight, 4)), [None, Some(2)]);

    let (id, daemon) = (OwnerId::Plain { pid: 1 }, holding([]));
    let settles = |members: &[Member<'_>]| nest_of(members, &[1]).unwrap().settled_weight(3, 4).is_some();
    assert!(settles(&[Member { id, ..running(&outer) }]));
    assert!(!settles(&[running(&outer), Member { id, ..running(&daemon) }]));
}
