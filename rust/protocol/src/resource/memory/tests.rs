//! The rule on a machine of 1,000 bytes, whose floor is 100. A slot is named by its pid, and the lower is the older.

use proptest::prelude::*;

use super::*;
use crate::budget::TOKEN;
use crate::fixtures::{
    Ask, Scene, at_ms, cases, changed, holding, machine, names, person, program, promising, robot, running,
    using, waiting,
};
use crate::{
    Cgroup, Decision, Entry, Footprint, Memory, OwnerId, Process, Reason, Slot, Standing, WaitReason,
    balance, shortage,
};

const LATE: u64 = 3000;

/// The slots are of another pool.
fn scene<const N: usize>(available: u64, slots: [Slot; N], uses: &[(u32, u64)]) -> Scene {
    Scene::new(9).under(machine(available)).and_elsewhere(holding(slots)).measured(using(uses))
}

fn unmeasured<const N: usize>(available: u64, slots: [Slot; N]) -> Scene {
    scene(available, slots, &[]).with(|it| it.measurement = None).unread(&[Input::Uses, Input::SharedPages])
}

fn untied(since_ms: u64, bytes: u64) -> Slot {
    Slot { program: None, since: at_ms(since_ms).instant, ..promising(0, bytes, &[]) }
}

fn most(scene: &Scene) -> u64 {
    scene.most_memory(person(LATE))
}

fn large(bytes: u64) -> Entry {
    waiting(&[person(1000).memory(bytes)], &[])
}

fn in_sandboxes(scene: Scene) -> Scene {
    scene.with(|it| {
        it.examine = |it| it.id = OwnerId::Gate { process: Process { pid: 7, start: 5 }, scope: 1 }
    })
}

/// What is promised, used, kept and free.
fn figures(scene: &Scene) -> [u64; 4] {
    let view = scene.view();
    let (_, found) = shortage(&view, LATE, &scene.request(person(LATE).memory(1))).unwrap();
    [found.promised, found.used, found.kept, found.free]
}

#[test]
fn a_request_fits_to_the_byte_in_what_the_floor_and_the_promises_leave() {
    let slots = [promising(1, 200, &[]), promising(2, 50, &[]), untied(0, 30), program(3, 1, &[])];
    let scene = scene(700, slots, &[(1, 80), (2, 90), (3, 400)]);
    assert_eq!((figures(&scene), most(&scene)), ([120 + 30, 170, 0, 450], 450));
    assert_eq!(scene.decide(person(1).memory(451)), Decision::Wait(WaitReason::Memory));

    let promises = Promised::among(&[running(&scene.elsewhere[0])], 0);
    let found = balance(&promises, scene.measurement.as_ref().unwrap(), Some(0)).unwrap();
    assert_eq!(
        (found.free, found.promises.iter().map(|it| it.1).collect::<Vec<_>>()),
        (550, vec![30, 120, 0])
    );
    assert!(Scene::new(1).under(Limits::default()).goes(person(1).memory(u64::MAX)), "nothing can be read");
}

#[test]
fn the_lower_of_the_readings_before_and_after_the_uses_counts() {
    assert_eq!([600, 800].map(|after| most(&scene(700, [], &[]).under(machine(after)))), [500, 600]);
}

#[test]
fn damaged_promises_leave_no_room_and_do_not_overflow() {
    let slots = [promising(1, u64::MAX, &[2]), promising(2, u64::MAX, &[1, 2]), untied(0, u64::MAX)];
    assert_eq!(most(&scene(1000, slots, &[]).beside(large(5))), 0);
}

#[test]
fn a_slot_of_another_namespace_promises_the_whole_whatever_has_its_pid_here() {
    assert_eq!(most(&in_sandboxes(scene(700, [promising(1, 200, &[])], &[(1, 80)]))), 400);
}

#[test]
fn a_process_with_two_slots_counts_for_the_larger() {
    let slots = [promising(1, 200, &[]), Slot { since: at_ms(9).instant, ..promising(1, 300, &[]) }];
    assert_eq!(figures(&scene(700, slots, &[(1, 80)]))[..2], [220, 80]);
}

