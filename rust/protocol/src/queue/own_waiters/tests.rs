//! One gate's queue, beside a snapshot of the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::task::Wake;

use super::*;
use crate::budget::TOKEN;
use crate::fixtures::{SECOND, at_ms, attempt_at, idle, weighing};
use crate::{
    Ask, Budget, Checkpoint, Entry, Header, Intent, Mode, OwnerId, Peer, RequestOptions, Snapshot, State,
};

#[derive(Default)]
struct Count(AtomicU32);

impl Wake for Count {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

fn request(since_ms: u64, charge: Charge) -> Request {
    let intent = (charge == Charge::Automatic).then_some(Intent::Automation);
    let options = RequestOptions { intent, wait: Some(true), ..RequestOptions::default() };
    Request { options, since: at_ms(since_ms).instant }
}

fn attempt(since_ms: u64, charge: Charge) -> Attempt<'static> {
    Attempt { ask: request(since_ms, charge).ask(charge, Instant(0)), ..attempt_at(at_ms(since_ms)) }
}

/// Its ticket is its `since_ms`.
fn waiting(since_ms: u64, charge: Charge, awaiting: WaitReason) -> Waiting {
    Waiting::new(
        since_ms,
        request(since_ms, charge),
        &attempt(since_ms, charge),
        awaiting,
        None,
        Waker::noop().clone(),
    )
}

fn queue(waiters: &[(u64, Charge)]) -> Queue {
    let mut queue = Queue::default();
    waiters
        .iter()
        .for_each(|(since_ms, charge)| assert!(queue.insert(waiting(*since_ms, *charge, WaitReason::Cap))));
    queue
}

/// A gate with a cap of 2 for each list of waiters.
fn others(gates: &[&[(u64, Charge)]]) -> Snapshot<()> {
    let mut snapshot = Snapshot::default();
    for waiters in gates {
        let (waiters, budget) = (queue(waiters).front(), Some(Budget::default()));
        let header = Header { waiters, limit: Some(2), budget, ..Header::default() };
        let mut peer = Peer::new(OwnerId::Plain { pid: 7 }, ());
        peer.replace_entry(Some(Entry { header, ..Entry::default() }), || Instant(0));
        snapshot.peers.push(peer);
    }
    snapshot.recount();
    snapshot
}

fn using(in_use: u32) -> Conditions {
    Conditions { usage: weighing(in_use), ..idle(2) }
}

fn judge(own: &Queue, others: &mut Snapshot<()>, attempt: Attempt<'_>, real: Conditions) -> (bool, bool) {
    let Judgement { verdict, is_behind, .. } = own.judge(&attempt, real, || others.rivals(None, attempt.now));
    (verdict.is_go(), is_behind)
}

fn take_turns(own: &mut Queue, others: &mut Snapshot<()>, real: Conditions, now_ms: u64) -> Turns {
    let mut turns = Turns::default();
    own.take_turns(real, others.rivals(None, at_ms(now_ms)), |_| false, at_ms(now_ms).instant, &mut turns);
    turns
}

const PERSON: Charge = Charge::Interactive;
const ROBOT: Charge = Charge::Automatic;
const GOES: (bool, bool) = (true, false);
const IS_BEHIND: (bool, bool) = (false, true);
const WAITS: (bool, bool) = (false, false);

#[test]
fn people_go_before_automatic_work_and_then_the_oldest_whichever_gate_has_it() {
    for (ahead, since_ms, charge, expected) in [
        ((5, PERSON), 6, PERSON, IS_BEHIND),
        ((5, PERSON), 5, PERSON, GOES),
        ((5, PERSON), 4, ROBOT, IS_BEHIND),
        ((5, ROBOT), 6, PERSON, GOES),
        ((5, ROBOT), 6, ROBOT, IS_BEHIND),
    ] {
        for (own, mut others) in [(queue(&[ahead]), others(&[])), (queue(&[]), others(&[&[ahead], &[]]))] {
            assert_eq!(judge(&own, &mut others, attempt(since_ms, charge), using(1)), expected, "{ahead:?}");
            assert_eq!(judge(&own, &mut others, attempt(since_ms, charge), using(0)), GOES);
            assert_eq!(judge(&own, &mut others, attempt(since_ms, charge), using(2)), WAITS);
        }
    }
    let (own, mut others) = (queue(&[(2, PERSON)]), others(&[&[(1, PERSON), (9, PERSON)]]));
    assert_eq!(judge(&own, &mut others, attempt(3, PERSON), using(0)), IS_BEHIND);
    assert_eq!(judge(&own, &mut others, attempt(3, PERSON), Conditions { limit: 3, ..using(0) }), GOES);
}

