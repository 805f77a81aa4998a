//! `spawngate run` among other gates: its loans, its budget, and its hours as a program.

use spawngate::{Blocking, Error, Options, Outcome};
use spawngate_protocol::{Budget, Intent, Reason, RequestOptions, WaitReason};
use spawngate_system::Events;

use crate::daemon::{Daemon, Request};
use crate::machine::{HOUR, Life};
use crate::pool::{Pool, SECOND, declared, queued, take, wait};

fn weighing(weight: u32) -> RequestOptions {
    RequestOptions { weight, ..queued() }
}

fn command(pool: &Pool, inside: Option<&Daemon>) -> Daemon {
    // Of two slots, the later is the inner.
    pool.pass(SECOND);
    pool.solo.command(pool.options.clone(), inside)
}

fn program(pool: &Pool, inside: Option<&Daemon>, options: RequestOptions) -> Daemon {
    let gate = command(pool, inside);
    gate.become_program(take(&gate, options).expect("room, or a loan"), None);
    gate
}

/// The weight that it is granted, once its keeper has woken it.
fn woken(pool: &Pool, gate: &Daemon, request: &mut Request) -> Option<u32> {
    // Not for a second, after which a waiter ahead would be taken for hung.
    pool.keep(gate, SECOND / 2)?;
    let Ok(Outcome::Granted(id, weight)) = gate.settle(request) else { panic!("woken for nothing") };
    gate.become_program(id, None);
    Some(weight)
}

#[test]
fn a_program_counts_for_hours_whatever_becomes_of_its_helper() {
    let pool = Pool::new(1);
    let (runs, reader) = (program(&pool, None, queued()), pool.join());
    let foreigner = Daemon::join(&pool.solo.process(1, None), pool.options.clone());
    pool.pass(9 * HOUR);
    for gate in [&reader, &foreigner] {
        let status = serde_json::to_value(gate.status()).unwrap();
        let owner = &status["owners"][0];
        assert_eq!((&owner["state"], &owner["slots"][0]["orphan"]), (&"running".into(), &false.into()));
        assert!(take(gate, queued()).is_none());
    }
    pool.set_life(&runs, Life::Zombie);
    assert!(take(&foreigner, queued()).is_some());
}

#[test]
fn the_waiters_of_one_lender_take_its_unit_in_turn_and_before_a_stranger() {
    let pool = Pool::new(1);
    let outer = program(&pool, None, queued());
    let (first, stranger) = (program(&pool, Some(&outer), queued()), pool.join());
    let (mut outside, ..) = wait(&stranger, queued());
    let waiting = || {
        let gate = command(&pool, Some(&outer));
        (wait(&gate, queued()).0, gate)
    };
    let ((mut second, elder), (mut third, younger)) = (waiting(), waiting());
    pool.set_life(&first, Life::Reaped);
    assert_eq!(woken(&pool, &younger, &mut third), None);
    assert_eq!(woken(&pool, &elder, &mut second), Some(1));
    pool.set_life(&elder, Life::Reaped);
    assert_eq!(woken(&pool, &younger, &mut third), Some(1));
    pool.set_life(&outer, Life::Reaped);
    assert_eq!(woken(&pool, &stranger, &mut outside), None, "the borrower counts in its lender's place");
}

#[test]
fn a_dead_waiter_holds_up_no_borrower() {
    let pool = Pool::new(1);
    let outer = program(&pool, None, queued());
    let (first, dead) = (program(&pool, Some(&outer), queued()), command(&pool, Some(&outer)));
    let _queued = wait(&dead, queued());
    let next = command(&pool, Some(&outer));
    let (mut request, ..) = wait(&next, queued());
    [&first, &dead].into_iter().for_each(|gate| pool.set_life(gate, Life::Reaped));
    assert_eq!(woken(&pool, &next, &mut request), Some(1));
}

#[test]
fn heavy_borrowers_wait_for_a_slot_that_can_end_and_not_for_each_other() {
    let pool = Pool::new(4);
    let outers = [(); 2].map(|()| program(&pool, None, weighing(2)));
    let first = command(&pool, Some(&outers[0]));
    let (mut request, ..) = wait(&first, weighing(3));
    assert_eq!(pool.keep(&first, 60 * SECOND), None);
    let second = command(&pool, Some(&outers[1]));
    let (mut youngest, ..) = wait(&second, weighing(3));
    pool.keep(&second, 5 * SECOND).expect("to be woken");
    assert!(matches!(second.settle(&mut youngest), Err(Error::Refused(it)) if it.reason == Reason::Deadlock));
    [&second, &outers[1]].into_iter().for_each(|gate| pool.set_life(gate, Life::Reaped));
    assert_eq!(woken(&pool, &first, &mut request), Some(3));
}

#[test]
fn a_borrower_passes_a_head_that_waits_for_its_lender() {
    let pool = Pool::new(3);
    let (outer, head) = (program(&pool, None, queued()), pool.join());
    let _gathering = wait(&head, weighing(3));
    let inner = command(&pool, Some(&outer));
    assert!(matches!(inner.settle(&mut inner.request(weighing(2), None)), Ok(Outcome::Granted(_, 2))));
    assert_eq!(head.status().in_use, 2);
}

#[test]
fn neither_a_lowered_cap_nor_a_full_budget_keeps_a_borrower_waiting() {
    let mut pool = Pool::paced(4, Budget { live: 1, ..Budget::default() });
    let automatic = RequestOptions { wait: Some(true), ..declared(Intent::Automation) };
    let outer = program(&pool, None, RequestOptions { weight: 3, ..automatic });
    program(&pool, Some(&outer), automatic);
    pool.options.limit = Some(1);
    program(&pool, Some(&outer), queued());
    assert_eq!(wait(&command(&pool, None), automatic).1, WaitReason::Live);
}

#[test]
fn a_command_keeps_to_the_lowest_budget_of_the_gates_that_run() {
    let pool = Pool::paced(64, Budget { live: 30, starting: 30, rate: 100.0, burst: 30 });
    let (_roomy, tight) = (pool.join(), Budget { live: 2, ..pool.options.budget });
    let tight = pool.solo.join(Options { budget: tight, ..pool.options.clone() });
    let start = || {
        let gate = pool.solo.command(Options { budget: Budget::default(), ..pool.options.clone() }, None);
        take(&gate, declared(Intent::Automation)).map(|id| gate.become_program(id, None))
    };
    assert_eq!(std::iter::from_fn(start).count(), 2);
    pool.set_life(&tight, Life::Reaped);
    assert_eq!(std::iter::from_fn(start).count(), 28);
}

#[test]
fn an_elastic_request_gets_what_the_dead_held_or_waited_for() {
    let pool = Pool::new(4);
    let (holder, waiter, gate) = (pool.join(), pool.join(), pool.join());
    take(&holder, weighing(4)).unwrap();
    let (mut request, ..) = wait(&gate, RequestOptions { max_weight: Some(9), ..queued() });
    pool.pass(SECOND);
    let _behind = wait(&waiter, queued());
    gate.tick(Events::ANY);
    [&holder, &waiter].into_iter().for_each(|gate| pool.set_life(gate, Life::Reaped));
    let Ok(Outcome::Granted(id, 4)) = gate.settle(&mut request) else { panic!("less than all") };
    assert_eq!(gate.slot(&Blocking, id).unwrap().weight, 4);
}