#[test]
fn a_lender_counts_for_itself_or_its_borrowers_and_lends_each_byte_once() {
    let promised = |slots| figures(&scene(900, slots, &[]))[0];
    assert_eq!(promised([promising(1, 400, &[]), promising(2, 100, &[1]), promising(3, 200, &[1])]), 400);
    assert_eq!(promised([promising(1, 400, &[]), promising(2, 300, &[1]), promising(3, 200, &[1])]), 500);
    assert_eq!(promised([promising(1, 400, &[]), promising(3, 200, &[2, 1]), promising(4, 50, &[2])]), 450);

    let lenders = || scene(600, [promising(1, 400, &[]), promising(2, 100, &[1])], &[]);
    assert_eq!([&[][..], &[1], &[2, 1]].map(|inside| most(&lenders().inside(inside))), [100, 400, 500]);
    assert_eq!(most(&lenders().detached(&[1])), 100);
}

#[test]
fn a_loan_is_made_where_too_much_is_promised_unless_another_gate_is_deciding() {
    let short =
        |other: Slot, uses: &[(u32, u64)]| scene(200, [promising(1, 400, &[]), other], uses).inside(&[1]);
    assert_eq!([4000, 4001].map(|since| most(&short(untied(since, 50), &[(1, 100)]))), [300, 50]);
    assert_eq!(most(&short(Slot { since: at_ms(4001).instant, ..promising(2, 50, &[]) }, &[(1, 100)])), 300);
    assert_eq!(most(&short(untied(0, 50), &[])), 50, "the lender's use is unknown");
    assert_eq!(most(&in_sandboxes(short(untied(0, 50), &[]))), 400, "it can never be known");
}

#[test]
fn under_a_declared_limit_a_lender_is_measured_before_it_lends() {
    let declared = Limits { declared: Some(Memory { available: 1000, total: 1000 }), ..Limits::default() };
    let inside = unmeasured(0, [promising(1, 600, &[])]).under(declared).inside(&[1]);
    assert_eq!([300, 301].map(|bytes| inside.needs(person(1).memory(bytes))), [None, Some(Input::Uses)]);
    assert_eq!(most(&inside.measured(using(&[(1, 500)])).unread(&[])), 400);
}

#[test]
fn what_slots_use_is_taken_off_a_declared_limit_and_off_a_total_that_stands_in_for_a_reading() {
    let most_under = |limits| {
        most(&unmeasured(0, [promising(1, 600, &[])]).under(limits).measured(using(&[(1, 500)])).unread(&[]))
    };
    let memory = |available| Some(Memory { available, total: 1000 });
    assert_eq!(most_under(Limits { machine: memory(1000), ..Limits::default() }), 300);
    assert_eq!(most_under(Limits { declared: memory(999), ..Limits::default() }), 300);
    assert!(most_under(Limits { machine: memory(999), ..Limits::default() }) > 300);
}

#[test]
fn what_is_kept_for_waiters_that_can_go_is_not_free() {
    let behind = scene(700, [], &[]).beside(large(70)).and_elsewhere(large(30));
    assert_eq!((figures(&behind), most(&behind)), ([0, 0, 100, 500], 500));
    assert_eq!(
        [500, 600, 601].map(|bytes| behind.is_behind(person(LATE).memory(bytes))),
        [false, true, false]
    );
    let borrowing =
        || scene(700, [promising(1, 100, &[])], &[]).beside(waiting(&[person(1).memory(130)], &[1]));
    assert_eq!([most(&borrowing()), most(&borrowing().inside(&[1]))], [470, 470]);
}