#[test]
fn a_waiter_is_judged_by_its_own_gates_budget_and_mode() {
    let mut others = others(&[&[(1, ROBOT)], &[(2, ROBOT)]]);
    others.peers[0].entry.header.bucket =
        Some(Checkpoint { at: at_ms(3).instant, owed: 3 * TOKEN, plain_until: 0 });
    others.peers[0].entry.header.budget = Some(Budget { burst: 1, ..Budget::default() });
    others.recount();
    assert_eq!(judge(&queue(&[]), &mut others, attempt(3, ROBOT), using(1)), GOES);
    others.peers[1].entry.header.observe = true;
    assert_eq!(judge(&queue(&[]), &mut others, attempt(3, ROBOT), using(1)), IS_BEHIND);

    let (own, resume) = (queue(&[(1, Charge::User)]), attempt(2, PERSON));
    let starting = Conditions { user_starting: 3, ..using(1) };
    assert_eq!(judge(&own, &mut self::others(&[]), resume, starting), GOES);
    assert_eq!(
        judge(&own, &mut self::others(&[]), resume, Conditions { mode: Mode::Observe, ..starting }),
        IS_BEHIND
    );
}

#[test]
fn the_gates_own_resumes_keep_back_only_its_own_resumes() {
    let starting = Conditions { user_starting: 3, ..using(1) };
    for (own, mut others) in
        [(queue(&[(1, PERSON)]), others(&[])), (queue(&[]), others(&[&[(1, Charge::User)]]))]
    {
        assert_eq!(judge(&own, &mut others, attempt(2, PERSON), starting), IS_BEHIND);
    }
}

#[test]
fn what_is_set_aside_includes_starts_tokens_and_resumes() {
    let roomy = Conditions { limit: 9, ..using(0) };
    let budget =
        |starting, burst| Conditions { budget: Budget { starting, burst, ..Budget::default() }, ..roomy };
    let woken = |charge, real| {
        take_turns(&mut queue(&[1, 2, 3, 4].map(|it| (it, charge))), &mut others(&[]), real, 5).wake.len()
    };
    assert_eq!([budget(2, 9), budget(9, 3), budget(9, 9)].map(|real| woken(ROBOT, real)), [2, 3, 4]);
    assert_eq!(
        [0, 2].map(|user_starting| woken(Charge::User, Conditions { user_starting, ..roomy })),
        [3, 1]
    );

    // Those that the budget keeps back take nothing from whoever is behind them.
    let undeclared = Attempt {
        ask: Ask { intent: None, remaining: Duration::ZERO, ..attempt(9, ROBOT).ask },
        ..attempt(9, ROBOT)
    };
    for real in [budget(1, 9), budget(9, 1)] {
        let own = queue(&[(1, ROBOT), (2, ROBOT)]);
        assert_eq!(judge(&own, &mut others(&[]), undeclared, Conditions { limit: 2, ..real }), GOES);
    }
    let own = queue(&[(1, Charge::User), (2, Charge::User)]);
    assert_eq!(
        judge(&own, &mut others(&[]), attempt(3, PERSON), Conditions { user_starting: 2, ..using(0) }),
        GOES
    );
}

