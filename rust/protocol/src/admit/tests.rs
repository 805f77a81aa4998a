//! The decision and the claim. The model checker has them in the driver, against real gates.

use super::*;
use crate::fixtures::{
    Ask, Scene, at_ms, changed, holding, machine, names, person, program, promising, robot, using, waiting,
    weighing,
};
use crate::{Debts, Entry, Inputs, Paused, Reason};

const READ_LATER: [Input; 4] = [Input::Limits, Input::Cgroups, Input::Uses, Input::SharedPages];

fn held(limit: u32, in_use: u32) -> Scene {
    Scene::new(limit).beside(holding([program(1, in_use, &[])]))
}

/// 400 bytes are promised, and 500 are free.
fn with_memory() -> Scene {
    Scene::new(9).under(machine(1000)).and_elsewhere(holding([promising(1, 400, &[])]))
}

fn claiming(weight: u32, written_ms: u64) -> Entry {
    changed(holding([Slot { program: None, ..program(0, weight, &[]) }]), |it| {
        (it.claim, it.updated) = (Some(weighing(weight)), at_ms(written_ms).instant);
    })
}

fn claim(scene: &Scene, ask: Ask) -> Claim {
    let Decision::Grant(allocation) = scene.decide(ask) else { panic!("no room") };
    Claim::new(&scene.view(), ask.id, &scene.request(ask), allocation, Some("job"))
}

/// For a claim that was made on `before`, and whose listing showed `after` and took no time.
fn confirm(before: &Scene, after: &Scene, ask: Ask, tries: &mut Tries) -> Result<Grant, Withdrawal> {
    claim(before, ask).confirm(
        &after.view(),
        &after.request(ask),
        after.decide(ask),
        at_ms(5000).instant,
        tries,
    )
}

fn outcome(before: &Scene, after: &Scene, ask: Ask) -> &'static str {
    match confirm(before, after, ask, &mut Tries::default()) {
        Ok(_) => "granted",
        Err(Withdrawal::Amend(_)) => "amended",
        Err(Withdrawal::Lost(_)) => "lost",
    }
}

fn owing(owed: u64) -> Scene {
    Scene::new(2).with(|it| it.conditions.owed = owed)
}

#[test]
fn a_set_of_inputs_has_those_that_were_added() {
    let inputs = Inputs::default().with(Input::Uses).with(Input::Probe).with(Input::Uses);
    assert_eq!(
        [Input::Probe, Input::Limits, Input::Uses, Input::SharedPages].map(|it| inputs.has(it)),
        [true, false, true, false]
    );
}

#[test]
fn a_request_that_finds_room_needs_no_reading() {
    let all = [&[Input::Probe][..], &READ_LATER].concat();
    assert!(held(3, 1).inside(&[1]).unread(&all).goes(person(1).up_to(2)));
    assert!(with_memory().unread(&[Input::Probe, Input::Uses]).goes(person(1).memory(500)));
    assert_eq!(Scene::new(1).needs(person(1).memory(1)), Some(Input::Limits));
}

#[test]
fn holders_are_probed_before_a_request_gets_less_than_it_asked_for_or_borrows() {
    let needs = |scene: Scene, ask| scene.unread(&[Input::Probe]).needs(ask);
    assert_eq!(needs(held(2, 2), person(1)), Some(Input::Probe));
    assert_eq!(needs(held(2, 1), person(1).up_to(2)), Some(Input::Probe));
    assert_eq!(needs(held(2, 2).inside(&[1]), person(1)), Some(Input::Probe));
    let lender = || with_memory().under(machine(300)).measured(using(&[(1, 0)])).inside(&[1]);
    assert_eq!([200, 201].map(|bytes| needs(lender(), person(1).memory(bytes))), [None, Some(Input::Probe)]);
}

#[test]
fn memory_is_read_for_a_waiter_only_if_its_slots_are_what_a_request_lacks() {
    let behind = |in_use| held(3, in_use).beside(waiting(&[person(1).memory(5)], &[])).unread(&READ_LATER);
    assert_eq!([1, 2, 3].map(|in_use| behind(in_use).needs(person(2))), [None, Some(Input::Limits), None]);
    assert_eq!(behind(1).needs(person(2).up_to(2)), Some(Input::Limits));
    assert_eq!(behind(1).needs(person(2).weight(3)), None);
    assert_eq!(held(3, 2).beside(waiting(&[person(1)], &[])).unread(&READ_LATER).needs(person(2)), None);
}