#[test]
fn later_requests_may_together_take_the_room_less_what_a_waiter_wants() {
    let holder = || [promising(1, 500, &[])];
    for behind in [Scene::beside, Scene::and_elsewhere] {
        let scene = behind(scene(800, holder(), &[(1, 200)]), large(700));
        assert_eq!((figures(&scene), most(&scene)), ([300, 200, 200, 200], 200));
        assert_eq!([201, 401].map(|bytes| scene.is_behind(person(LATE).memory(bytes))), [true, false]);
        assert_eq!(most(&scene.queued(&[person(2000).memory(50)])), 150);
    }
    let passer = |queued_ms| Slot { queued: Some(at_ms(queued_ms).instant), ..promising(2, 120, &[]) };
    let after = |slot| most(&scene(980, [promising(1, 500, &[]), slot], &[(2, 20)]).beside(large(700)));
    assert_eq!([passer(1000), passer(1001)].map(after), [200, 80]);
    let passed_once = scene(1000, [promising(1, 600, &[]), passer(1500)], &[]).beside(large(700));
    assert_eq!(most(&passed_once.queued(&[person(2000).memory(750)])), 80, "it has passed only the first");
    let two = scene(1000, holder(), &[]).beside(large(700)).queued(&[person(2000).memory(600)]);
    assert_eq!(most(&two), 200);
}

#[test]
fn a_waiter_that_is_larger_than_the_room_holds_up_nobody() {
    let beside_a_stranger = |bytes| scene(700, [promising(1, 300, &[])], &[(1, 100)]).beside(large(bytes));
    assert_eq!([700, 701].map(|bytes| most(&beside_a_stranger(bytes))), [0, 400]);
    let stuck =
        |bytes| scene(1000, [promising(1, 300, &[]), promising(2, 400, &[])], &[]).beside(large(bytes));
    let waited_in = changed(holding([]), |it| it.inside = names(&[1]));
    assert_eq!([600, 601].map(|bytes| most(&stuck(bytes).and_elsewhere(waited_in.clone()))), [0, 200]);
    assert_eq!([600, 601].map(|bytes| most(&stuck(bytes).inside(&[1]))), [300, 500]);
}

#[test]
fn the_room_includes_what_a_slot_in_a_sandbox_is_said_to_use() {
    let publishing = |pid, lenders: &[u32]| {
        let mut slot = promising(pid, 100, lenders);
        slot.memory.as_mut().unwrap().used = Some(100);
        slot
    };
    let behind = |slots| scene(800, slots, &[]).and_elsewhere(large(750));
    assert_eq!(most(&in_sandboxes(behind([publishing(1, &[]), publishing(2, &[])]))), 150);
    assert_eq!(most(&in_sandboxes(behind([publishing(1, &[]), publishing(2, &[1])]))), 50);
    assert_eq!(
        most(&behind([publishing(1, &[]), publishing(2, &[])])),
        500,
        "those are measured, and use nothing"
    );
    assert_eq!(most(&in_sandboxes(behind([publishing(1, &[]), publishing(2, &[])])).inside(&[9, 1])), 600);
}

#[test]
fn a_nested_waiter_keeps_its_lenders_bytes_from_those_behind_it() {
    let slots = || [promising(1, 300, &[]), promising(2, 500, &[])];
    let behind = scene(1000, slots(), &[]).beside(waiting(&[person(1).memory(850)], &[1]));
    assert_eq!((most(&behind), most(&behind.inside(&[1]))), (50, 50));
}

#[test]
fn only_a_waiter_that_holds_others_up_is_in_the_way() {
    let standings = |first, second: Entry| {
        let slots = [promising(1, 300, &[]), promising(2, 500, &[])];
        let turns =
            scene(1000, slots, &[]).beside(waiting(&[person(1).memory(first)], &[])).beside(second).turns();
        ["0", "1"].map(|stem| turns.in_the_way[0].get(stem).copied())
    };
    let gathers = Some(Standing::Gathering);
    assert_eq!([standings(500, large(500)), standings(500, large(501))], [[gathers, None], [gathers; 2]]);
    assert_eq!(standings(50, large(901)), [Some(Standing::Ready), None]);
    assert_eq!(standings(590, waiting(&[person(2).memory(450)], &[1])), [gathers; 2]);
}