#[test]
fn a_waiter_is_woken_once_and_holds_up_nobody_after_a_second() {
    let (mut own, mut others) = (queue(&[(1, PERSON)]), others(&[&[(0, PERSON), (2, PERSON)]]));
    own.insert(std::thread::spawn(|| waiting(3, PERSON, WaitReason::Cap)).join().unwrap());
    let full = take_turns(&mut own, &mut others, using(2), 10);
    assert_eq!((full.wake.len(), full.is_behind, full.changed, full.has_woken), (0, false, false, false));
    others.peers.clear();
    for (now_ms, expected) in [(10, (1, true, false)), (1009, (0, true, false)), (1010, (1, false, true))] {
        let turns = take_turns(&mut own, &mut others, using(1), now_ms);
        assert_eq!((turns.wake.len(), turns.is_behind, turns.changed), expected, "at {now_ms}");
    }
    let published: Vec<_> = own.front().iter().map(|it| (it.since, it.blocked_locally)).collect();
    assert_eq!(published, [(at_ms(3).instant, false), (at_ms(1).instant, true)]);
}

#[test]
fn the_waiters_of_a_stuck_thread_are_passed_together() {
    let mut own = queue(&[(1, PERSON), (3, PERSON)]);
    for (now_ms, is_passed) in [(10, false), (1010, true)] {
        assert!(take_turns(&mut own, &mut others(&[]), using(1), now_ms).has_woken);
        assert_eq!(own.front().iter().map(|it| it.blocked_locally).collect::<Vec<_>>(), [is_passed; 2]);
    }
}

#[test]
fn a_waiter_that_is_heavier_than_the_cap_is_woken_and_one_for_a_token_is_timed() {
    let lowered = Conditions { limit: 0, ..using(0) };
    assert_eq!(take_turns(&mut queue(&[(1, PERSON)]), &mut others(&[]), lowered, 2).wake.len(), 1);
    let turns = take_turns(
        &mut queue(&[(1, ROBOT)]),
        &mut others(&[]),
        Conditions { owed: 3 * TOKEN, ..using(0) },
        2,
    );
    assert_eq!(turns.next_chance.map(|wait| wait.as_millis()), Some(SECOND.as_millis()));
}

#[test]
fn a_gate_in_the_way_is_skipped_when_it_is_stopped_or_has_left_its_turn_for_a_second() {
    let look = |others: &mut Snapshot<()>, state, in_use, now_ms| {
        take_turns(&mut queue(&[(1, PERSON)]), others, using(in_use), now_ms);
        assert_eq!(others.peers[0].fairness.is_in_the_way(), in_use < 2);
        others.peers[0].fairness.skip_if_absent(state, at_ms(now_ms).instant);
    };
    let in_line =
        |others: &Snapshot<()>, times: [u64; 2]| times.map(|ms| others.gates_in_line(at_ms(ms).instant));
    let mut stopped = others(&[&[(0, PERSON)], &[]]);
    look(&mut stopped, State::Stopped, 2, 10);
    assert_eq!(in_line(&stopped, [10, 11]), [1, 1]);
    look(&mut stopped, State::Stopped, 1, 10);
    assert_eq!(in_line(&stopped, [259, 260]), [0, 1]);

    let mut hung = others(&[&[(0, PERSON)]]);
    look(&mut hung, State::Running, 1, 10);
    hung.peers[0].fairness.restart_timeout(at_ms(20).instant);
    look(&mut hung, State::Running, 1, 1019);
    assert_eq!(in_line(&hung, [1019, 1020]), [1, 1]);
    look(&mut hung, State::Running, 1, 1020);
    assert_eq!(in_line(&hung, [11_019, 11_020]), [0, 1]);
    let mut entry = hung.peers[0].entry.clone();
    for expected in [0, 1] {
        hung.peers[0].replace_entry(Some(entry.clone()), || Instant(0));
        assert_eq!(in_line(&hung, [1020, 1021]), [expected; 2], "only a new version shows that it lives");
        entry.header.updated = Instant(1);
    }
}

