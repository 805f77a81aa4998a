//! Who goes first, whose turn it is, and who stays awake.

use super::*;
use crate::budget::TOKEN;
use crate::fixtures::{
    Ask, SECOND, Scene, at_ms, changed, holding, machine, person, program, promising, robot, running, using,
    waiting,
};
use crate::{
    Budget, Charge, Checkpoint, Debts, Entry, Input, Member, OwnerId, Paused, Process, Slot, Standing, State,
    Verdict, WaitReason,
};

const GOES: (bool, bool) = (true, false);
const IS_BEHIND: (bool, bool) = (false, true);
const WAITS: (bool, bool) = (false, false);

fn held(limit: u32, in_use: u32) -> Scene {
    Scene::new(limit).with(|it| it.conditions.usage.in_use = in_use)
}

fn judge(scene: &Scene, ask: Ask) -> (bool, bool) {
    (scene.goes(ask), scene.is_behind(ask))
}

fn user(made_ms: u64) -> Ask {
    Ask { charge: Charge::User, ..person(made_ms) }
}

fn woken(scene: &Scene) -> usize {
    scene.turns().own.iter().filter(|it| it.verdict.is_go()).count()
}

#[test]
fn people_go_before_automatic_work_and_then_the_oldest_whichever_gate_has_it() {
    for (ahead, ask, expected) in [
        (person(5), person(6), IS_BEHIND),
        (person(5), person(5), GOES),
        (person(5), robot(4), IS_BEHIND),
        (robot(5), person(6), GOES),
        (robot(5), robot(6), IS_BEHIND),
    ] {
        for (in_use, expected) in [(1, expected), (0, GOES), (2, WAITS)] {
            assert_eq!(judge(&held(2, in_use).queued(&[ahead]), ask), expected, "{ahead:?}");
            assert_eq!(judge(&held(2, in_use).beside(waiting(&[ahead], &[])), ask), expected, "{ahead:?}");
        }
    }
    let mixed = |limit| held(limit, 0).queued(&[person(2)]).beside(waiting(&[person(1), person(9)], &[]));
    assert_eq!([2, 3].map(|limit| judge(&mixed(limit), person(3))), [IS_BEHIND, GOES]);
    assert!(
        !held(2, 0).beside(waiting(&[person(1), person(1)], &[])).goes(person(2)),
        "two may have one rank"
    );
}

#[test]
fn a_person_who_does_not_queue_passes_all_but_those_who_have_waited_a_second() {
    let behind = |made_ms| held(2, 1).beside(waiting(&[person(made_ms)], &[]));
    assert_eq!([4001, 4000].map(|ms| behind(ms).goes(person(5000).at_once())), [true, false]);
    assert!(!behind(4001).goes(robot(5000).at_once()));
}

#[test]
fn a_waiter_that_is_blocked_skipped_or_dead_holds_up_nobody() {
    let scene = || held(2, 1).beside(waiting(&[person(1)], &[]));
    assert!(scene().with(|it| it.pool[0].header.waiters[0].blocked_locally = true).goes(person(2)));
    let examined = |examine| scene().with(|it| it.examine = examine).goes(person(2));
    assert!(examined(|it| it.state = State::Gone) && examined(|it| it.skipped_until = at_ms(5001).instant));
    assert!(!examined(|it| it.skipped_until = at_ms(5000).instant));
}

#[test]
fn the_waiters_of_a_stuck_thread_hold_up_nobody_and_are_still_given_their_turns() {
    let mut scene = held(1, 0).under(machine(1000)).queued(&[person(1).memory(5), person(2)]);
    scene.own_waiters.note_turn(1, Verdict::default(), false, at_ms(0).instant);
    assert_eq!((woken(&scene), scene.turns().queued_for_memory.len(), scene.goes(person(3))), (1, 1, false));
    scene.own_waiters.mark_stuck(at_ms(1000).instant);
    assert_eq!((woken(&scene), scene.turns().queued_for_memory.len(), scene.goes(person(3))), (2, 0, true));
}

