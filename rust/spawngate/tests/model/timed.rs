//! The rules about time, in virtual time.

use std::time::Duration;

use serde_json::json;
use spawngate::{Blocking, Error, Options, Outcome, Tie};
use spawngate_protocol::{Budget, Charge, Intent, Reason, RequestOptions, WaitReason};
use spawngate_system::{Clock, Events, Processes};

use crate::daemon::{CHANGE, Daemon, Request};
use crate::machine::{BOOTED_FOR, HOUR, Kind, Life};
use crate::pool::{MILLISECOND, Pool, SECOND, declared, drain, queued, take, wait};

const STALE_AFTER: Duration = Duration::from_secs(300);
const STEPS: [i64; 2] = [HOUR.as_millis() as i64, -(HOUR.as_millis() as i64)];

#[test]
fn the_default_deadline_is_twelve_seconds() {
    let undeclared = RequestOptions { restore: true, ..RequestOptions::default() };
    for (wish, goes_then) in [(declared(Intent::Automation), false), (undeclared, true)] {
        let pool = Pool::paced(8, Budget { starting: 1, ..Budget::default() });
        let (starter, gate) = (pool.join(), pool.join());
        take(&starter, wish).unwrap();
        let (mut request, awaiting, deadline) = wait(&gate, wish);
        assert_eq!((awaiting, deadline), (WaitReason::Starting, 12 * SECOND));
        assert_eq!(pool.keep(&gate, deadline - MILLISECOND), None);
        assert!(matches!(gate.settle(&mut request), Ok(Outcome::Wait(_, MILLISECOND))));
        pool.pass(MILLISECOND);
        match gate.settle(&mut request) {
            Err(Error::Refused(refused)) => {
                assert_eq!((refused.reason, goes_then), (Reason::Deadline, false))
            }
            other => assert!(goes_then && matches!(other, Ok(Outcome::Granted(..)))),
        }
        assert_eq!(starter.status().waiting, 0);
    }
}

#[test]
fn a_paced_waiter_is_woken_when_its_token_comes() {
    let pool = Pool::paced(8, Budget { rate: 0.3, ..Budget::default() });
    let gate = pool.join();
    assert_eq!(drain(&pool.join()), 3);
    let (mut request, ..) = wait(&gate, declared(Intent::Automation));
    assert_eq!(pool.keep(&gate, HOUR).unwrap().as_millis(), 3333);
    assert!(matches!(gate.settle(&mut request), Ok(Outcome::Granted(..))));
}

#[test]
fn an_entry_is_ignored_after_its_owners_stale_after_until_it_is_refreshed() {
    let pool = Pool::new(4);
    let holder = pool.join();
    let reader = pool.solo.join(Options { stale_after: Some(61 * SECOND), ..pool.options.clone() });
    take(&holder, RequestOptions::default()).unwrap();
    pool.spawn(&holder);
    pool.pass(STALE_AFTER);
    assert_eq!(reader.status().in_use, 2);
    pool.pass(MILLISECOND);
    assert_eq!(reader.status().in_use, 1, "the child counts whatever became of its owner");
    holder.tick(Events::default());
    assert_eq!(reader.status().in_use, 2);
}

#[test]
fn an_entry_that_is_refreshed_or_never_stale_counts_for_ever() {
    let pool = Pool::new(2);
    let kept = pool.join();
    let unkept = pool.solo.join(Options { stale_after: None, ..pool.options.clone() });
    take(&kept, RequestOptions::default()).unwrap();
    take(&unkept, RequestOptions::default()).unwrap();
    let reader = pool.join();
    for _ in 0..100 {
        pool.keep(&kept, 37 * SECOND);
        assert_eq!(take(&reader, RequestOptions::default()), None);
    }
}

#[test]
fn removed_files_are_back_within_one_refresh() {
    let pool = Pool::new(1);
    let holder = pool.join();
    take(&holder, RequestOptions::default()).unwrap();
    let names = pool.solo.machine().names();
    pool.solo.machine().files = Default::default();
    pool.keep(&holder, 60 * SECOND);
    assert_eq!(pool.solo.machine().names(), names);
    assert_eq!(take(&pool.join(), RequestOptions::default()), None);
}

#[test]
fn a_clients_allowance_of_four_refills_over_ten_seconds() {
    let pool = Pool::new(8);
    let gate = pool.join();
    let resumes_as_user = |client| {
        let charges = (0..100).map_while(|_| {
            let id = take(&gate, RequestOptions { client: Some(client), ..declared(Intent::UserResume) })?;
            let charge = gate.slot(&Blocking, id)?.charge;
            gate.release(&Blocking, id).then_some(charge)
        });
        charges.take_while(|charge| *charge == Charge::User).count()
    };
    assert_eq!((resumes_as_user(1), resumes_as_user(2)), (4, 4));
    for (span, refilled) in [(2499 * MILLISECOND, 0), (MILLISECOND, 1), (10 * SECOND, 4), (HOUR, 4)] {
        pool.pass(span);
        assert_eq!(resumes_as_user(1), refilled, "after {span:?}");
    }
}