#[test]
fn no_slot_is_kept_for_a_waiter_that_lacks_memory() {
    let behind = |ask: Ask| {
        let scene = scene(700, [], &[]).with(|it| it.conditions.usage.in_use = 8);
        scene.beside(waiting(&[ask], &[])).goes(person(LATE))
    };
    assert_eq!([600, 601].map(|bytes| behind(person(1).memory(bytes))), [false, true]);
    assert_eq!([600, 601].map(|bytes| behind(person(1).weight(2).memory(bytes))), [false, true]);
}

#[test]
fn a_waiter_queues_for_memory_only_if_it_could_have_had_its_slots() {
    let queued = |limit, slots: [Slot; 2], asks: &[Ask], stuck: &[u32]| {
        let scene = Scene::new(limit).under(machine(700)).beside(holding(slots)).beside(waiting(asks, &[]));
        let turns = scene.and_elsewhere(changed(holding([]), |it| it.inside = names(stuck))).turns();
        turns.queued_for_memory.len()
    };
    let (older, passer) =
        (|pid| program(pid, 1, &[]), Slot { since: at_ms(9).instant, ..program(2, 1, &[]) });
    let (first, second) = (person(1).memory(800), person(2).memory(800));
    assert_eq!([3, 2].map(|limit| queued(limit, [older(1), older(2)], &[first], &[])), [1, 0]);
    assert_eq!(queued(3, [older(1), older(2)], &[first.weight(2)], &[]), 0);
    assert_eq!(queued(2, [older(1), passer.clone()], &[first, second], &[]), 2);
    assert_eq!(queued(2, [older(1), passer.clone()], &[person(0), first], &[]), 0);
    assert_eq!(queued(3, [older(1), passer.clone()], &[person(0), first], &[]), 1);
    assert_eq!(queued(2, [older(1), passer.clone()], &[first.weight(2)], &[]), 0);
    let borrower = Slot { since: at_ms(9).instant, ..program(2, 1, &[1]) };
    assert_eq!(queued(1, [older(1), borrower], &[first], &[]), 0);
    let stuck = Slot { queued: Some(at_ms(9).instant), ..older(2) };
    assert_eq!([&[][..], &[2]].map(|it| queued(2, [older(1), stuck.clone()], &[first], it)), [1, 0]);
    assert_eq!(queued(2, [Slot { since: at_ms(8).instant, ..older(1) }, passer], &[first.weight(2)], &[]), 1);
}

#[test]
fn a_request_that_will_not_queue_for_memory_is_refused_before_it_is_paced() {
    let paced = scene(700, [], &[]).with(|it| it.conditions.owed = 3 * TOKEN);
    let refused = paced.decide(robot(1).at_once().memory(601));
    assert!(matches!(refused, Decision::Refuse(it) if it.reason == Reason::Memory));
    for ask in [robot(1).at_once().memory(600), robot(1).memory(601)] {
        assert!(matches!(paced.decide(ask), Decision::Wait(WaitReason::Token(_))));
    }
    let gathering = scene(700, [], &[]).with(|it| it.conditions.usage.in_use = 8);
    assert_eq!(gathering.decide(person(1).weight(2).memory(601)), Decision::Wait(WaitReason::Cap));
}

#[test]
fn of_the_waiters_under_other_limits_only_the_first_is_believed_to_have_its_memory() {
    let left = |lacking: [bool; 2]| {
        let mut entry = waiting(&[person(1).memory(5), person(2).memory(5)], &[]);
        for (waiter, lacking) in entry.header.waiters.iter_mut().zip(lacking) {
            waiter.memory = waiter.memory.map(|it| crate::WantedMemory { domain: 9, lacking, ..it });
        }
        scene(700, [], &[]).beside(entry).share(person(LATE).up_to(9)).unwrap().0
    };
    assert_eq!([[false, false], [true, false]].map(left), [8, 9]);
}

