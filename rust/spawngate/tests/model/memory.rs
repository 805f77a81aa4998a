//! The queue for memory over two pools, in virtual time. The machine has 9 bytes, and no floor.

use std::io::ErrorKind;
use std::time::Duration;

use spawngate::{Blocking, Error, Gate, Level, Options, Outcome, SlotId, Tie};
use spawngate_protocol::{Intent, RequestOptions, WaitReason};
use spawngate_system::Events;

use crate::daemon::{CHANGE, Daemon, Request};
use crate::host::Call;
use crate::machine::{Life, Machine, Op, Who};
use crate::pool::{MILLISECOND, Pool, SECOND, queued, take, wait};
use crate::solo::{Solo, Use};
use crate::witness::Terms;

const TOTAL: u64 = 9;
const STEP: Duration = Duration::from_millis(50);

fn pools(limit: u32) -> Pool {
    let terms = Terms { memory: Some(TOTAL), ..Terms::cap(limit) };
    Pool { solo: Solo::new(Machine::new(terms)), options: terms.options() }
}

fn join_other(pool: &Pool) -> Daemon {
    pool.solo.join(Options { pool: "other".into(), ..pool.options.clone() })
}

fn needing(bytes: u64) -> RequestOptions {
    RequestOptions { memory: Some(bytes), ..queued() }
}

/// Each is a little younger than the last. Other pools learn of it from its keeper.
fn wait_for(pool: &Pool, gate: &Daemon, bytes: u64, awaited: WaitReason) -> Request {
    pool.pass(MILLISECOND);
    let (request, reason, _) = wait(gate, needing(bytes));
    assert_eq!((reason, gate.tick(CHANGE).wake), (awaited, vec![]));
    request
}

/// Plays keepers and waiters for at most `span`, the last of them first. Returns who was granted first.
fn first_to_go(
    pool: &Pool,
    waiters: &mut [(&Daemon, &mut Request)],
    span: Duration,
) -> Option<(usize, SlotId)> {
    for _ in 0..span.as_millis() / STEP.as_millis() {
        pool.pass(STEP);
        for (position, (gate, request)) in waiters.iter_mut().enumerate().rev() {
            if gate.tick(CHANGE).wake.contains(&request.ticket)
                && let Ok(Outcome::Granted(id, _)) = gate.settle(request)
            {
                return Some((position, id));
            }
        }
    }
    None
}

/// A program that uses no gate.
fn hog(pool: &Pool, bytes: u64) -> Who {
    let machine = &mut *pool.solo.machine();
    let who = machine.processes.start_owner(0, machine.now);
    machine.processes[who].bytes = bytes;
    who
}

fn command(pool: &Pool, parent: Option<&Daemon>, bytes: u64) -> Daemon {
    pool.pass(MILLISECOND);
    let gate = pool.solo.command(pool.options.clone(), parent);
    gate.become_program(take(&gate, needing(bytes)).expect("room"), None);
    gate
}

#[test]
fn memory_that_comes_free_with_no_event_is_found_within_a_quarter_of_a_second() {
    let pool = pools(8);
    let (gate, hog) = (pool.join(), hog(&pool, 6));
    let waiters = [(); 3].map(|()| wait_for(&pool, &gate, 4, WaitReason::Memory));
    assert_eq!(pool.keep(&gate, 5 * SECOND), None);
    pool.solo.machine().end(hog, Life::Reaped);
    pool.pass(250 * MILLISECOND);
    assert_eq!(gate.tick(Events::default()).wake, [waiters[0].ticket, waiters[1].ticket]);
}

#[test]
fn a_release_or_a_grant_in_another_pool_is_followed_at_once() {
    let pool = pools(8);
    let (holder, elder, younger) = (join_other(&pool), pool.join(), join_other(&pool));
    let held = take(&holder, needing(8)).unwrap();
    let mut waiters = [&elder, &younger].map(|gate| (gate, wait_for(&pool, gate, 4, WaitReason::Memory)));
    assert!(waiters.iter().all(|(gate, _)| gate.tick(CHANGE).wake.is_empty()));
    holder.release(&Blocking, held);
    for (gate, request) in &mut waiters {
        assert_eq!(gate.tick(CHANGE).wake, [request.ticket]);
        assert!(matches!(gate.settle(request), Ok(Outcome::Granted(..))));
    }
}