/// A full pool of one, and two gates that wait for it in this order. Then the slot is released.
fn line_of_two(pool: &Pool) -> [(Daemon, Request); 2] {
    let holder = pool.join();
    let id = take(&holder, RequestOptions::default()).expect("a free slot");
    let line = [pool.join(), pool.join()].map(|gate| {
        pool.pass(MILLISECOND);
        let (request, ..) = wait(&gate, queued());
        (gate, request)
    });
    holder.release(&Blocking, id);
    line
}

#[test]
fn a_head_that_is_dead_stopped_or_hung_is_passed_within_two_seconds() {
    for (life, at_least) in
        [(Life::Zombie, Duration::ZERO), (Life::Stopped, Duration::ZERO), (Life::Running, SECOND)]
    {
        let pool = Pool::new(1);
        let [(head, _), (gate, mut request)] = line_of_two(&pool);
        pool.set_life(&head, life);
        assert!(pool.keep(&gate, 2 * SECOND).is_some_and(|after| after >= at_least), "{life:?}");
        assert!(matches!(gate.settle(&mut request), Ok(Outcome::Granted(..))), "{life:?}");
    }
}

#[test]
fn a_head_whose_keeper_runs_but_whose_thread_hangs_is_passed_within_two_seconds() {
    let pool = Pool::new(1);
    let [(head, _), (gate, mut request)] = line_of_two(&pool);
    let woken_at = (0..200).find(|_| {
        head.tick(Events::default());
        pool.keep(&gate, 10 * MILLISECOND).is_some()
    });
    assert!(woken_at.is_some_and(|hundredths| hundredths >= 99), "{woken_at:?}");
    assert!(matches!(gate.settle(&mut request), Ok(Outcome::Granted(..))));
}

#[test]
fn a_hung_head_is_passed_by_a_gate_that_only_asks_now_and_then() {
    let pool = Pool::new(1);
    let [_head, (gate, mut second)] = line_of_two(&pool);
    gate.abort(&mut second);
    assert_eq!(drain(&gate), 0);
    pool.pass(2 * SECOND);
    assert_eq!(drain(&gate), 3);
}

#[test]
fn a_head_whose_turn_was_taken_by_a_request_that_does_not_queue_keeps_its_place() {
    for jumper in 0..2 {
        let pool = Pool::new(1);
        let [(head, mut request), (gate, mut second)] = line_of_two(&pool);
        let gates = [gate, pool.join()];
        assert!(matches!(gates[0].settle(&mut second), Ok(Outcome::Wait(..))));
        gates[0].abort(&mut second);
        let id = take(&gates[jumper], RequestOptions::default()).unwrap();
        assert_eq!(pool.keep(&head, 5 * SECOND), None);
        gates[jumper].release(&Blocking, id);
        wait(&gates[0], queued());
        assert!(matches!(head.settle(&mut request), Ok(Outcome::Granted(..))));
    }
}

#[test]
fn a_hung_head_costs_those_behind_it_one_second_between_them() {
    let pool = Pool::new(1);
    let [_head, (second, mut request)] = line_of_two(&pool);
    assert_eq!(pool.keep(&second, 2 * SECOND), Some(SECOND));
    let Ok(Outcome::Granted(id, _)) = second.settle(&mut request) else { panic!("it passes the head") };
    let third = pool.join();
    let (mut request, ..) = wait(&third, queued());
    second.release(&Blocking, id);
    assert!(matches!(third.settle(&mut request), Ok(Outcome::Granted(..))));
}

#[test]
fn the_waiters_of_one_hung_thread_hold_up_the_pool_for_one_second_between_them() {
    let pool = Pool::new(1);
    let (holder, hung, gate) = (pool.join(), pool.join(), pool.join());
    let id = take(&holder, RequestOptions::default()).unwrap();
    let _waiters = [(); 20].map(|()| {
        pool.pass(MILLISECOND);
        wait(&hung, queued())
    });
    pool.pass(MILLISECOND);
    let (mut request, ..) = wait(&gate, queued());
    holder.release(&Blocking, id);
    hung.tick(CHANGE);
    pool.pass(SECOND);
    hung.tick(Events::default());
    assert!(matches!(gate.settle(&mut request), Ok(Outcome::Granted(..))));
}

#[test]
fn a_debt_outlasts_its_owner_and_is_then_removed() {
    for is_killed in [false, true] {
        let pool = Pool::new(8);
        let spender = pool.join();
        assert_eq!(drain(&spender), 3);
        if !is_killed {
            spender.close();
        }
        pool.set_life(&spender, Life::Reaped);
        pool.pass(SECOND - MILLISECOND);
        assert_eq!(drain(&pool.join()), 0);
        pool.pass(2 * SECOND);
        assert_eq!(pool.join().status().budget.tokens, 2.999);
        pool.solo.machine().end_all();
        assert_eq!(pool.files_after_a_visit(), if is_killed { 4 } else { 2 });
        pool.pass(100 * MILLISECOND);
        assert_eq!(pool.files_after_a_visit(), 0);
    }
}