#[test]
fn a_place_is_kept_moved_and_given_up() {
    let mut own = queue(&[(1, PERSON), (2, Charge::User)]);
    assert!(
        !own.insert(waiting(1, PERSON, WaitReason::Live))
            && own.insert(waiting(1, PERSON, WaitReason::Pressure))
    );
    assert_eq!((own.len(), own.has_automatic(), own.choose_pressure_reader().is_some()), (2, false, false));
    let spent = |request: &Request| if request.since == at_ms(2).instant { ROBOT } else { PERSON };
    assert_eq!([own.recharge(spent), own.recharge(spent), own.has_automatic()], [true, false, true]);
    assert_eq!([(); 2].map(|()| own.choose_pressure_reader().is_some()), [true, false]);
    assert!(own.remove(2).is_some() && !own.is_empty());
    assert!(own.remove(1).is_some() && own.is_empty());

    let woken = Arc::<Count>::default();
    (0..100).for_each(|since| {
        _ = own.insert(Waiting { waker: woken.clone().into(), ..waiting(since, PERSON, WaitReason::Cap) })
    });
    assert_eq!(own.front().len(), 64);
    own.into_wakers().for_each(Waker::wake);
    assert_eq!(woken.0.load(SeqCst), 100);
}

#[test]
fn an_elastic_request_leaves_each_other_waiter_its_least_where_both_fit() {
    let weight = |own: &Queue, theirs: &[(u64, u32)], max_weight| {
        let mut others = others(&[&theirs.iter().map(|(since, _)| (*since, PERSON)).collect::<Vec<_>>()]);
        let header = &mut others.peers[0].entry.header;
        header.waiters.iter_mut().zip(theirs).for_each(|(waiter, (_, weight))| waiter.weight = *weight);
        header.limit = Some(8);
        let (attempt, real) =
            (Attempt { max_weight, ..attempt(5, PERSON) }, Conditions { limit: 8, ..using(1) });
        own.largest_weight(5, &attempt, real, others.rivals(None, attempt.now))
    };
    let alone = queue(&[(5, PERSON)]);
    assert_eq!((weight(&alone, &[], 9), weight(&alone, &[], 3)), (7, 3));
    assert_eq!(weight(&alone, &[(4, 2), (6, 1)], 9), 4);
    assert_eq!(weight(&alone, &[(6, 7), (7, 2), (8, 5)], 9), 5);
    assert_eq!(weight(&queue(&[(4, PERSON), (5, PERSON), (6, PERSON)]), &[(7, 5)], 9), 5);
}

#[test]
fn elastic_waiters_get_the_same_whichever_looks_first() {
    let weight = |since, more| {
        let mut others = others(&[&[(5, PERSON)]]);
        others.peers[0].entry.header.waiters[0].more = more;
        others.peers[0].entry.header.limit = Some(8);
        let attempt = Attempt { max_weight: 8, ..attempt(since, PERSON) };
        let real = Conditions { limit: 8, ..using(0) };
        Queue::default().largest_weight(1, &attempt, real, others.rivals(None, attempt.now))
    };
    assert_eq!([weight(4, 7), weight(6, 7), weight(6, 2)], [7, 1, 5]);
    let elastic = Attempt { max_weight: 8, ..attempt(5, PERSON) };
    let request = Request { options: RequestOptions::default(), since: elastic.since };
    assert_eq!(
        Waiting::new(1, request, &elastic, WaitReason::Cap, None, Waker::noop().clone()).waiter.more,
        7
    );
}

#[test]
fn a_waiter_that_can_borrow_is_woken_only_if_room_is_what_it_lacks() {
    for (charge, owed, woken) in [(PERSON, 0, 1), (ROBOT, 3 * TOKEN, 0)] {
        let (mut own, mut turns) = (queue(&[(1, charge)]), Turns::default());
        own.take_turns(Conditions { owed, ..using(2) }, Vec::new(), |_| true, Instant(0), &mut turns);
        assert_eq!((turns.wake.len(), own.first_since()), (woken, Some(at_ms(1).instant)));
    }
}

#[test]
fn a_waiters_place_is_behind_those_who_rank_before_it() {
    let others = others(&[&[(1, PERSON), (5, PERSON), (9, PERSON)], &[(2, ROBOT), (3, PERSON), (4, PERSON)]]);
    assert_eq!(others.waiters_before(&queue(&[(5, PERSON)]).front()[0]), 3);
    assert!(others.anyone_waits() && !Snapshot::<()>::default().anyone_waits());
}

