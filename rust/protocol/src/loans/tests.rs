use proptest::prelude::*;

use super::*;
use crate::fixtures::{cases, holding, name, names, program, running};
use crate::{Charge, Loan};

fn count(slots: &[Slot]) -> u64 {
    Loans::of_weights(&slots.iter().collect::<Vec<_>>()).0.count()
}

#[test]
fn a_lender_covers_each_of_its_units_once() {
    let slots = [program(1, 3, &[]), program(2, 2, &[1]), program(3, 2, &[1]), program(4, 1, &[9])];
    let (loans, covered) = Loans::of_weights(&slots.iter().collect::<Vec<_>>());
    assert_eq!((covered, loans.count()), (vec![0, 2, 1, 0], 5));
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
    assert_eq!(count(&[program(1, u32::MAX, &[]), program(2, 9, &[])]), u64::from(u32::MAX) + 9);
}

#[test]
fn the_overlap_has_what_is_adopted_and_what_is_borrowed() {
    let automatic = Slot { charge: Charge::Automatic, ..program(1, 3, &[]) };
    let entries =
        [holding([automatic.clone(), program(2, 2, &[1])]), holding([Slot { adopted: true, ..automatic }])];
    let members: Vec<_> = entries.iter().map(running).collect();
    assert_eq!(overlap(&members, 0), Usage { in_use: 5, automatic: 1, starting: 0 });
}

#[test]
fn what_is_reserved_for_a_waiter_is_still_unlent() {
    let (mut loans, both) =
        (Loans::of_weights(&[&program(1, 3, &[]), &program(2, 4, &[])]).0, names(&[2, 1]));
    assert_eq!((loans.has(&name(1)), loans.has(&name(3))), (true, false));
    assert_eq!([1, 4, 9].map(|amount| loans.reserve(&both, amount)), [1, 4, 2]);
    assert_eq!((loans.unlent(&both), loans.unreserved(&both)), (7, 0));
    assert_eq!((loans.lend(&both, 5), loans.unlent(&both[1..])), (5, 2));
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
        prop_assert!(left.iter().filter(|slot| !lends(slot)).map(|slot| u64::from(slot.weight)).sum::<u64>() <= count(&left));
    }
}