#[test]
fn younger_requests_of_another_pool_take_only_what_cannot_delay_a_waiter() {
    let pool = pools(8);
    let (holder, large, small) = (pool.join(), pool.join(), join_other(&pool));
    let held = take(&holder, needing(5)).unwrap();
    let mut first = wait_for(&pool, &large, 8, WaitReason::Memory);
    assert!(take(&small, needing(2)).is_some_and(|id| small.release(&Blocking, id)), "it does not queue");
    let mut second = wait_for(&pool, &small, 2, WaitReason::Memory);
    let mut both = [(&large, &mut first), (&small, &mut second)];
    assert_eq!(first_to_go(&pool, &mut both, 20 * SECOND), None);
    assert_eq!([2, 1, 1].map(|bytes| take(&holder, needing(bytes)).is_some()), [false, true, false]);
    holder.release(&Blocking, held);
    assert!(matches!(first_to_go(&pool, &mut both, SECOND), Some((0, _))));
}

#[test]
fn a_person_goes_before_automatic_work() {
    let pool = pools(8);
    let (robot, person, hog) = (pool.join(), join_other(&pool), hog(&pool, 8));
    let mut first = wait(&robot, RequestOptions { intent: Some(Intent::Automation), ..needing(5) }).0;
    robot.tick(CHANGE);
    let mut second = wait_for(&pool, &person, 5, WaitReason::Memory);
    pool.solo.machine().end(hog, Life::Reaped);
    let went = first_to_go(&pool, &mut [(&person, &mut second), (&robot, &mut first)], SECOND);
    assert!(matches!(went, Some((0, _))));
}

#[test]
fn a_waiter_in_a_full_pool_holds_up_no_other_and_has_no_slot_kept_until_its_memory_is_there() {
    let pool = pools(1);
    let (holder, waiter, other) = (pool.join(), pool.join(), join_other(&pool));
    let held = take(&holder, RequestOptions::default()).unwrap();
    let mut large = wait_for(&pool, &waiter, 9, WaitReason::Cap);
    assert_eq!(first_to_go(&pool, &mut [(&waiter, &mut large)], 2 * SECOND), None);
    let elsewhere = take(&other, needing(5)).expect("room");

    holder.release(&Blocking, held);
    assert_eq!(first_to_go(&pool, &mut [(&waiter, &mut large)], SECOND), None);
    let passer = take(&holder, RequestOptions::default()).expect("the free slot");
    let mut plain = wait(&holder, queued()).0;
    other.release(&Blocking, elsewhere);
    let mut both = [(&waiter, &mut large), (&holder, &mut plain)];
    assert_eq!(first_to_go(&pool, &mut both, SECOND), None);
    assert_eq!(take(&other, needing(1)), None, "it keeps its place for memory");
    holder.release(&Blocking, passer);
    assert!(matches!(first_to_go(&pool, &mut both, SECOND), Some((0, _))));
}

/// The waiter could go once the slot of `holder` is released, and leaves too little for the one behind it.
fn head_and_next(pool: &Pool, is_same_pool: bool) -> ([Daemon; 2], [Request; 2]) {
    let (holder, head, next) =
        (pool.join(), pool.join(), if is_same_pool { pool.join() } else { join_other(pool) });
    let held = take(&holder, needing(4)).expect("room");
    let requests =
        [(&head, 8), (&next, 2)].map(|(gate, bytes)| wait_for(pool, gate, bytes, WaitReason::Memory));
    holder.release(&Blocking, held);
    ([head, next], requests)
}

#[test]
fn a_head_that_is_dead_stopped_or_hung_is_passed() {
    for (is_same_pool, life) in [true, false]
        .into_iter()
        .flat_map(|it| [Life::Zombie, Life::Stopped, Life::Running].map(|life| (it, life)))
    {
        let pool = pools(8);
        let ([head, next], [_place, mut behind]) = head_and_next(&pool, is_same_pool);
        pool.set_life(&head, life);
        let within = if life == Life::Running { 2 * SECOND } else { 300 * MILLISECOND };
        assert!(first_to_go(&pool, &mut [(&next, &mut behind)], within).is_some(), "{is_same_pool} {life:?}");
    }
}

#[test]
fn a_head_whose_thread_is_stuck_is_passed_though_its_keeper_runs() {
    let pool = pools(8);
    let ([head, next], [_place, mut behind]) = head_and_next(&pool, false);
    let steps = (0..40).position(|_| {
        head.tick(CHANGE);
        first_to_go(&pool, &mut [(&next, &mut behind)], STEP).is_some()
    });
    assert!(steps.is_some_and(|steps| steps >= 20), "{steps:?}");
}

#[test]
fn a_borrower_passes_a_head_that_waits_for_its_lender() {
    let pool = pools(8);
    let (outer, stranger) = (command(&pool, None, 6), join_other(&pool));
    let mut head = wait_for(&pool, &stranger, 6, WaitReason::Memory);
    assert_eq!(first_to_go(&pool, &mut [(&stranger, &mut head)], 2 * SECOND), None);
    // Now more is promised than is available.
    hog(&pool, 5);
    let _inner = command(&pool, Some(&outer), 4);
    wait_for(&pool, &pool.solo.command(pool.options.clone(), Some(&outer)), 4, WaitReason::Memory);
}

