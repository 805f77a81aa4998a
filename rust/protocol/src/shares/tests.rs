use std::time::Duration;

use super::*;
use crate::count::State;
use crate::fixtures::{
    Ask, Scene, at_ms, changed, holding, machine, person, program, promising, using, waiting,
};
use crate::format::{Entry, PerJob, Promise, Share, Slot};
use crate::liveness::Standing;
use crate::request::Build;
use crate::{Claim, Decision, Input, Mode, Tries, memory_allows};

const MOVES: Option<u32> = Some(8);
const FIXED: Option<u32> = None;

fn build(pid: u32, weight: u32, wants: Option<u32>, lenders: &[u32]) -> Slot {
    Slot { share: Some(Share { wants }), ..program(pid, weight, lenders) }
}

fn beside(limit: u32, builds: &[(u32, Option<u32>)]) -> Scene {
    let entries =
        (10..).zip(builds).map(|(pid, (weight, wants))| holding([build(pid, *weight, *wants, &[])]));
    entries.fold(Scene::new(limit), Scene::beside)
}

fn jobs(least: u32, most: u32, cores: Option<u32>) -> Ask {
    person(4000).weight(least).up_to(most).with(|it| it.build = Some(Build { cores, ..Build::default() }))
}

/// The fair share of an own build that holds `weight`.
fn due(scene: Scene, weight: u32, lenders: &[u32], cores: Option<u32>) -> u32 {
    let scene = scene.with(|it| it.own = holding([build(99, weight, MOVES, lenders)]));
    fair_share(&scene.view(), cores).unwrap().share
}

#[test]
fn a_newcomer_gets_what_is_free_or_an_equal_part_within_twice_the_cores() {
    let share = |others: &[_]| beside(NO_CAP, others).share(jobs(1, 32, Some(8))).unwrap().0;
    assert_eq!(share(&[]), 8);
    assert_eq!(share(&[(1, FIXED)]), 7);
    assert_eq!(share(&[(8, FIXED)]), 4);
    assert_eq!(share(&[(8, FIXED), (4, MOVES)]), 2);
    assert_eq!(share(&[(8, FIXED), (7, FIXED)]), 1);
    assert_eq!(share(&[(8, FIXED), (8, FIXED), (8, FIXED)]), 1);
}

#[test]
fn only_builds_that_work_take_cores() {
    let share = |scene: Scene| scene.share(jobs(1, 8, Some(8))).unwrap().0;
    assert_eq!(share(beside(NO_CAP, &[(2, Some(0)), (2, Some(0))])), 8);
    assert_eq!(share(beside(NO_CAP, &[(2, Some(1))])), 7);
    assert_eq!(share(beside(NO_CAP, &[(8, Some(0)), (3, Some(0))])), 5);
    assert_eq!(share(beside(NO_CAP, &[(8, FIXED), (2, Some(0))])), 4);
    assert_eq!(share(Scene::new(NO_CAP).beside(holding([program(10, 20, &[])]))), 8);
}

#[test]
fn a_claim_to_grow_is_part_of_its_build() {
    let claim = Slot { program: None, since: at_ms(1).instant, ..build(11, 4, FIXED, &[]) };
    let scene = Scene::new(NO_CAP).beside(holding([build(10, 4, MOVES, &[]), claim.clone()]));
    assert_eq!(scene.share(jobs(1, 8, Some(8))), Some((4, 0)));
    let of_a_newcomer = beside(NO_CAP, &[(4, MOVES)]).beside(holding([claim]));
    assert_eq!(of_a_newcomer.share(jobs(1, 8, Some(8))), Some((2, 0)));
}

#[test]
fn a_build_shrinks_for_those_that_arrive_and_grows_when_they_go() {
    assert_eq!(due(beside(NO_CAP, &[(4, MOVES)]), 8, &[], Some(8)), 4);
    assert_eq!(due(beside(NO_CAP, &[(4, MOVES), (2, MOVES)]), 8, &[], Some(8)), 2);
    assert_eq!(due(beside(NO_CAP, &[(2, MOVES), (2, MOVES)]), 2, &[], Some(8)), 4);
    assert_eq!(due(beside(NO_CAP, &[]), 2, &[], Some(8)), 8);
}