#[test]
fn entries_from_before_a_reboot_hold_nothing_and_are_removed() {
    // The new boot's clock may be behind the old one's, level with it or ahead.
    for uptime in [BOOTED_FOR, BOOTED_FOR + HOUR, BOOTED_FOR + 2 * HOUR] {
        let pool = Pool::paced(1, Budget { rate: 0.0001, ..Budget::default() });
        pool.pass(HOUR);
        let old = pool.join();
        assert_eq!(drain(&old), 3);
        pool.spawn(&old);
        wait(&old, queued());
        let mut machine = pool.solo.machine();
        machine.end_all();
        (machine.boot, machine.now) = (2, uptime);
        // Strangers with the very pids and start times of the old gate and its child.
        machine.processes[0].life = Life::Running;
        machine.processes[1].life = Life::Running;
        for name in machine.names() {
            // No lock outlasts a boot.
            machine.files.get(&name).unwrap().author = None;
        }
        drop(machine);
        assert_eq!(pool.files_after_a_visit(), 0);
        assert_eq!(drain(&pool.join()), 3);
    }
}

#[test]
fn a_step_of_the_wall_clock_ages_no_entry_and_moves_no_token_or_deadline() {
    for step in STEPS {
        let pool = Pool::new(2);
        let (holder, gate) = (pool.join(), pool.join());
        assert_eq!(drain(&holder), 3);
        take(&holder, RequestOptions::default()).unwrap();
        let (mut request, ..) =
            wait(&gate, RequestOptions { weight: 2, timeout: Some(5 * SECOND), ..RequestOptions::default() });
        pool.solo.machine().booted_unix_ms += step;
        pool.pass(SECOND);
        assert!(matches!(gate.settle(&mut request), Ok(Outcome::Wait(_, left)) if left == 4 * SECOND));
        gate.abort(&mut request);
        assert_eq!((gate.status().in_use, drain(&gate)), (1, 1));
    }
}

#[test]
fn a_plain_entry_ages_by_the_wall_clock_and_its_admits_lock_nobody_out() {
    for (step, in_use) in STEPS.into_iter().zip([0, 5]) {
        let pool = Pool::new(8);
        let writer = pool.solo.process(0, None);
        let (pid, now) = (writer.identity().process.pid, writer.unix_ms());
        let entry = json!({"schemaVersion": 1, "pid": pid, "updatedAt": now, "terminals": 5, "automaticAdmits": [now, now]});
        pool.solo.machine().plant(format!("{pid}.json"), Kind::Regular, entry.to_string());
        let gate = pool.join();
        assert_eq!((gate.status().in_use, drain(&gate)), (5, 1));
        pool.solo.machine().booted_unix_ms += step;
        assert_eq!((gate.status().in_use, drain(&gate)), (in_use, 0));
        pool.pass(3 * SECOND);
        assert_eq!(drain(&gate), 3);
    }
}

#[test]
fn an_orphan_counts_in_another_namespace_until_its_entry_is_stale() {
    let pool = Pool::new(1);
    let [owner, insider] =
        [1, 1].map(|namespace| Daemon::join(&pool.solo.process(namespace, None), pool.options.clone()));
    let outsider = pool.join();
    pool.spawn(&owner);
    pool.set_life(&owner, Life::Reaped);
    pool.pass(STALE_AFTER);
    assert_eq!(outsider.status().in_use, 1);
    pool.pass(HOUR);
    assert_eq!(insider.status().in_use, 1);
    assert_eq!(outsider.status().in_use, 0);
}

#[test]
fn the_end_of_an_orphans_warm_up_wakes_a_waiter() {
    let pool = Pool::paced(8, Budget { starting: 1, ..Budget::default() });
    let (owner, gate) = (pool.join(), pool.join());
    let id = take(&owner, declared(Intent::Automation)).unwrap();
    pool.tie_to_child(&owner, id, Tie { warm_up: 300 * MILLISECOND, ..Tie::default() });
    pool.set_life(&owner, Life::Reaped);
    assert_eq!(wait(&gate, declared(Intent::Automation)).1, WaitReason::Starting);
    assert_eq!(pool.keep(&gate, SECOND), Some(300 * MILLISECOND));
}

#[test]
fn a_waiter_that_cannot_see_a_stopped_holders_child_end_is_passed_by_one_that_can() {
    let pool = Pool::new(1);
    let [holder, blind, near] =
        [0, 1, 0].map(|it| Daemon::join(&pool.solo.process(it, None), pool.options.clone()));
    let child = pool.spawn(&holder);
    wait(&blind, queued());
    pool.pass(MILLISECOND);
    wait(&near, queued());
    pool.set_life(&holder, Life::Stopped);
    pool.solo.machine().end(child, Life::Zombie);
    assert_eq!(pool.keep(&blind, SECOND), None);
    assert_eq!(pool.keep(&near, 2 * SECOND), Some(SECOND));
}