#[test]
fn a_gate_that_has_once_failed_to_leave_the_ledger_of_memory_still_has_its_claims_counted() {
    for failure in [ErrorKind::WouldBlock, ErrorKind::PermissionDenied] {
        let pool = pools(8);
        let (gate, other) = (pool.join(), join_other(&pool));
        gate.release(&Blocking, take(&gate, needing(6)).unwrap());
        let mut failures_left = 2;
        pool.solo.intercept(move |_, what| {
            let fails = matches!(what, Use::Op(Op::Remove(_))) && failures_left > 0;
            failures_left -= u32::from(fails);
            fails.then_some(failure)
        });
        Gate::wind_down_all(&gate.keeper);
        pool.solo.stop_intercepting();
        take(&gate, needing(6)).expect("room");
        assert_eq!(take(&other, needing(6)), None, "{failure:?}");
    }
}

#[test]
fn where_only_the_total_can_be_read_promises_are_held_against_that_with_one_warning() {
    let pool = pools(8);
    let gate = pool.join();
    pool.solo
        .intercept(|_, what| matches!(what, Use::Call(Call::Sensor)).then_some(std::io::ErrorKind::NotFound));
    assert_eq!([4, 4, 4].map(|bytes| take(&gate, needing(bytes)).is_some()), [true, true, false]);
    assert!(matches!(
        gate.settle(&mut gate.request(needing(10), None)),
        Err(Error::TooLarge { most: 9, .. })
    ));
    assert_eq!(gate.take_log_records().0.iter().filter(|note| note.level == Level::Warning).count(), 1);
}

struct Job {
    gate: usize,
    bytes: u64,
    made: u32,
    request: Request,
    /// Its process, and the step at which that ends.
    running: Option<(Who, u32)>,
}

/// Small jobs keep coming in one pool and large ones in the other, faster than they can run.
fn crowd(seed: u64) {
    const LONGEST_JOB: u32 = 20;
    const AT_ONCE: usize = 8;
    let mut random = fastrand::Rng::with_seed(seed);
    let pool = pools(random.u32(1..5));
    let gates = [pool.join(), pool.join(), join_other(&pool), join_other(&pool)];
    let (mut jobs, mut finished) = (Vec::<Job>::new(), [0; 2]);
    for step in 0..600 {
        pool.pass(STEP);
        let gate = random.usize(..gates.len());
        let is_new = jobs.iter().filter(|it| it.gate / 2 == gate / 2).count() < AT_ONCE / 2;
        if is_new {
            let bytes = if gate < 2 { random.u64(1..4) } else { random.u64(4..=TOTAL) };
            jobs.push(Job {
                gate,
                bytes,
                made: step,
                request: gates[gate].request(needing(bytes), None),
                running: None,
            });
        }
        let woken = gates.each_ref().map(|gate| gate.tick(Events { exit: true, ..CHANGE }).wake);
        random.shuffle(&mut jobs);
        for job in &mut jobs {
            let (gate, is_due) =
                (&gates[job.gate], job.made == step || woken[job.gate].contains(&job.request.ticket));
            if let Some((process, _)) = job.running {
                pool.solo.machine().processes[process].bytes = random.u64(..=job.bytes);
            } else if is_due && let Outcome::Granted(id, _) = gate.settle(&mut job.request).expect("it waits")
            {
                job.running =
                    Some((pool.tie_to_child(gate, id, Tie::default()), step + random.u32(1..LONGEST_JOB)));
            }
            // At worst all the others run before it, one at a time, each after a check.
            let waited = step - job.made;
            assert!(
                job.running.is_some() || waited < AT_ONCE as u32 * (LONGEST_JOB + 6),
                "seed {seed}: it starves"
            );
        }
        let running: u64 = jobs.iter().filter(|it| it.running.is_some()).map(|it| it.bytes).sum();
        assert!(running <= TOTAL, "seed {seed}: {running} bytes may be used");
        for job in jobs.extract_if(.., |it| it.running.is_some_and(|(_, until)| step >= until)) {
            pool.solo.machine().end(job.running.expect("it runs").0, Life::Reaped);
            finished[job.gate / 2] += 1;
        }
    }
    assert!(finished.iter().all(|count| *count >= 10), "seed {seed}: {finished:?}");
}

#[test]
fn neither_pool_starves_the_other_and_no_byte_is_spent_twice() {
    (0..12).for_each(crowd);
}

#[test]
#[ignore = "make proof"]
fn proof() {
    (0..2000).for_each(crowd);
}