#[test]
fn under_a_cap_a_build_makes_room_for_those_that_could_use_it() {
    let with_waiter = |ask: Ask| Scene::new(4).beside(waiting(&[ask], &[]));
    assert_eq!(due(with_waiter(person(1)), 4, &[], None), 3);
    assert_eq!(due(with_waiter(jobs(1, 8, None)), 4, &[], None), 2);
    assert_eq!(due(with_waiter(person(1).weight(3)), 4, &[], None), 1);
    assert_eq!(due(with_waiter(person(1).weight(4)), 4, &[], None), 4);
    assert_eq!(
        due(with_waiter(person(1)).with(|it| it.examine = |it| it.state = State::Stopped), 4, &[], None),
        4
    );
    let held_back = changed(waiting(&[person(1)], &[]), |it| it.waiters[0].blocked_locally = true);
    assert_eq!(due(Scene::new(4).beside(held_back), 4, &[], None), 4);
    assert_eq!(due(beside(4, &[(1, MOVES)]), 3, &[], None), 2);
    assert_eq!(due(beside(4, &[(1, Some(1))]), 3, &[], None), 3);
    assert_eq!(due(beside(8, &[(6, FIXED)]).beside(waiting(&[person(1)], &[])), 2, &[], None), 1);
}

#[test]
fn a_build_knows_whether_it_has_rivals_and_a_cap() {
    let facts = |scene: Scene| {
        let scene = scene.with(|it| it.own = holding([build(99, 2, MOVES, &[])]));
        fair_share(&scene.view(), Some(8)).map(|it| (it.has_rivals, it.has_cap)).unwrap()
    };
    assert_eq!(facts(beside(NO_CAP, &[(2, Some(0))])), (false, false));
    assert_eq!(facts(beside(NO_CAP, &[(2, MOVES)])), (true, false));
    assert_eq!(facts(Scene::new(2).beside(waiting(&[person(1)], &[]))), (true, true));
}

#[test]
fn a_build_gives_back_what_it_has_from_the_pool_before_its_loan_and_keeps_one_job() {
    let mut slot = Slot { weight: 6, ..build(20, 3, MOVES, &[10]) };
    for (asked, left) in [(8, (6, 3)), (4, (4, 3)), (2, (2, 2)), (0, (1, 1))] {
        slot.shrink_to(asked);
        assert_eq!((slot.weight, slot.loan.as_ref().unwrap().units), left);
    }
}

#[test]
fn in_a_pool_that_seems_over_its_cap_a_share_that_moves_lends_only_one() {
    let borrowed = |limit, wants, ask: Ask| beside(limit, &[(4, wants), (1, FIXED)]).inside(&[10]).share(ask);
    assert_eq!(borrowed(4, MOVES, jobs(1, 8, None)), Some((1, 1)));
    assert_eq!(borrowed(4, FIXED, jobs(1, 8, None)), Some((4, 4)));
    assert_eq!(borrowed(5, MOVES, jobs(1, 8, None)), Some((4, 4)));
}

#[test]
fn a_nested_build_that_waits_gathers_what_comes_free_and_other_requests_are_not_bounded() {
    let lent = |jobs| beside(8, &[(6, FIXED)]).beside(holding([build(20, jobs, FIXED, &[10])])).inside(&[10]);
    assert_eq!(lent(4).share(jobs(1, 8, None)), Some((2, 2)));
    assert_eq!(lent(4).share(person(1)), Some((1, 0)));
    let waits = waiting(&[person(1).weight(4).with(|it| it.build = Some(Build::default()))], &[10]);
    assert_eq!(lent(4).beside(waits.clone()).share(jobs(1, 8, None)), None);
    let in_the_way = |jobs| lent(jobs).beside(waits.clone()).turns().in_the_way[0].get("2").copied();
    assert_eq!([4, 6].map(in_the_way), [Some(Standing::Gathering), None]);
}

