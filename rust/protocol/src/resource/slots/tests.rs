//! Borrowing, and what is kept for a heavy waiter. A slot is named by its pid, and the lower is the older.

use crate::budget::TOKEN;
use crate::fixtures::{Scene, changed, holding, names, person, program, robot, waiting, weighing};
use crate::{Charge, Decision, Slot, State};

/// Of programs 1 and 2.
fn pool(limit: u32, first: u32, second: u32) -> Scene {
    Scene::new(limit).beside(holding([program(1, first, &[]), program(2, second, &[])]))
}

#[test]
fn a_request_borrows_only_what_it_cannot_have_otherwise() {
    let share = |limit, weight| pool(limit, 2, 1).inside(&[1]).share(person(1).weight(weight));
    assert_eq!(
        [share(4, 1), share(3, 1), share(3, 2), share(3, 3)],
        [Some((1, 0)), Some((1, 1)), Some((2, 2)), None]
    );
    assert_eq!([share(4, 3), share(4, 4)], [Some((3, 2)), None]);
    assert_eq!(pool(3, 2, 1).detached(&[1]).share(person(1).at_once()), Some((1, 1)));
    assert_eq!(pool(3, 2, 1).inside(&[9]).share(person(1)), None);
    assert_eq!(pool(4, 3, 1).inside(&[1]).share(person(1).up_to(4)), Some((3, 3)));
}

#[test]
fn its_lenders_are_the_slots_around_it_and_those_that_they_have_borrowed_from() {
    let scene = Scene::new(3).beside(holding([program(2, 3, &[]), program(3, 1, &[2, 1])])).inside(&[9, 3]);
    let Decision::Grant(allocation) = scene.decide(person(1).weight(3)) else { panic!() };
    assert_eq!(allocation.loan.map(|it| (it.units, it.from)), Some((3, names(&[3, 2]))));
}

#[test]
fn a_loan_mends_only_a_lack_of_room() {
    let inside = || pool(3, 2, 1).inside(&[1]);
    assert!(!inside().with(|it| it.conditions.owed = 3 * TOKEN).goes(robot(1)));
    let automatic = holding([Slot { charge: Charge::Automatic, ..program(1, 1, &[]) }]);
    let live = Scene::new(9).beside(automatic).with(|it| it.conditions.budget.live = 1);
    let live = live.inside(&[9]);
    assert!(!live.goes(robot(1)) && !live.is_behind(robot(1)));
    assert_eq!(live.inside(&[1]).share(robot(1)), Some((1, 1)));
}

#[test]
fn a_pool_that_is_over_its_cap_lends_unless_another_gate_is_deciding() {
    let racer = || changed(holding([]), |it| it.claim = Some(weighing(1)));
    assert!(pool(2, 2, 1).inside(&[1]).goes(person(1)));
    assert_eq!(
        [2, 3].map(|limit| pool(limit, 2, 1).inside(&[1]).beside(racer()).goes(person(1))),
        [false, true]
    );
    let for_others = pool(4, 2, 1).beside(racer()).beside(waiting(&[person(0), person(0).weight(3)], &[]));
    assert!(for_others.inside(&[1]).goes(person(1)), "what is set aside is not held");
}

#[test]
fn borrowers_take_their_lenders_slots_in_order() {
    let behind = |lends, first: u32| {
        pool(lends + 1, lends, 1).beside(waiting(&[person(1).weight(first)], &[1])).inside(&[1])
    };
    let judge = |scene: Scene, weight| {
        (scene.goes(person(2).weight(weight)), scene.is_behind(person(2).weight(weight)))
    };
    assert_eq!([judge(behind(2, 1), 1), judge(behind(2, 1), 2)], [(true, false), (false, true)]);
    assert_eq!([judge(behind(2, 3), 1), judge(behind(2, 1), 3)], [(false, true), (false, false)]);
    assert_eq!(judge(pool(2, 1, 2).inside(&[9]), 1), (false, false));
}

#[test]
fn a_waiter_that_borrows_in_part_has_only_the_rest_set_aside() {
    let behind = |limit, first| pool(limit, 2, 1).beside(waiting(&[person(1).weight(first)], &[1]));
    assert_eq!([1, 2].map(|weight| behind(5, 3).goes(person(2).weight(weight))), [true, false]);
    assert!(!behind(5, 5).goes(person(2)));
    let after_a_stranger = pool(5, 2, 1).beside(waiting(&[person(1), person(1)], &[])).inside(&[1]);
    assert!(!after_a_stranger.goes(person(2).weight(3)) && after_a_stranger.is_behind(person(2).weight(3)));
}

#[test]
fn a_heavy_waiter_gathers_what_comes_free_unless_its_own_cap_is_full() {
    let behind = |limit| {
        pool(4, 1, 1).beside(changed(waiting(&[person(1).weight(3)], &[]), |it| it.limit = Some(limit)))
    };
    assert_eq!([4, 3, 2].map(|limit| behind(limit).goes(person(2))), [false, false, true]);
}

#[test]
fn only_a_nested_request_passes_a_waiter_that_needs_a_stuck_slot_to_end() {
    let behind = |weight| pool(4, 1, 1).beside(waiting(&[person(1).weight(weight)], &[]));
    let share = |weight| behind(weight).inside(&[1]).share(person(2).weight(2));
    assert_eq!([share(3), share(4)], [None, Some((2, 1))]);
    let stuck = || behind(4).and_elsewhere(changed(holding([]), |it| it.inside = names(&[1])));
    assert!(
        !stuck().goes(person(2))
            && stuck().inside(&[9]).goes(person(2))
            && stuck().detached(&[9]).goes(person(2))
    );
    let dead = |it: &mut crate::Member<'_>| {
        it.state = if it.entry.header.inside.is_empty() { it.state } else { State::Gone }
    };
    assert!(!stuck().with(|it| it.examine = dead).inside(&[9]).goes(person(2)));
}