fn needing_memory(since_ms: u64, domain: u64, awaiting: WaitReason) -> Waiting {
    let (request, need) = (request(since_ms, PERSON), Some(Need { bytes: 1, domain }));
    Waiting::new(since_ms, request, &attempt(since_ms, PERSON), awaiting, need, Waker::noop().clone())
}

#[test]
fn only_the_first_waiter_for_memory_looks_for_it_four_times_a_second() {
    let (mut own, mut others) = (queue(&[]), others(&[]));
    assert!(
        own.insert(needing_memory(10, 0, WaitReason::Memory))
            && own.insert(needing_memory(20, 0, WaitReason::Memory))
    );
    assert!(!own.insert(needing_memory(20, 0, WaitReason::Memory)));
    let mut look = |own: &mut Queue, now_ms| {
        let turns = take_turns(own, &mut others, using(0), now_ms);
        (turns.wake.len(), turns.next_chance.map(|it| it.as_millis()), turns.changed)
    };
    assert_eq!(look(&mut own, 259), (0, Some(1), false));
    assert_eq!(look(&mut own, 260), (1, None, false));
    assert_eq!(look(&mut own, 900), (0, None, false));
    own.remove(10);
    own.look_for_memory_at_once();
    assert_eq!(look(&mut own, 21), (1, None, false));
}

#[test]
fn a_waiter_gathers_memory_only_while_it_could_have_a_slot_and_is_not_stuck() {
    let (mut own, mut others) = (queue(&[(5, PERSON)]), others(&[]));
    own.insert(needing_memory(10, 0, WaitReason::Memory));
    let mut gathering = |in_use, now_ms| {
        let changed = take_turns(&mut own, &mut others, using(in_use), now_ms).changed;
        (own.gathering().len(), changed)
    };
    assert_eq!([gathering(0, 20), gathering(1, 20), gathering(0, 20)], [(1, false), (0, true), (1, true)]);
    assert_eq!(gathering(0, 5000), (0, true));
}

#[test]
fn a_request_learns_who_ahead_of_it_has_a_slot_and_needs_memory() {
    let mut own = queue(&[(1, PERSON)]);
    (2..40).for_each(|since_ms| _ = own.insert(needing_memory(since_ms, 0, WaitReason::Memory)));
    assert_eq!(own.judge(&attempt(4, PERSON), idle(9), Vec::new).needing_memory.len(), 2);
    assert!(take_turns(&mut own, &mut others(&[]), idle(99), 40).is_kept_for_memory);
    assert!(!take_turns(&mut queue(&[(1, PERSON)]), &mut others(&[]), idle(99), 40).is_kept_for_memory);
    assert_eq!((own.gathering().len(), own.front().len()), (32, 1 + 31));
}

fn of_client(since_ms: u64, client: i64) -> Request {
    let plain = request(since_ms, PERSON);
    Request { options: RequestOptions { client: Some(client), ..plain.options }, ..plain }
}

/// Its ticket is its `since_ms`.
fn enqueue(own: &mut Queue, since_ms: u64, client: i64) {
    let request = of_client(since_ms, client);
    let attempt = Attempt { since: own.place_of(since_ms, &request), ..attempt(since_ms, PERSON) };
    own.insert(Waiting::new(since_ms, request, &attempt, WaitReason::Cap, None, Waker::noop().clone()));
}

/// Returns whether another got a place.
fn leave(own: &mut Queue, ticket: Ticket, client: i64, served_ms: Option<u64>) -> bool {
    let place = own.remove(ticket).expect("a waiter").place();
    own.pass_turn(ticket, &of_client(ticket, client), place, served_ms.map(|ms| at_ms(ms).instant))
}

fn in_ms(waiters: impl IntoIterator<Item = Waiter>) -> Vec<u64> {
    waiters.into_iter().map(|waiter| waiter.since.0 / 1_000_000).collect()
}