#[test]
fn a_build_grows_only_as_far_as_is_fair_and_free() {
    let growth = |scene: Scene, cores| {
        scene.with(|it| it.own = holding([build(99, 1, MOVES, &[])])).share(jobs(0, 7, cores)).map(|it| it.0)
    };
    assert_eq!(growth(beside(NO_CAP, &[(8, FIXED)]), Some(8)), Some(3));
    assert_eq!(growth(beside(8, &[(1, MOVES)]), None), Some(3));
    assert_eq!(growth(beside(8, &[(6, MOVES)]), None), Some(1));
    assert_eq!(growth(beside(8, &[(7, MOVES)]), None), None);
    assert_eq!(growth(beside(8, &[(4, FIXED)]).beside(waiting(&[person(1).weight(3)], &[])), None), None);
}

#[test]
fn a_nested_build_works_within_the_share_around_it() {
    let nested = |limit, inner: &[Entry]| {
        inner.iter().cloned().fold(beside(limit, &[(6, FIXED)]).inside(&[10]), Scene::beside)
    };
    let all_lent = [holding([build(20, 6, FIXED, &[10])])];
    assert_eq!(nested(8, &[]).share(jobs(1, 8, Some(8))), Some((6, 6)));
    assert_eq!(nested(8, &[]).share(jobs(8, 8, None)), Some((6, 6)));
    assert_eq!(nested(8, &all_lent).share(jobs(1, 8, None)), None);
    assert!(!nested(8, &all_lent).is_behind(jobs(1, 8, None)));
    assert_eq!(nested(NO_CAP, &all_lent).share(jobs(4, 4, None)), Some((1, 0)));
    let idle = beside(8, &[(6, Some(0))]).inside(&[10]).beside(all_lent[0].clone());
    assert_eq!(idle.share(jobs(1, 8, None)), Some((1, 0)));
    // What the outer build has left is not for those inside the inner one.
    assert_eq!(
        nested(8, &[holding([build(20, 2, FIXED, &[10])])]).inside(&[20, 10]).share(jobs(1, 8, None)),
        Some((2, 2))
    );
    // Its waiter holds up nobody in the pool.
    let waits = waiting(&[jobs(2, 2, None)], &[10]);
    assert!(nested(8, &[all_lent[0].clone(), waits]).inside(&[]).goes(person(4500).weight(2)));
}

#[test]
fn a_lender_that_is_no_build_does_not_bound_one() {
    let scene = Scene::new(NO_CAP).beside(holding([program(10, 1, &[])])).inside(&[10]);
    assert_eq!(scene.share(jobs(1, 8, Some(8))), Some((8, 0)));
    let in_a_build = beside(NO_CAP, &[(2, FIXED), (6, FIXED)]).beside(holding([program(12, 1, &[])]));
    assert_eq!(in_a_build.inside(&[12, 11]).share(jobs(1, 8, Some(8))), Some((6, 6)));
}

#[test]
fn nested_builds_divide_what_their_lender_is_due() {
    let sibling = holding([build(20, 1, MOVES, &[10])]);
    assert_eq!(due(beside(NO_CAP, &[(6, FIXED)]).beside(sibling), 5, &[10], Some(8)), 3);
    assert_eq!(due(beside(NO_CAP, &[(8, MOVES), (4, MOVES)]), 8, &[10], Some(8)), 4);
}

/// A build that asked for up to 8, and whose fair share is 4.
struct Watched(Demand, Fair, u64);

impl Watched {
    fn new(has_rivals: bool, has_cap: bool) -> Self {
        Self(Demand::new(1, 8, at_ms(0).instant), Fair { share: 4, has_rivals, has_cap }, 0)
    }

