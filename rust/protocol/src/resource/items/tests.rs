//! Each letter is an item. A slot is named by its pid, and a waiter by when it was made.

use crate::fixtures::{
    Ask, Scene, at_ms, changed, holding, list, person, program, waiting, weighing, with_items,
};
use crate::{Claim, Decision, Entry, Input, Slot, Tries, WaitReason, Withdrawal, hangs_on_a_claim};

const LATE: u64 = 3000;

fn pool(letters: &str) -> Scene {
    Scene::new(letters.len() as u32).with(|it| it.items = Some(list(letters)))
}

fn holder(pid: u32, letters: &str, of: &str) -> Entry {
    holding([with_items(program(pid, letters.len() as u32, &[]), letters, of)])
}

fn waiter(ask: Ask, inside: &[u32], of: &str) -> Entry {
    changed(waiting(&[ask], inside), |it| it.items = Some(list(of).summary))
}

fn given(scene: &Scene, ask: Ask) -> Option<String> {
    scene.goes(ask).then(|| match scene.decide(ask) {
        Decision::Grant(allocation) => allocation.items.unwrap().each().collect(),
        _ => unreachable!(),
    })
}

#[test]
fn a_slot_gets_the_earliest_free_names_one_for_each_unit() {
    let scene = pool("dcba").beside(holder(1, "c", "abcd"));
    let asks = [person(LATE), person(LATE).weight(2), person(LATE).up_to(9), person(LATE).weight(4)];
    assert_eq!(
        asks.map(|it| given(&scene, it)),
        [Some("d".into()), Some("db".into()), Some("dba".into()), None]
    );
    assert_eq!(scene.unread(&[Input::Probe]).needs(person(LATE)), Some(Input::Probe));
}

#[test]
fn a_name_is_held_as_often_as_it_is_listed_and_an_adopted_slot_holds_it_once() {
    let held = || pool("aab").beside(holder(1, "a", "aab"));
    assert_eq!(given(&held(), person(LATE).weight(2)).unwrap(), "ab");
    assert_eq!(given(&held().beside(holder(2, "a", "aab")), person(LATE)).unwrap(), "b");
    let adopted = Slot { adopted: true, ..holder(1, "a", "aab").slots()[0].clone() };
    assert_eq!(given(&held().beside(holding([adopted])), person(LATE).weight(2)).unwrap(), "ab");
}

#[test]
fn gates_with_different_lists_never_share_a_name() {
    assert_eq!(given(&pool("ab").beside(holder(1, "a", "ac")), person(LATE)).unwrap(), "b");
    let scene = pool("aab").beside(holder(1, "a", "ac"));
    assert_eq!([1, 2].map(|it| given(&scene, person(LATE).weight(it))), [Some("b".into()), None]);
    assert_eq!(given(&scene, person(LATE).up_to(2)).unwrap(), "b");
}

#[test]
fn a_slot_is_lent_and_its_items_are_not() {
    let capped = |letters| {
        pool(letters).with(|it| it.conditions.limit = 1).beside(holder(1, "a", letters)).inside(&[1])
    };
    assert_eq!(
        (given(&capped("ab"), person(LATE)).unwrap(), capped("ab").share(person(LATE))),
        ("b".into(), Some((1, 1)))
    );
    assert_eq!(capped("a").decide(person(LATE)), Decision::Wait(WaitReason::Cap));
    assert!(matches!(capped("a").decide(person(LATE).at_once()), Decision::Refuse(it) if it.at_cap));
    assert!(!capped("a").is_behind(person(LATE)));
}

#[test]
fn the_queue_keeps_an_item_for_a_waiter_unless_that_needs_the_slot_around_the_request() {
    let nested = |first: Entry| {
        pool("abc").beside(holder(1, "a", "abc")).beside(holder(2, "b", "abc")).beside(first).inside(&[1])
    };
    for weight in [1, 2] {
        let behind = nested(waiter(person(1).weight(weight), &[], "abc"));
        assert!(!behind.goes(person(LATE)) && behind.is_behind(person(LATE)), "{weight}");
    }
    assert_eq!(given(&nested(waiter(person(1).weight(3), &[], "abc")), person(LATE)).unwrap(), "c");
    let outside = pool("abc").with(|it| it.conditions.limit = 9).beside(holder(1, "a", "abc"));
    assert!(!outside.beside(waiter(person(1).weight(3), &[1], "abc")).goes(person(LATE)));
}

#[test]
fn nothing_is_kept_for_a_waiter_that_a_full_cap_blocks_and_only_those_with_an_item_to_take_are_woken() {
    let full = || pool("ab").with(|it| it.conditions.limit = 1).beside(holder(1, "a", "ab"));
    assert_eq!(given(&full().beside(waiter(person(1), &[], "ab")).inside(&[1]), person(LATE)).unwrap(), "b");
    let due =
        |of| Scene::new(1).beside(holder(1, "a", of)).beside(waiter(person(1), &[1], of)).turns().due.len();
    assert_eq!(["a", "ab"].map(due), [0, 1]);
}

#[test]
fn a_claim_stands_only_if_its_own_names_are_still_free() {
    let confirm = |seen: Scene| {
        let (before, ask) = (pool("abcd").beside(holder(1, "a", "abcd")), person(LATE).weight(2));
        let (request, Decision::Grant(allocation)) = (before.request(ask), before.decide(ask)) else {
            panic!()
        };
        let claim = Claim::new(&before.view(), ask.id, &request, allocation, None);
        let confirmed = claim.confirm(
            &seen.view(),
            &request,
            seen.decide(ask),
            at_ms(5000).instant,
            &mut Tries::default(),
        );
        confirmed
            .map(|it| it.into_slot().item_names().concat())
            .map_err(|it| matches!(it, Withdrawal::Amend(_)))
    };
    assert_eq!(confirm(pool("abcd")), Ok("bc".into()));
    assert_eq!(confirm(pool("abcd").beside(holder(2, "c", "abcd"))), Err(true));
}

#[test]
fn a_refusal_waits_for_a_fresh_claim_that_may_give_its_items_back() {
    let hangs = |updated_ms| {
        let claim =
            |it: &mut crate::Header| (it.claim, it.updated) = (Some(weighing(2)), at_ms(updated_ms).instant);
        let (scene, ask) = (pool("ab").beside(changed(holder(1, "ab", "ab"), claim)), person(LATE).at_once());
        hangs_on_a_claim(&scene.view(), ask.id, &scene.request(ask))
    };
    assert_eq!([4998, 4997].map(hangs), [true, false]);
}