fn by_when_made(own: &Queue) -> Vec<u64> {
    in_ms(own.described().into_iter().map(|it| it.waiter))
}

#[test]
fn each_client_has_one_place_which_goes_to_the_end_when_it_is_served_and_not_when_it_gives_up() {
    let mut own = Queue::new(Order::Turns);
    [(1, 7), (2, 7), (3, 7), (4, 7), (5, 8), (1, 7), (3, 7)]
        .into_iter()
        .for_each(|(ms, it)| enqueue(&mut own, ms, it));
    assert_eq!((in_ms(own.front()), own.len()), (vec![1, 5], 5));
    assert!(!leave(&mut own, 2, 7, None));
    assert!(leave(&mut own, 1, 7, Some(50)));
    assert_eq!((in_ms(own.front()), by_when_made(&own)), (vec![5, 50], vec![5, 3, 4]));
    assert!(leave(&mut own, 3, 7, None) && !leave(&mut own, 5, 8, Some(60)));
    enqueue(&mut own, 70, 8);
    assert_eq!((in_ms(own.front()), by_when_made(&own)), (vec![50, 70], vec![4, 70]));
}

#[test]
fn backlogs_go_round_by_round_and_a_new_one_starts_at_the_present_round() {
    let mut own = Queue::new(Order::Turns);
    (1..=6).for_each(|ms| enqueue(&mut own, ms, 7));
    (1..=3).for_each(|ms| assert!(leave(&mut own, ms, 7, Some(10))));
    (11..=14).for_each(|ms| enqueue(&mut own, ms, 8));
    assert_eq!(by_when_made(&own), [4, 11, 5, 12, 6, 13, 14]);
    let place = |ticket| own.place_of(ticket, &of_client(20, 7)).0 - (1 << 63);
    assert_eq!([place(20), place((1 << 24) + 21)], [(6 << 24) + 20, (6 << 24) + 21]);
}

#[test]
fn waiters_are_described_only_where_the_header_does_not_say_it_all() {
    let labelled = Waiting { label: Some("job".into()), ..waiting(1, PERSON, WaitReason::Cap) };
    let said = [waiting(1, PERSON, WaitReason::Cap), labelled, waiting(1, ROBOT, WaitReason::Pressure)].map(
        |waiting| {
            let mut own = Queue::default();
            own.insert(waiting);
            own.described().pop().map(|it| (it.label, it.reason))
        },
    );
    assert_eq!(said, [None, Some((Some("job".into()), None)), Some((None, Some("pressure".into())))]);
}

#[test]
fn a_waiter_that_is_held_for_another_reason_is_news() {
    let mut own = Queue::default();
    let options = RequestOptions { defers: false, ..request(1, ROBOT).options };
    own.insert(Waiting {
        request: Request { options, ..request(1, ROBOT) },
        ..waiting(1, ROBOT, WaitReason::Pressure)
    });
    let paused = Conditions { paused: Some(crate::Paused::Gate), ..using(0) };
    assert_eq!(
        [2, 3].map(|now_ms| take_turns(&mut own, &mut others(&[]), paused, now_ms).changed),
        [true, false]
    );
    assert_eq!(own.described()[0].reason.as_deref(), Some("paused"));
}

#[test]
fn a_waiter_is_asleep_until_something_wakes_it_and_a_rival_that_could_go_has_an_unused_turn() {
    let (mut own, mut rivals) = (queue(&[(2, PERSON), (3, ROBOT), (4, ROBOT)]), others(&[&[(1, PERSON)]]));
    assert_eq!(
        ([2, 3, 9].map(|it| own.is_asleep(it)), rivals.peers[0].fairness.has_unused_turn()),
        ([true, true, false], false)
    );
    take_turns(&mut own, &mut rivals, using(0), 5);
    own.choose_pressure_reader();
    assert_eq!(
        ([2, 3, 4].map(|it| own.is_asleep(it)), rivals.peers[0].fairness.has_unused_turn()),
        ([false, false, true], true)
    );
}