#[test]
fn a_waiter_is_judged_by_its_own_gates_cap_budget_and_mode() {
    let debt = Checkpoint { at: at_ms(5000).instant, owed: TOKEN, plain_until: 0 };
    let goes = |change: fn(&mut crate::Header)| {
        let scene = held(2, 1).beside(changed(waiting(&[robot(1)], &[]), change));
        scene.with(|it| it.debts = Debts::new(vec![debt], vec![])).goes(robot(2))
    };
    fn burst(header: &mut crate::Header, burst: u32) {
        header.budget = Some(Budget { burst, ..Budget::default() });
    }
    assert!(
        !goes(|_| ()) && goes(|it| it.limit = Some(1)) && goes(|it| burst(it, 1)) && !goes(|it| burst(it, 2))
    );
    assert!(!goes(|it| (burst(it, 1), it.observe = true).0));
    assert!(
        !held(2, 1).beside(changed(waiting(&[robot(1)], &[]), |it| burst(it, 1))).goes(robot(2)),
        "no debt"
    );
}

#[test]
fn only_a_pause_of_the_pool_keeps_back_the_waiters_of_other_gates() {
    let undeclared = robot(2).with(|it| it.intent = None);
    let scene =
        |paused| held(2, 1).beside(waiting(&[robot(1)], &[])).with(|it| it.conditions.paused = Some(paused));
    assert_eq!([Paused::Pool, Paused::Gate].map(|it| scene(it).goes(undeclared)), [true, false]);
}

#[test]
fn what_is_set_aside_includes_starts_tokens_and_the_gates_own_resumes() {
    let paced = |starting, burst| {
        let scene =
            held(9, 0).with(|it| it.conditions.budget = Budget { starting, burst, ..Budget::default() });
        woken(&scene.queued(&[1, 2, 3, 4].map(robot)))
    };
    assert_eq!([paced(2, 9), paced(9, 3), paced(9, 9)], [2, 3, 4]);
    let resuming = |starting| held(9, 0).with(|it| it.conditions.user_starting = starting);
    assert_eq!([0, 2].map(|it| woken(&resuming(it).queued(&[1, 2, 3, 4].map(user)))), [3, 1]);
    assert!(resuming(2).queued(&[person(1)]).beside(waiting(&[user(2)], &[])).goes(user(3)));
    assert!(resuming(2).with(|it| it.conditions.limit = 2).queued(&[user(1), user(2)]).goes(person(3)));
}

#[test]
fn the_turns_say_who_can_go_who_is_in_the_way_and_who_is_behind() {
    let scene =
        held(5, 1).beside(waiting(&[person(1), person(4).weight(3)], &[])).queued(&[person(2), person(6)]);
    let turns = scene.beside(waiting(&[person(7)], &[])).turns();
    let own: Vec<_> = turns.own.iter().map(|it| (it.id, it.verdict.is_go())).collect();
    assert_eq!((own, &turns.due), (vec![(2, true), (6, false)], &vec!["0".to_owned()]));
    assert_eq!(turns.in_the_way.map(Vec::from_iter), [vec![("0".into(), Standing::Ready)], vec![]]);
    assert_eq!((turns.is_anyone_behind, turns.is_memory_short, turns.needs), (true, false, None));
    assert!(!held(1, 1).queued(&[person(1)]).turns().is_anyone_behind);
    let gathering = held(2, 1).beside(waiting(&[person(1).weight(2)], &[])).turns();
    assert_eq!(gathering.in_the_way[0]["0"], Standing::Gathering);
}

#[test]
fn a_waiter_that_must_be_refused_is_due_and_one_for_a_token_is_timed() {
    assert!(matches!(held(1, 0).queued(&[person(1).weight(2)]).turns().own[0].verdict, Verdict::Refuse(_)));
    let paused =
        held(1, 1).beside(waiting(&[robot(1)], &[])).with(|it| it.conditions.paused = Some(Paused::Pool));
    assert_eq!(paused.turns().due, ["0"]);
    let turns = held(2, 0).queued(&[robot(1)]).with(|it| it.conditions.owed = 3 * TOKEN).turns();
    assert_eq!(turns.next_token.map(|wait| wait.as_millis()), Some(SECOND.as_millis()));
}

#[test]
fn memory_is_read_for_the_turns_if_an_own_waiter_wants_it_or_is_behind_one_that_does() {
    let (wants, unread) = (person(1).memory(5), [Input::Limits]);
    assert_eq!(held(2, 0).queued(&[wants]).unread(&unread).turns().needs, Some(Input::Limits));
    let behind = |in_use, first| {
        held(2, in_use).beside(waiting(&[first], &[])).queued(&[person(2)]).unread(&unread).turns()
    };
    assert_eq!(
        [behind(1, wants), behind(0, wants), behind(1, person(1))].map(|it| it.needs),
        [Some(Input::Limits), None, None]
    );
    assert!(behind(0, wants).due.is_empty(), "its own watchers know whether it has its memory");
}

