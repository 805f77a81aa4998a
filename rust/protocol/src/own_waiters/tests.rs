use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::task::Wake;

use super::*;
use crate::fixtures::{Ask, at_ms, person, robot};
use crate::{Paused, WantedMemory};

const GO: Verdict = Verdict::Go { spends_token: false };
const BOUNDS: Bounds = Bounds {
    limit: 9,
    items: None,
    memory: WantedMemory { bytes: 0, sizing: Sizing::Declared, domain: 0, most: None, lacking: false },
};

fn at(ms: u64) -> Instant {
    at_ms(ms).instant
}

fn enqueue(own: &mut OwnWaiters, submission: Submission, charge: Charge, reason: WaitReason) {
    let request = submission.options.request(own.rank_of(&submission, charge), charge, TURN_TIMEOUT, BOUNDS);
    own.enqueue(&submission, &request, reason);
}

fn add(own: &mut OwnWaiters, ask: Ask, reason: WaitReason) {
    enqueue(own, ask.submission(), ask.charge, reason);
}

fn queue(order: Order, asks: &[Ask]) -> OwnWaiters {
    let mut own = OwnWaiters::new(order);
    asks.iter().for_each(|ask| add(&mut own, *ask, WaitReason::Cap));
    own
}

fn in_ms(waiters: impl IntoIterator<Item = Waiter>) -> Vec<u64> {
    waiters.into_iter().map(|waiter| waiter.since.0 / 1_000_000).collect()
}

fn by_when_made(own: &OwnWaiters) -> Vec<u64> {
    in_ms(own.described(None).into_iter().map(|it| it.waiter))
}

fn is_news(own: &mut OwnWaiters, change: impl FnOnce(&mut OwnWaiters)) -> bool {
    let before = own.version();
    change(own);
    assert!(own.version() >= before);
    own.version() != before
}

#[test]
fn people_come_first_and_those_that_are_blocked_last() {
    let mut own = queue(Order::Oldest, &[robot(1), person(3), person(2), person(4)]);
    add(&mut own, person(3), WaitReason::UserStarting);
    assert_eq!((in_ms(own.front(None)), in_ms(own.front(Some(4)))), (vec![2, 4, 1, 3], vec![2, 1, 3]));
    assert_eq!([None, Some(4), Some(5)].map(|claimed| own.len_without(claimed)), [4, 3, 4]);
    assert_eq!((own.is_empty(), own.has_automatic(), own.needs_polling()), (false, true, true));
    let own = queue(Order::Oldest, &[person(1)]);
    assert_eq!((own.has_automatic(), own.needs_polling()), (false, false));
}

#[test]
fn the_version_rises_with_each_change_that_others_can_see_and_with_no_other() {
    let own = &mut queue(Order::Oldest, &[robot(1).memory(5), person(2)]);
    let [pressure, paused] = [WaitReason::Pressure, WaitReason::Resume(Paused::Gate)].map(Verdict::Wait);
    assert!(!is_news(own, |own| add(own, person(2), WaitReason::Live)));
    assert!(is_news(own, |own| add(own, robot(1).memory(5), WaitReason::Memory)));
    assert!(own.front(None)[1].memory.unwrap().lacking);
    let turns = [(GO, true), (GO, false), (pressure, false), (pressure, false), (paused, false), (GO, false)];
    let news = turns.map(|(verdict, lacks)| is_news(own, |own| _ = own.note_turn(1, verdict, lacks, at(0))));
    assert_eq!(news, [false, true, true, false, true, true]);
    assert_eq!([2, 2].map(|id| is_news(own, |own| _ = own.remove(id, None))), [true, false]);
    assert!(is_news(own, |own| _ = own.clear()) && own.is_empty());
}

#[test]
fn a_waiter_is_woken_once_for_each_turn() {
    let mut own = queue(Order::Oldest, &[person(1), person(2)]);
    let wakes =
        [GO, GO, Verdict::Wait(WaitReason::Cap), GO].map(|it| own.note_turn(1, it, false, at(0)).is_some());
    assert_eq!((wakes, own.needs_polling()), ([true, false, false, true], true));
    assert_eq!([1, 2, 3].map(|id| own.is_asleep(id)), [false, true, false]);
    assert_eq!([3, 2].map(|ms| own.waker_at(person(ms).rank(), at(0)).is_some()), [false, true]);
    assert!(!own.is_asleep(2));
}

#[test]
fn the_waiters_of_a_thread_that_leaves_a_turn_for_a_second_hold_up_nobody() {
    let own = &mut queue(Order::Oldest, &[person(1), person(2)]);
    thread::scope(|scope| _ = scope.spawn(|| add(own, person(3), WaitReason::Cap)));
    own.note_turn(1, GO, false, at(10));
    let active = |own: &OwnWaiters| (1..=3).filter(|id| !own.is_stuck(*id)).collect::<Vec<_>>();
    assert_eq!([1009, 1010, 1011].map(|ms| is_news(own, |own| own.mark_stuck(at(ms)))), [false, true, false]);
    own.note_turn(1, Verdict::Wait(WaitReason::Cap), false, at(1011));
    own.mark_stuck(at(1011));
    assert_eq!((active(own), in_ms(own.front(None))), (vec![3], vec![3, 1, 2]));
    add(own, person(1), WaitReason::Cap);
    own.mark_stuck(at(1012));
    assert_eq!((active(own), in_ms(own.front(None))), (vec![1, 2, 3], vec![1, 2, 3]));
}

