//! Races that are too long, or need too odd a neighbour, for the explorer and the simulation to come upon.

use std::io::ErrorKind;
use std::sync::Arc;

use spawngate::{Blocking, Diagnostic, Error, Options, Outcome};
use spawngate_protocol::{Budget, Intent, OnLedgerError, Reason, RequestOptions};

use crate::daemon::Daemon;
use crate::machine::{Life, Op, Text};
use crate::pool::{MILLISECOND, Pool, SECOND, declared, queued, take, wait};
use crate::solo::Use;

fn has_claim(content: &Text) -> bool {
    String::from_utf8_lossy(content.bytes()).contains("\"claim\"")
}

/// How often it was told to try again, and what came then.
fn retries_and_end(gate: &Daemon, options: RequestOptions) -> (usize, Result<Outcome, Error>) {
    let mut request = gate.request(options, None);
    let mut outcomes = (0..100).map(|_| gate.attempt(&mut request)).enumerate();
    outcomes.find(|(_, outcome)| !matches!(outcome, Ok(Outcome::Retry(_)))).expect("an end to the retries")
}

/// Removes the gate's entry before each of its next listings.
fn clean_after(pool: &Pool, gate: &Daemon, mut times: u32) {
    let (solo, victim) = (pool.solo.clone(), gate.host().who);
    pool.solo.intercept(move |who, what| {
        if who == victim && times > 0 && matches!(what, Use::Op(Op::BeginListing(_))) {
            times -= 1;
            let files = &mut solo.machine().files;
            let is_entry = |name: &Text| name.bytes().ends_with(b".held");
            let entry = files.iter().find(|it| it.author == Some(victim) && is_entry(&it.name))?.name.clone();
            files.remove(&entry).expect("a file that was listed");
        }
        None
    });
}

#[test]
fn a_request_that_loses_every_race_is_refused_and_never_let_through() {
    let pool = Pool::new(1);
    let (gate, rival, mut held) = (pool.join(), pool.join(), None);
    // The rival takes the slot just before each claim, and gives it back just before the withdrawal.
    pool.solo.intercept(move |_, what| {
        match what {
            Use::Op(Op::Publish { content, .. }) if has_claim(content) => {
                held = take(&rival, RequestOptions::default())
            }
            Use::Op(Op::Publish { .. }) => _ = held.take().map(|id| rival.release(&Blocking, id)),
            _ => {}
        }
        None
    });
    let (retries, end) = retries_and_end(&gate, RequestOptions::default());
    assert!(matches!(&end, Err(Error::Refused(refused)) if refused.reason == Reason::HostCap), "{end:?}");
    assert_eq!(retries, 24);
    pool.solo.stop_intercepting();
}

#[test]
fn a_request_that_loses_every_race_for_a_token_gets_what_an_empty_bucket_gives() {
    let undeclared = RequestOptions { restore: true, ..RequestOptions::default() };
    for (options, goes) in [(declared(Intent::Automation), false), (undeclared, true)] {
        let pool = Pool::paced(8, Budget { burst: 1000, ..Budget::default() });
        let (gate, rival) = (pool.join(), pool.join());
        pool.solo.intercept(move |_, what| {
            if matches!(what, Use::Op(Op::Publish { content, .. }) if has_claim(content)) {
                // It sees the last claim's token too, so it always owes more than the next claim knows of.
                for _ in 0..2 {
                    rival.release(&Blocking, take(&rival, declared(Intent::Automation))?);
                }
            }
            None
        });
        let (retries, end) = retries_and_end(&gate, RequestOptions { timeout: Some(MILLISECOND), ..options });
        assert_eq!((retries, matches!(end, Ok(Outcome::Granted(..)))), (24, goes), "{end:?}");
        pool.solo.stop_intercepting();
    }
}

#[test]
fn a_slow_attempt_at_a_token_is_made_again_twice() {
    for (listing_takes, expected) in [(20 * MILLISECOND, 0), (21 * MILLISECOND, 2)] {
        let pool = Pool::new(8);
        let gate = pool.join();
        *spawngate_system::lock(&pool.solo.listing_takes) = listing_takes;
        assert!(matches!(retries_and_end(&gate, RequestOptions::default()), (0, Ok(Outcome::Granted(..)))));
        let (retries, end) = retries_and_end(&gate, declared(Intent::Automation));
        assert!(retries == expected && matches!(end, Ok(Outcome::Granted(..))), "{retries} {end:?}");
    }
}

#[test]
fn a_claim_whose_entry_was_removed_is_published_again_before_it_is_granted() {
    let pool = Pool::new(1);
    let (gate, rival) = (pool.join(), pool.join());
    clean_after(&pool, &gate, 1);
    assert!(matches!(retries_and_end(&gate, RequestOptions::default()), (0, Ok(Outcome::Granted(..)))));
    assert_eq!(take(&rival, RequestOptions::default()), None);
    pool.solo.stop_intercepting();
}