#[test]
fn uses_are_measured_only_where_they_could_change_the_answer() {
    let needs = |ask: Ask| unmeasured(700, [promising(1, 300, &[]), untied(0, 50)]).needs(ask);
    let by_size = [250, 251, 550, 551].map(|bytes| needs(person(1).memory(bytes)));
    assert_eq!(by_size, [None, Some(Input::Uses), Some(Input::Uses), None]);
    assert_eq!(needs(person(1).memory(551).at_once()), Some(Input::Uses), "a refusal says how much is free");
    assert_eq!(unmeasured(700, [untied(0, 50)]).needs(person(1).memory(551).at_once()), None);
    let full = || unmeasured(900, [promising(1, 500, &[])]);
    assert_eq!([400, 401].map(|bytes| full().needs(person(1).memory(bytes))), [Some(Input::Uses), None]);
    assert_eq!(full().beside(large(800)).needs(person(LATE).memory(1)), Some(Input::Uses));
    assert_eq!(full().and_elsewhere(large(850)).needs(person(LATE).memory(1)), Some(Input::Uses));
    assert_eq!(full().and_elsewhere(large(100)).needs(person(LATE).memory(1)), None);
    assert_eq!(full().and_elsewhere(large(100)).needs(person(LATE).memory(301)), None);
}

#[test]
fn shared_pages_are_divided_only_where_they_could_make_it_fit() {
    let uses =
        Uses::of([(Process { pid: 1, start: 5 }, Footprint { least: 100, most: 150, spike: 0 }, None)]);
    let scene = scene(700, [promising(1, 300, &[])], &[]).measured(uses).unread(&[Input::SharedPages]);
    let needs = [400, 401, 450, 451].map(|bytes| scene.needs(person(1).memory(bytes)));
    assert_eq!(needs, [None, Some(Input::SharedPages), Some(Input::SharedPages), None]);
}

#[test]
fn cgroups_are_searched_only_for_a_request_that_lacks_memory() {
    let cgroups = vec![Cgroup { id: 3, memory: Some(Memory { available: 500, total: 500 }) }];
    let beside = |located: &[_]| {
        let limits =
            Limits { cgroups: cgroups.clone(), located: located.iter().copied().collect(), ..machine(1000) };
        let entry = changed(holding([untied(0, 100)]), |it| it.cgroups = vec![9]);
        Scene::new(9).under(limits).and_elsewhere(entry).unread(&[Input::Cgroups])
    };
    assert_eq!(
        [350, 351].map(|bytes| beside(&[]).needs(person(1).memory(bytes))),
        [None, Some(Input::Cgroups)]
    );
    assert_eq!([true, false].map(|binds| most(&beside(&[((3, 9), binds)]))), [350, 450]);
}

proptest! {
    #![proptest_config(cases(500))]

    #[test]
    fn whatever_is_admitted_can_all_reach_its_memory_above_the_floor(
        ungated in 0..500u64,
        steps in prop::collection::vec((1..400u64, 0..=100u64, any::<prop::sample::Index>(), any::<bool>()), 1..12),
    ) {
        // Each job's pid, memory and use, and whether that can be measured.
        let mut jobs: Vec<(u32, u64, u64, bool)> = Vec::new();
        for (pid, (bytes, percent, changing, is_measured)) in (1..).zip(steps) {
            if !jobs.is_empty() {
                let job = changing.get_mut(&mut jobs);
                job.2 = job.1 * percent / 100;
            }
            let slots = jobs.iter().map(|job| promising(job.0, job.1, &[])).collect();
            let uses: Vec<_> = jobs.iter().filter(|job| job.3).map(|job| (job.0, job.2)).collect();
            let available = 1000 - ungated - jobs.iter().map(|job| job.2).sum::<u64>();
            let held = Entry { slots: Some(slots), ..Entry::default() };
            let goes = scene(available, [], &uses).and_elsewhere(held).goes(person(1).memory(bytes));
            let could = ungated + jobs.iter().map(|job| job.1).sum::<u64>() + bytes <= 900;
            prop_assert!(could || !goes);
            prop_assert!(!could || goes || uses.len() < jobs.len());
            jobs.extend(goes.then_some((pid, bytes, 0, is_measured)));
        }
    }
}