    /// Its target and what it wants, after so long in this state.
    fn after(&mut self, span: Duration, jobs: u32, unused: u32, is_idle: bool) -> (u32, u32) {
        self.2 += span.as_millis() as u64;
        let target = self.0.target(Tokens { jobs, unused, is_idle }, self.1, at_ms(self.2).instant);
        (target.jobs, target.wants)
    }
}

const MOMENT: Duration = Duration::from_millis(50);

#[test]
fn unused_tokens_go_back_if_the_build_is_idle_or_others_could_use_them() {
    assert_eq!(Watched::new(false, false).after(IDLE_AFTER, 4, 3, false), (4, 8));
    assert_eq!(Watched::new(false, false).after(IDLE_AFTER, 4, 3, true), (2, 0));
    let mut crowded = Watched::new(true, false);
    assert_eq!(crowded.after(IDLE_AFTER - MOMENT, 4, 3, false), (4, 8));
    assert_eq!(crowded.after(MOMENT, 4, 3, false), (2, 1));
    assert_eq!(crowded.after(IDLE_AFTER, 2, 1, false), (2, 1));
    assert_eq!(crowded.after(MOMENT, 2, 0, false), (4, 8));
}

#[test]
fn an_idle_build_with_no_token_gets_one_more_up_to_what_it_asked_for() {
    assert_eq!(Watched::new(true, false).after(IDLE_AFTER, 4, 0, true), (5, 8));
    assert_eq!(Watched::new(true, false).after(IDLE_AFTER, 8, 0, true), (8, 0));
    assert_eq!(Watched::new(true, false).after(IDLE_AFTER, 5, 0, false), (4, 8));
    assert_eq!(Watched::new(true, true).after(IDLE_AFTER, 4, 0, true), (4, 8));
}

#[test]
fn under_a_cap_an_idle_build_keeps_no_token_until_it_works_again() {
    let mut build = Watched::new(false, true);
    assert_eq!(build.after(IDLE_AFTER, 4, 3, true), (1, 0));
    assert_eq!(build.after(IDLE_AFTER, 1, 0, true), (1, 0));
    assert_eq!(build.after(MOMENT, 1, 0, false), (4, 8));
}

const STRICT: PerJob = PerJob { bytes: 200, is_optional: false };
const OF_SHIM: PerJob = PerJob { bytes: 200, is_optional: true };

/// On a machine of 1,000 bytes, whose floor is 100.
fn with_free(bytes: u64) -> Scene {
    Scene::new(NO_CAP).under(machine(bytes + 100))
}

fn jobs_of(per_job: PerJob, least: u32, most: u32, grows: bool) -> Ask {
    let build = Build { cores: None, per_job: Some(per_job), grows };
    person(4000).weight(least).up_to(most).memory(per_job.needed(least)).with(|it| it.build = Some(build))
}

fn share_and_promise(scene: &Scene, ask: Ask) -> Option<(u32, u64)> {
    scene.share(ask).map(|(weight, _)| weight).zip(scene.promise(ask).map(|it| it.bytes))
}

fn promising_build(pid: u32, weight: u32, per_job: PerJob) -> Slot {
    let bytes = per_job.times(weight - u32::from(per_job.is_optional));
    let promise = Promise { bytes, per_job: Some(per_job), ..Promise::default() };
    Slot { memory: Some(promise.into()), ..build(pid, weight, MOVES, &[]) }
}

#[test]
fn a_share_is_no_larger_than_memory_allows_and_promises_each_of_its_jobs() {
    let granted =
        |free, least, most| share_and_promise(&with_free(free), jobs_of(STRICT, least, most, false));
    assert_eq!(
        [granted(599, 1, 8), granted(600, 1, 8), granted(900, 1, 2)],
        [(2, 400), (3, 600), (2, 400)].map(Some)
    );
    assert_eq!([granted(199, 1, 8), granted(399, 2, 8), granted(900, 2, 2)], [None, None, Some((2, 400))]);
    let observing = with_free(0).with(|it| it.conditions.mode = Mode::Observe);
    assert_eq!(share_and_promise(&observing, jobs_of(STRICT, 1, 3, false)), Some((3, 600)));
}