#[test]
fn an_entry_that_is_always_removed_is_trouble_with_the_ledger() {
    for on_ledger_error in [OnLedgerError::Raise, OnLedgerError::Local] {
        let pool = Pool::new(1);
        let gate = pool.solo.join(Options { on_ledger_error, ..pool.options.clone() });
        clean_after(&pool, &gate, u32::MAX);
        match (retries_and_end(&gate, RequestOptions::default()), on_ledger_error) {
            ((24, Err(Error::Ledger(_))), OnLedgerError::Raise)
            | ((24, Ok(Outcome::Granted(..))), OnLedgerError::Local) => {}
            other => panic!("{other:?}"),
        }
        assert!(gate.take_log_records().0[0].text.contains("removes this gate's entry"));
        pool.solo.stop_intercepting();
    }
}

#[test]
fn a_refusal_waits_three_times_for_a_heavier_claim_to_settle() {
    let pool = Pool::new(2);
    let (heavy, light) = (pool.join(), Arc::new(pool.join()));
    let (asker, seen) = (light.clone(), Arc::new(std::sync::Mutex::new(None)));
    let note = seen.clone();
    pool.solo.intercept(move |_, what| {
        if matches!(what, Use::Op(Op::BeginListing(_))) {
            spawngate_system::lock(&note)
                .get_or_insert_with(|| retries_and_end(&asker, RequestOptions::default()));
        }
        None
    });
    take(&heavy, RequestOptions { weight: 2, ..RequestOptions::default() }).unwrap();
    pool.solo.stop_intercepting();
    assert!(matches!(*spawngate_system::lock(&seen), Some((3, Err(Error::Refused(_))))));
    pool.pass(3 * MILLISECOND);
    assert!(matches!(retries_and_end(&light, RequestOptions::default()), (0, Err(Error::Refused(_)))));
}

#[test]
fn an_entry_that_is_missing_twice_in_a_row_still_counts() {
    let pool = Pool::new(1);
    let (holder, gate) = (pool.join(), pool.join());
    take(&holder, RequestOptions::default()).unwrap();
    let mut reads = 0;
    pool.solo.intercept(move |_, what| {
        reads += u32::from(matches!(what, Use::Op(Op::Read(_))));
        (matches!(what, Use::Op(Op::Read(_))) && reads % 3 != 0).then_some(ErrorKind::NotFound)
    });
    assert_eq!(take(&gate, RequestOptions::default()), None);
}

#[test]
fn a_scanner_that_opens_each_new_entry_delays_a_request_and_no_more() {
    let pool = Pool::new(1);
    let (gate, mut open_for) = (pool.join(), 4);
    pool.solo.intercept(move |_, what| {
        matches!(what, Use::Op(Op::Publish { .. })).then_some(())?;
        let is_open = open_for > 0;
        open_for = if is_open { open_for - 1 } else { 4 };
        is_open.then_some(ErrorKind::WouldBlock)
    });
    let (retries, end) = retries_and_end(&gate, RequestOptions::default());
    assert!(retries > 0 && matches!(end, Ok(Outcome::Granted(..))), "{retries} {end:?}");
    pool.solo.stop_intercepting();
    assert_eq!((take(&pool.join(), RequestOptions::default()), gate.take_log_records().0.len()), (None, 0));
}

#[test]
fn a_gate_that_cannot_write_counts_what_it_can_read() {
    let pool = Pool::new(2);
    let (holder, gate) = (pool.join(), pool.join());
    let (id, who) = (take(&holder, RequestOptions::default()).unwrap(), gate.host().who);
    pool.solo.intercept(move |by, what| {
        (by == who && matches!(what, Use::Op(Op::Publish { .. }))).then_some(ErrorKind::StorageFull)
    });
    take(&gate, RequestOptions::default()).unwrap();
    wait(&gate, queued());
    let status = gate.status();
    assert!(status.in_use == 2 && matches!(status.problems[..], [Diagnostic::LedgerUnusable(_)]));
    holder.release(&Blocking, id);
    assert!(pool.keep(&gate, SECOND).is_some());
}

#[test]
fn the_zombie_of_a_stopped_owner_holds_nothing() {
    let pool = Pool::new(1);
    let (holder, gate) = (pool.join(), pool.join());
    let child = pool.spawn(&holder);
    pool.set_life(&holder, Life::Stopped);
    assert_eq!(gate.status().in_use, 1);
    pool.solo.machine().end(child, Life::Zombie);
    assert_eq!(gate.status().in_use, 0);
}