#[test]
fn each_automatic_waiter_is_asked_once_to_read_the_pressure() {
    let mut own = queue(Order::Oldest, &[person(1), robot(2), robot(3)]);
    assert!(own.choose_pressure_reader().is_some());
    assert_eq!([1, 2, 3].map(|id| own.is_asleep(id)), [true, false, true]);
    assert_eq!([(); 2].map(|()| own.choose_pressure_reader().is_some()), [true, false]);
}

#[test]
fn a_waiter_whose_charge_changes_moves() {
    let own = &mut queue(Order::Oldest, &[person(1).weight(2), person(2)]);
    let spent = |it: &RequestOptions| if it.weight == 2 { Charge::Automatic } else { Charge::Interactive };
    assert_eq!([(); 2].map(|()| is_news(own, |own| own.recharge(spent))), [true, false]);
    assert_eq!(in_ms(own.front(None)), [2, 1]);
}

#[derive(Default)]
struct Count(AtomicU32);

impl Wake for Count {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

#[test]
fn only_the_front_is_published_and_all_are_woken_at_the_end() {
    for (memory, published) in [(None, 64), (Some(1), 32)] {
        let (mut own, woken) = (OwnWaiters::default(), Arc::<Count>::default());
        for ask in (0..100).map(|ms| person(ms).with(|it| it.memory = memory)) {
            let submission = Submission { waker: woken.clone().into(), ..ask.submission() };
            enqueue(&mut own, submission, ask.charge, WaitReason::Cap);
        }
        assert_eq!(own.front(None).len(), published);
        own.clear().into_iter().for_each(Waker::wake);
        assert_eq!(woken.0.load(SeqCst), 100);
    }
}

#[test]
fn waiters_are_described_only_where_the_header_does_not_say_it_all() {
    let said = |label: Option<&str>, reason| {
        let mut own = OwnWaiters::default();
        enqueue(
            &mut own,
            Submission { label: label.map(Into::into), ..robot(1).submission() },
            Charge::Automatic,
            reason,
        );
        own.described(None).pop().map(|it| (it.label, it.reason))
    };
    assert_eq!(said(None, WaitReason::Cap), None);
    assert_eq!(said(Some("job"), WaitReason::Cap), Some((Some("job".into()), None)));
    assert_eq!(said(None, WaitReason::Pressure), Some((None, Some("pressure".into()))));
}

fn of_client(made_ms: u64, client: i64) -> Ask {
    person(made_ms).with(|it| it.client = Some(client))
}

#[test]
fn each_client_has_one_place_which_goes_to_the_end_when_it_is_served_and_not_when_it_gives_up() {
    let asks =
        [(1, 7), (2, 7), (3, 7), (4, 7), (5, 8), (1, 7), (3, 7)].map(|(ms, client)| of_client(ms, client));
    let mut own = queue(Order::Turns, &asks);
    assert_eq!((in_ms(own.front(None)), own.len_without(None)), (vec![1, 5], 5));
    assert!(!own.remove(2, None));
    assert!(own.remove(1, Some(at(50))));
    assert_eq!((in_ms(own.front(None)), by_when_made(&own)), (vec![5, 50], vec![5, 3, 4]));
    assert!(own.remove(3, None) && !own.remove(5, Some(at(60))));
    add(&mut own, of_client(70, 8), WaitReason::Cap);
    assert_eq!((in_ms(own.front(None)), by_when_made(&own)), (vec![50, 70], vec![4, 70]));
}

#[test]
fn backlogs_go_round_by_round_and_a_new_one_starts_at_the_present_round() {
    let mut own = queue(Order::Turns, &[1, 2, 3, 4, 5, 6].map(|ms| of_client(ms, 7)));
    (1..=3).for_each(|id| assert!(own.remove(id, Some(at(10)))));
    (11..=14).for_each(|ms| add(&mut own, of_client(ms, 8), WaitReason::Cap));
    assert_eq!(by_when_made(&own), [4, 11, 5, 12, 6, 13, 14]);
    let place = |id| own.rank_of(&of_client(id, 7).submission(), Charge::Interactive).since.0 - (1 << 63);
    assert_eq!([place(20), place((1 << 24) + 21)], [(6 << 24) + 20, (6 << 24) + 21]);
}

#[test]
fn a_new_size_reaches_the_waiters_of_its_kind_and_is_published_only_if_it_differs() {
    let mut waiters = OwnWaiters::new(Order::Oldest);
    for (made, kind) in [(1, Some("a")), (2, Some("b")), (3, None)] {
        let ask = person(made).memory(5);
        let submission = Submission { kind: kind.map(Into::into), ..ask.submission() };
        waiters.enqueue(&submission, &ask.request(9, WantedMemory::default()), WaitReason::Memory);
    }
    assert_eq!(waiters.kinds().collect::<Vec<_>>(), ["a", "b"]);
    let (estimate, before) = (Estimate { peak: Some(4 << 30), runs: 3 }, waiters.version());
    (0..3).for_each(|_| waiters.resize("a", estimate));
    let size = |memory: Option<WantedMemory>| memory.map(|it| (it.bytes, it.sizing)).unwrap();
    let expected = [(5 << 30, Sizing::Learned), (5, Sizing::Declared), (5, Sizing::Declared)];
    assert_eq!(waiters.front(None).iter().map(|it| size(it.memory)).collect::<Vec<_>>(), expected);
    assert_eq!(
        waiters.requests(BOUNDS, Instant(0)).map(|(_, it)| size(it.memory())).collect::<Vec<_>>(),
        expected
    );
    assert_eq!(waiters.version(), before + 1);
}