#[test]
fn a_request_passes_a_waiter_only_once_that_ones_lack_is_certain() {
    let behind = |in_use| {
        let scene = with_memory().beside(holding([program(2, in_use, &[])]));
        scene.beside(waiting(&[person(1).memory(501)], &[])).under(machine(900)).unread(&[Input::Uses])
    };
    let lacking =
        |in_use| behind(in_use).with(|it| it.pool[1].header.waiters[0].memory.as_mut().unwrap().bytes = 450);
    assert_eq!([behind(8).needs(person(2)), lacking(8).needs(person(2))], [None, Some(Input::Uses)]);
    assert_eq!(lacking(8).needs(person(2).weight(2)), None);
}

#[test]
fn an_elastic_request_leaves_each_other_waiter_its_least_where_both_fit() {
    let weight = |theirs: &[Ask], most| {
        held(8, 1).beside(waiting(theirs, &[])).share(person(5).up_to(most)).unwrap().0
    };
    assert_eq!((weight(&[], 9), weight(&[], 3)), (7, 3));
    assert_eq!(weight(&[person(4).weight(2), person(6)], 9), 4);
    assert_eq!(weight(&[person(6).weight(7), person(7).weight(2), person(8).weight(5)], 9), 5);
    let own = [person(4), person(5).up_to(9), person(6)];
    assert_eq!(held(8, 1).queued(&own).share(own[1]), Some((5, 0)));
}

#[test]
fn elastic_waiters_get_the_same_whichever_decides_first() {
    let weight = |made, theirs: Ask| {
        Scene::new(8).beside(waiting(&[theirs], &[])).share(person(made).up_to(8)).unwrap().0
    };
    assert_eq!([weight(4, person(5).up_to(8)), weight(6, person(5).up_to(8))], [7, 1]);
    assert_eq!(weight(6, person(5).weight(2).up_to(3)), 5);
}

#[test]
fn a_claim_says_what_was_allocated_and_where_its_request_stood() {
    let ask = robot(7).weight(2).memory(30);
    let scene =
        with_memory().inside(&[1, 2]).with(|it| it.debts = Debts::new(vec![], vec![at_ms(9).unix_ms]));
    let claimed = claim(&scene.with(|it| it.conditions.owed = 5).queued(&[ask]), ask);
    let memory = Some(Promise { bytes: 30, inside: names(&[1]), ..Promise::default() }.into());
    let plain = Slot::starting(at_ms(5000).instant, 2, Charge::Automatic, Some("job"));
    assert_eq!(*claimed.slot(), Slot { memory, queued: Some(at_ms(7).instant), ..plain });
    let expected = Checkpoint { at: at_ms(5000).instant, owed: TOKEN + 5, plain_until: at_ms(9).unix_ms };
    assert_eq!(claimed.checkpoint(), Some(expected));
}

#[test]
fn a_borrower_is_not_charged_as_automatic_work() {
    let claimed = claim(&held(2, 2).inside(&[1]), robot(1));
    let Slot { charge, loan, queued, .. } = claimed.slot();
    assert_eq!(
        (*charge, loan.clone(), *queued),
        (Charge::Interactive, Some(Loan { units: 1, from: names(&[1]) }), None)
    );
    assert_eq!(claimed.checkpoint(), None);
}

#[test]
fn a_claim_stands_only_if_its_listing_allows_the_same_or_more() {
    let (elastic, borrowing) = (person(1).up_to(2), held(2, 2).inside(&[1]));
    assert_eq!(
        [1, 2].map(|in_use| outcome(&Scene::new(2), &held(2, in_use), person(1))),
        ["granted", "lost"]
    );
    assert_eq!(outcome(&held(2, 1), &Scene::new(2), elastic), "granted");
    assert_eq!(outcome(&Scene::new(2), &held(2, 1), elastic), "amended");
    assert_eq!(outcome(&Scene::new(2), &borrowing, person(1)), "amended");
    assert_eq!(outcome(&borrowing, &borrowing, person(1)), "granted");
    assert_eq!(outcome(&with_memory(), &with_memory().inside(&[1]), person(1).memory(1)), "amended");
    let other_lender = Scene::new(2).beside(holding([program(2, 2, &[])])).inside(&[2]);
    assert_eq!(outcome(&borrowing, &other_lender, person(1)), "lost");
}

#[test]
fn no_policy_can_grant_over_the_cap() {
    let lending = |others| held(3, 1).beside(holding([program(2, others, &[])])).inside(&[1]);
    for (before, after, ask) in
        [(Scene::new(2), held(2, 2), person(1)), (lending(1), lending(2), person(1).weight(2))]
    {
        let stands = |seen: &Scene| {
            let (request, forced) = (before.request(ask), before.decide(ask));
            claim(&before, ask)
                .confirm(&seen.view(), &request, forced, Instant(0), &mut Tries::default())
                .is_ok()
        };
        assert!(stands(&before) && !stands(&after));
    }
}