#[test]
fn under_a_shim_the_first_job_promises_nothing_and_so_does_one_that_an_idle_build_must_have() {
    let granted = |free, least, grows| share_and_promise(&with_free(free), jobs_of(OF_SHIM, least, 8, grows));
    assert_eq!([0, 199, 400].map(|free| granted(free, 1, false)), [(1, 0), (1, 0), (3, 400)].map(Some));
    assert_eq!([199, 400].map(|free| granted(free, 0, true)), [None, Some((2, 400))]);
    assert_eq!([199, 200].map(|free| granted(free, 1, true)), [(1, 0), (1, 200)].map(Some));
    let waiter = jobs_of(OF_SHIM, 1, 8, false);
    assert_eq!(with_free(0).request(waiter).as_waiter().memory, None);
    assert_eq!(Scene::new(1).queued(&[waiter]).turns().needs, None);
}

#[test]
fn a_build_leaves_memory_to_waiters_and_measures_only_if_that_could_add_a_job() {
    let behind = with_free(700).beside(waiting(&[person(1).memory(300)], &[]));
    assert_eq!(share_and_promise(&behind, jobs_of(STRICT, 1, 8, false)), Some((2, 400)));
    let unmeasured = with_free(700).and_elsewhere(holding([promising(1, 300, &[])])).unread(&[Input::Uses]);
    assert_eq!(
        [2, 3].map(|most| unmeasured.needs(jobs_of(STRICT, 1, most, false))),
        [None, Some(Input::Uses)]
    );
}

#[test]
fn a_promise_follows_its_share() {
    let (mut scene, ask) = (with_free(800), jobs_of(OF_SHIM, 0, 2, true));
    let mut slot = promising_build(99, 3, OF_SHIM);
    scene.own = holding([slot.clone()]);
    let (view, request) = (scene.view(), scene.request(ask));
    let Decision::Grant(allocation) = scene.decide(ask) else { panic!("there is room") };
    let claim = Claim::new(&view, ask.id, &request, allocation, None);
    claim
        .confirm(&view, &request, scene.decide(ask), view.now.instant, &mut Tries::default())
        .unwrap()
        .add_to(&mut slot);
    let mut after = |weight| {
        slot.shrink_to(weight);
        (slot.weight, slot.memory.as_ref().unwrap().bytes)
    };
    assert_eq!([9, 2, 1].map(&mut after), [(5, 800), (2, 200), (1, 0)]);
}

#[test]
fn a_running_build_gives_back_the_jobs_whose_memory_is_gone() {
    let running = |free| with_free(free).with(|it| it.own = holding([promising_build(99, 3, STRICT)]));
    let allowed = |free, used| memory_allows(&running(free).measured(using(&[(99, used)])).view(), 4);
    assert_eq!([0, 399, 599, 600, 799, 900].map(|free| allowed(free, 0)), [1, 1, 2, 3, 3, 4].map(Ok));
    assert_eq!(allowed(100, 500), Ok(3));
    let unmeasured = running(600).unread(&[Input::Uses]);
    assert_eq!([3, 4].map(|most| memory_allows(&unmeasured.view(), most)), [Ok(3), Err(Input::Uses)]);
    assert_eq!(memory_allows(&with_free(0).view(), 4), Ok(4));
}

#[test]
fn where_more_is_promised_than_is_there_a_build_lends_only_what_it_always_keeps() {
    let lends = |slot| {
        with_free(0)
            .and_elsewhere(holding([slot]))
            .measured(using(&[(1, 0)]))
            .inside(&[1])
            .most_memory(person(1))
    };
    let moving = promising_build(1, 3, STRICT);
    assert_eq!([moving.clone(), Slot { share: Some(Share::default()), ..moving }].map(lends), [200, 600]);
}