#[test]
fn the_turns_list_the_waiters_that_other_pools_must_leave_memory_for() {
    let scene = || {
        let promised = Scene::new(2).under(machine(900)).and_elsewhere(holding([promising(1, 400, &[])]));
        let nested = waiting(&[person(1).memory(100), person(2).memory(450)], &[1]);
        promised.beside(nested).queued(&[person(3).memory(50)])
    };
    let turns = scene().turns();
    let queued: Vec<_> =
        turns.queued_for_memory.iter().map(|it| (it.since, it.memory.unwrap().bytes)).collect();
    assert_eq!((queued, turns.is_memory_short), (vec![(at_ms(2).instant, 150)], false));

    let short = || Scene::new(2).under(machine(900)).and_elsewhere(holding([promising(1, 400, &[])]));
    let short =
        || short().and_elsewhere(waiting(&[person(1).memory(450)], &[])).queued(&[person(2).memory(450)]);
    let turns = short().measured(using(&[])).turns();
    assert_eq!(turns.own, [Turn { id: 2, verdict: Verdict::Wait(WaitReason::Memory), lacks_memory: true }]);
    assert_eq!((turns.is_memory_short, turns.in_the_way[1]["1"]), (true, Standing::Gathering));
    assert_eq!(short().unread(&[Input::Uses]).turns().needs, Some(Input::Uses));
}

#[test]
fn each_waiter_of_another_pool_is_left_its_memory_once() {
    let listing = |change: fn(&mut crate::Header)| {
        changed(waiting(&[person(1).memory(100), person(2).memory(200)], &[]), change)
    };
    let left = |entries: &[Entry]| {
        entries
            .iter()
            .cloned()
            .fold(Scene::new(1).under(machine(1000)), Scene::and_elsewhere)
            .most_memory(person(3))
    };
    let (theirs, ours) = (listing(|_| ()), listing(|it| it.pool = "ours".into()));
    assert_eq!([left(&[theirs.clone(), theirs.clone()]), left(std::slice::from_ref(&ours))], [600, 900]);
    let under_others =
        listing(|it| it.waiters.iter_mut().for_each(|it| it.memory.as_mut().unwrap().domain = 9));
    assert_eq!(left(&[under_others]), 800);
    let granted = holding([Slot { queued: Some(at_ms(1).instant), ..promising(1, 100, &[]) }]);
    assert_eq!(left(&[theirs, granted]), 600);
    let jumping = Scene::new(1).under(machine(1000)).and_elsewhere(waiting(&[person(4500).memory(100)], &[]));
    assert_eq!([person(5000), person(5000).at_once()].map(|it| jumping.most_memory(it)), [800, 900]);
}

fn place(asks: &[Ask]) -> Place {
    Place::of(&waiting(asks, &[]).header.waiters).unwrap()
}

#[test]
fn a_gates_neighbours_are_those_that_see_what_it_sees() {
    let gate = |name: &str, asks: &[Ask]| changed(waiting(asks, &[]), |it| it.name = name.into());
    let entries = [
        gate("late", &[person(9)]),
        gate("z", &[person(5)]),
        gate("own", &[person(5)]),
        gate("a", &[person(5)]),
        gate("early", &[robot(1), person(2)]),
        gate("for memory", &[person(1), person(3).memory(1)]),
        changed(gate("of 0.2", &[person(1)]), |it| it.notifies = false),
        holding([program(1, 1, &[])]),
    ];
    let (sandboxed, id) =
        (gate("sandboxed", &[person(1)]), OwnerId::Gate { process: Process { pid: 7, start: 5 }, scope: 1 });
    let others = || entries.iter().map(running).chain([Member { id, ..running(&sandboxed) }]);
    let stems = |place: Place| {
        let (ahead, behind) = place.neighbours("own", others(), 0);
        [ahead, behind].map(|members| members.iter().map(|it| it.stem).collect::<Vec<_>>())
    };
    let (plain, for_memory) = (place(&[person(5)]), place(&[person(5).memory(7)]));
    assert_eq!(stems(plain), [vec!["early", "a"], vec!["own", "z", "late"]]);
    assert_eq!(stems(for_memory), [vec!["for memory"], vec![]]);
    assert_eq!(
        (plain.gates_ahead(others()), plain.wants_memory(), for_memory.wants_memory()),
        (4, false, true)
    );
}