#[test]
fn a_claim_publishes_all_the_debt_that_its_listing_showed() {
    let grant = confirm(&owing(TOKEN), &owing(TOKEN), robot(1), &mut Tries::default()).unwrap();
    assert_eq!((grant.checkpoint().map(|it| it.owed), grant.into_slot().weight), (Some(2 * TOKEN), 1));
    assert_eq!(outcome(&owing(TOKEN), &owing(TOKEN + 1), robot(1)), "amended");
}

#[test]
fn a_request_that_loses_every_race_for_a_token_meets_an_empty_bucket() {
    let mut last = Tries::default();
    (0..24).for_each(|_| _ = last.collide());
    let slow = |owed| owing(owed).with(|it| it.conditions.budget.rate = 0.001);
    let mut lose = |ask| confirm(&slow(0), &slow(1), ask, &mut last).err();
    assert!(
        matches!(lose(robot(1)), Some(Withdrawal::Lost(Decision::Refuse(it))) if it.reason == Reason::Deadline)
    );
    assert_eq!(lose(robot(1).with(|it| it.intent = None)), None);
    let waits = confirm(&owing(0), &owing(1), robot(1), &mut last).err();
    assert!(matches!(waits, Some(Withdrawal::Lost(Decision::Wait(WaitReason::Token(_))))));
}

#[test]
fn a_slow_attempt_is_made_again_only_for_a_token() {
    let stands = |ask| {
        let (scene, late) = (owing(0), at_ms(5021).instant);
        claim(&scene, ask)
            .confirm(&scene.view(), &scene.request(ask), scene.decide(ask), late, &mut Tries::default())
            .is_ok()
    };
    assert_eq!([person(1), robot(1)].map(stands), [true, false]);
}

#[test]
fn a_refusal_hangs_on_a_fresh_claim_that_is_unlike_its_own_and_alone_in_its_way() {
    let hangs =
        |scene: Scene, ask: Ask| hangs_on_a_claim(&scene.view(), ask.id, &scene.request(ask.at_once()));
    let beside = |rival| hangs(Scene::new(2).beside(rival), person(1));
    assert_eq!([beside(claiming(2, 4998)), beside(claiming(2, 4997))], [true, false]);
    assert!(!hangs(
        Scene::new(2).beside(claiming(1, 5000)).beside(holding([program(1, 2, &[])])),
        person(1).weight(2)
    ));
    assert!(!hangs(Scene::new(2), person(1)));

    let alike = |change: fn(&mut crate::Header)| {
        hangs(held(2, 1).beside(changed(claiming(1, 5000), change)), person(1))
    };
    assert_eq!(
        [alike(|_| ()), alike(|it| it.limit = Some(1)), alike(|it| it.claims_memory = true)],
        [false, true, true]
    );
    assert!(hangs(held(2, 3).inside(&[1]).beside(claiming(1, 0)), person(1)), "a loan waits for every racer");

    let promise = |written_ms| {
        let slot = Slot { program: None, since: at_ms(4999).instant, ..promising(0, 400, &[]) };
        Entry { slots: Some(vec![slot]), ..claiming(1, written_ms) }
    };
    let for_memory = |ms| hangs(with_memory().and_elsewhere(promise(ms)), person(1).memory(500));
    assert_eq!([4999, 4000].map(for_memory), [true, false]);
}

#[test]
fn a_gate_that_only_observes_grants_and_says_what_it_would_have_done() {
    let observing = || with_memory().with(|it| it.conditions.mode = Mode::Observe);
    let said = |scene: &Scene, ask: Ask| observed(&scene.view(), ask.id, &scene.request(ask));
    let (scene, paused) =
        (observing().measured(using(&[])), observing().with(|it| it.conditions.paused = Some(Paused::Gate)));
    assert!(scene.goes(person(1).memory(900)));
    assert_eq!([500, 501].map(|it| said(&scene, person(1).memory(it)).lacks_memory()), [false, true]);
    assert!(
        matches!(said(&paused, robot(1).memory(501)), Verdict::Refuse(it) if it.reason == Reason::Paused)
    );
    assert!(said(&with_memory(), person(1).memory(501)).is_go());
    let needs =
        |input, bytes| observing().under(machine(900)).unread(&[input]).needs(person(1).memory(bytes));
    assert_eq!([needs(Input::Probe, 400), needs(Input::Probe, 401)], [None, Some(Input::Probe)]);
    assert_eq!(needs(Input::Uses, 401), Some(Input::Uses));
}

#[test]
fn a_grant_to_grow_adds_its_weight_and_its_loan_to_the_slot() {
    let mut slot = program(20, 3, &[10]);
    Grant(Claim { slot: program(21, 2, &[11, 10]), checkpoint: None }).add_to(&mut slot);
    Grant(Claim { slot: program(22, 4, &[]), checkpoint: None }).add_to(&mut slot);
    assert_eq!((slot.weight, slot.loan), (9, Some(Loan { units: 5, from: names(&[11, 10]) })));
}
