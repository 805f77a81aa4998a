//! A ledger that is emptied while some hold and others wait.

use std::time::Duration;

use spawngate::{Blocking, Outcome, Tie};
use spawngate_protocol::RequestOptions;

use crate::daemon::{CHANGE, Daemon, Request};
use crate::machine::{Ledger, Op};
use crate::pool::{MILLISECOND, Pool, SECOND, queued, take, wait};

/// Attempts again after each pause, while the keepers of `others` run. Returns the last outcome, and how long it took.
fn outcome(
    pool: &Pool,
    gate: &Daemon,
    request: &mut Request,
    others: &[&Daemon],
) -> (Option<Outcome>, Duration) {
    let mut passed = Duration::ZERO;
    loop {
        let outcome = gate.attempt(request).ok();
        let Some(Outcome::Retry(pause)) = outcome else { return (outcome, passed) };
        pool.pass(pause);
        passed += pause;
        others.iter().for_each(|other| _ = other.tick(Default::default()));
    }
}

fn remove_files_of(pool: &Pool, gate: &Daemon) {
    let machine = &mut *pool.solo.machine();
    let names: Vec<_> = machine
        .files
        .iter()
        .filter(|it| it.author == Some(gate.host().who))
        .map(|it| it.name.clone())
        .collect();
    names.iter().for_each(|name| machine.files.remove(name).expect("a file"));
}

#[test]
fn a_waiter_and_a_newcomer_that_it_warns_grant_nothing_until_the_holder_is_back() {
    let pool = Pool::new(1);
    let (holder, waiter) = (pool.join(), pool.join());
    take(&holder, RequestOptions::default()).expect("a free slot");
    let (mut request, ..) = wait(&waiter, queued());
    waiter.host().perform(Op::Wipe(Ledger::Pool));
    waiter.tick(CHANGE);
    // With a higher cap, it would fit beside the waiter.
    let newcomer = pool.solo.join(spawngate::Options { limit: Some(2), ..pool.options.clone() });
    let mut early = newcomer.request(RequestOptions::default(), None);
    assert!(matches!(newcomer.attempt(&mut early), Ok(Outcome::Retry(_))));
    let (last, took) = outcome(&pool, &waiter, &mut request, &[&holder]);
    assert!(matches!(last, Some(Outcome::Wait(..))) && took <= 2 * SECOND, "{last:?} after {took:?}");
}

#[test]
fn a_slot_that_is_really_free_is_granted_within_three_seconds() {
    let pool = Pool::new(2);
    let gate = pool.join();
    take(&gate, RequestOptions::default()).expect("a free slot");
    gate.host().perform(Op::Wipe(Ledger::Pool));
    let (last, took) = outcome(&pool, &gate, &mut gate.request(RequestOptions::default(), None), &[]);
    assert!(matches!(last, Some(Outcome::Granted(..))) && took < 3 * SECOND, "{last:?} after {took:?}");
}

#[test]
fn an_idle_gate_that_knows_of_no_holder_is_not_delayed() {
    let pool = Pool::new(1);
    let gate = pool.join();
    gate.host().perform(Op::Wipe(Ledger::Pool));
    assert!(take(&gate, RequestOptions::default()).is_some());
}

#[test]
fn a_holders_entry_that_goes_before_the_waiters_own_delays_it_for_a_moment() {
    for (is_tied, pause) in [(false, 20 * MILLISECOND), (true, 500 * MILLISECOND)] {
        let pool = Pool::new(1);
        let (holder, waiter) = (pool.join(), pool.join());
        let slot = take(&holder, RequestOptions::default()).expect("a free slot");
        is_tied.then(|| pool.tie_to_child(&holder, slot, Tie::default()));
        let (mut request, ..) = wait(&waiter, queued());
        remove_files_of(&pool, &holder);
        assert_eq!(outcome(&pool, &waiter, &mut request, &[]).1, pause);
    }
}

#[test]
fn a_release_delays_nobody() {
    let pool = Pool::new(1);
    let (holder, waiter) = (pool.join(), pool.join());
    let slot = take(&holder, RequestOptions::default()).expect("a free slot");
    let (mut request, ..) = wait(&waiter, queued());
    holder.release(&Blocking, slot);
    assert!(matches!(waiter.attempt(&mut request), Ok(Outcome::Granted(..))));
}