/// What had to be free for it, and what it promises.
fn sizes(scene: &Scene, sizing: Sizing, bytes: u64) -> Option<(u64, u64)> {
    scene.promise(person(LATE).sized(sizing, bytes)).map(|it| (it.granted(), it.bytes))
}

#[test]
fn a_new_kind_takes_three_fifths_of_the_room_so_two_never_run_together() {
    assert_eq!(
        [10, 500].map(|it| sizes(&scene(600, [], &[]), Sizing::New, it)),
        [Some((300, 300)), Some((500, 500))]
    );
    let beside = |bytes| scene(520, [promising(1, bytes, &[])], &[(1, 80)]);
    assert_eq!([200, 201, 300].map(|it| sizes(&beside(it), Sizing::New, 10)), [Some((300, 300)), None, None]);
    assert_eq!(sizes(&beside(300), Sizing::Learned, 10), Some((10, 10)));
    let view = beside(300);
    let (needed, found) = shortage(&view.view(), LATE, &view.request(person(LATE).sized(Sizing::New, 10)))
        .map(|(needed, it)| (needed, it.room))
        .unwrap();
    assert_eq!((needed, found), (300, 500));
}

#[test]
fn a_learned_size_is_lowered_to_the_room_and_keeps_its_claim_to_the_rest() {
    let alone = |available, bytes| sizes(&scene(available, [], &[]), Sizing::Learned, bytes);
    assert_eq!(
        [alone(600, 700), alone(600, 5000), alone(101, 700)],
        [(500, 700), (500, 900), (1, 700)].map(Some)
    );
    assert_eq!(alone(100, 700), None, "nothing goes below the floor");
    assert_eq!(sizes(&scene(590, [promising(1, 10, &[])], &[(1, 10)]), Sizing::Learned, 700), None);
    assert_eq!(sizes(&Scene::new(1).under(Limits::default()), Sizing::New, 5000), Some((5000, 5000)));
}

#[test]
fn a_size_that_depends_on_the_room_needs_a_new_measurement() {
    let scene = unmeasured(600, [promising(1, 10, &[])]);
    let needs = |sizing, bytes| scene.needs(person(LATE).sized(sizing, bytes));
    assert_eq!([needs(Sizing::New, 10), needs(Sizing::Learned, 501)], [Some(Input::Uses); 2]);
    assert_eq!(needs(Sizing::Learned, 490), None);
    assert_eq!(unmeasured(600, []).needs(person(LATE).sized(Sizing::New, 10)), None);
    let fits_exactly = unmeasured(600, []).measured(using(&[]));
    assert_eq!(fits_exactly.needs(person(LATE).sized(Sizing::Learned, 500)), None);
}

#[test]
fn what_a_slot_used_when_it_was_measured_is_room_once_it_has_ended() {
    assert_eq!(sizes(&scene(500, [], &[(1, 100)]), Sizing::New, 10), Some((300, 300)));
}

#[test]
fn a_new_waiter_of_any_pool_is_left_its_part_of_the_room() {
    let (new, holder) = (person(1000).sized(Sizing::New, 10), [promising(1, 250, &[])]);
    let base = || scene(600, holder.clone(), &[]);
    assert_eq!(most(&base().beside(waiting(&[new], &[]))), 200);
    assert_eq!(most(&base().and_elsewhere(waiting(&[new], &[]))), 200);
    let published = |scene: Scene| {
        scene.queued(&[new]).turns().queued_for_memory[0].memory.map(|it| (it.sizing, it.bytes))
    };
    assert_eq!(published(base()), Some((Sizing::New, 10)));
    assert_eq!(published(base().inside(&[1])), Some((Sizing::Declared, 50)), "less what it can borrow");
}
