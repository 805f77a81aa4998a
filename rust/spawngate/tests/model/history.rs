//! The pool's log in virtual time, and with its files failing at each step.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use spawngate::{Blocking, LogFilter, LogReader, Outcome};
use spawngate_protocol::RequestOptions;
use spawngate_system::Clock;

use crate::daemon::{Daemon, settings};
use crate::host::Call;
use crate::machine::Life;
use crate::pool::{MILLISECOND, Pool, SECOND, queued, take, wait};
use crate::solo::Use;
use crate::watches::Watches;

fn log(pool: &Pool) -> Value {
    log_until(pool, i64::MAX)
}

fn log_until(pool: &Pool, unix_ms: i64) -> Value {
    let host = pool.solo.process(0, None);
    json!(
        LogReader { host: &host, settings: &settings(&host, pool.options.clone()) }
            .log(&LogFilter { from: (0, 0), during: i64::MIN..=unix_ms, label: None })
            .expect("a log")
    )
}

fn column(pool: &Pool, name: &str) -> Value {
    log(pool)["lines"].as_array().expect("a list").iter().map(|line| line[name].clone()).collect()
}

fn full(pool: &Pool) -> Daemon {
    let gate = pool.join();
    take(&gate, queued()).expect("an empty pool");
    gate
}

fn be_refused(gate: &Daemon, label: impl ToString) {
    assert!(gate.settle(&mut gate.request(RequestOptions::default(), Some(label.to_string()))).is_err());
}

fn stored(pool: &Pool) -> Vec<Vec<u8>> {
    let (disk, logs) = (&pool.solo.disk, Path::new("home/logs"));
    disk.list(logs).iter().map(|(name, _)| disk.read(&logs.join(name)).expect("a listed file")).collect()
}

#[test]
fn only_a_wait_of_a_second_is_written() {
    for (waited, expected) in [(SECOND - MILLISECOND, json!([])), (SECOND, json!([1.0]))] {
        let pool = Pool::new(1);
        let gate = pool.join();
        let held = take(&gate, queued()).unwrap();
        let (mut request, ..) = wait(&gate, queued());
        pool.pass(waited);
        gate.release(&Blocking, held);
        assert!(matches!(gate.settle(&mut request), Ok(Outcome::Granted(..))));
        gate.close();
        assert_eq!((column(&pool, "waited"), stored(&pool).is_empty()), (expected, waited < SECOND));
    }
}

#[test]
fn a_wait_is_found_by_the_moment_that_it_began_however_its_times_are_rounded() {
    for (tenths, ending) in (0..10).flat_map(|it| ["granted", "refused", "killed"].map(|ending| (it, ending)))
    {
        let pool = Pool::new(1);
        let (holder, gate) = (pool.join(), pool.join());
        let held = take(&holder, queued()).unwrap();
        pool.pass(tenths * MILLISECOND / 10);
        let began = gate.host().unix_ms();
        let (mut request, ..) = wait(&gate, RequestOptions { timeout: Some(9 * SECOND), ..queued() });
        pool.keep(&gate, 8 * SECOND);
        pool.pass(MILLISECOND / 2);
        match ending {
            "granted" => assert!(holder.release(&Blocking, held)),
            "refused" => pool.pass(SECOND),
            _ => pool.set_life(&gate, Life::Reaped),
        }
        if ending != "killed" {
            assert_eq!(gate.settle(&mut request).is_ok(), ending == "granted");
            gate.close();
        }
        holder.status();
        holder.close();
        assert_eq!(log_until(&pool, began)["lines"].as_array().unwrap().len(), 1, "{tenths} {ending}");
    }
}

#[test]
fn a_waiter_that_sleeps_names_the_holder_that_it_slept_through() {
    let (mut pool, watches) = (Pool::new(1), Arc::new(Mutex::new(Watches::default())));
    pool.solo.watches = Some(watches.clone());
    let [first, second, third, last] = [(); 4].map(|()| pool.join());
    let mut held = (&first, take(&first, queued()).unwrap());
    let mut queue = [&second, &third, &last].map(|gate| {
        pool.pass(MILLISECOND);
        let (request, ..) = wait(gate, queued());
        pool.keep(gate, MILLISECOND);
        (gate, request)
    });
    for ((next, request), tenths) in queue.iter_mut().zip([30, 15, 5]) {
        for _ in 0..tenths {
            for gate in [&second, &third, &last] {
                let events = watches.lock().unwrap().take_events(gate.host().who);
                gate.tick(events.unwrap_or_default());
            }
            pool.pass(SECOND / 10);
        }
        held.0.release(&Blocking, held.1);
        let Ok(Outcome::Granted(id, _)) = next.settle(request) else { panic!("it is next") };
        held = (next, id);
    }
    last.close();
    let pid_of = |gate: &Daemon| json!(pool.solo.machine().processes[gate.host().who].pid);
    let log = log(&pool);
    let line = log["lines"].as_array().unwrap().iter().find(|line| line["pid"] == pid_of(&last)).unwrap();
    assert_eq!(line["holder"]["pid"], pid_of(&first));
}

#[test]
fn a_refusal_is_written_within_10_ms_and_a_storm_once_a_second() {
    let pool = Pool::new(1);
    let gate = full(&pool);
    be_refused(&gate, "job");
    assert_eq!(column(&pool, "count"), json!([]), "its caller writes nothing");
    pool.keep(&gate, 10 * MILLISECOND);
    assert_eq!(column(&pool, "count"), json!([1]));
    for _ in 0..6000 {
        be_refused(&gate, "job");
        pool.keep(&gate, 10 * MILLISECOND);
    }
    pool.keep(&gate, SECOND);
    assert_eq!(column(&pool, "count"), json!([6001]));
    let writes = stored(&pool).concat().iter().filter(|byte| **byte == b'\n').count() / 2;
    assert!((60..=73).contains(&writes), "{writes}");
}

#[test]
fn what_could_not_be_written_is_reported_and_written_later() {
    let pool = Pool::new(1);
    let gate = full(&pool);
    pool.solo.intercept(|_, what| matches!(what, Use::Call(Call::Storage)).then_some(ErrorKind::StorageFull));
    for _ in 0..3 {
        be_refused(&gate, "job");
        pool.keep(&gate, 7 * SECOND);
    }
    pool.solo.stop_intercepting();
    assert_eq!(gate.status().problems.iter().map(|it| it.kind()).collect::<Vec<_>>(), ["log"]);
    pool.keep(&gate, 5 * SECOND);
    assert_eq!((&log(&pool)["totals"][0]["count"], gate.status().problems.len()), (&json!(3), 0));
}

/// A writer that fails at a step leaves the files as a kill at that step would.
#[test]
fn a_writer_may_stop_at_any_step_of_making_an_archive() {
    let pool = Pool::new(1);
    let (gate, mut random, mut stops) = (full(&pool), fastrand::Rng::with_seed(1), BTreeSet::new());
    for round in 0..800 {
        (0..32).for_each(|n| be_refused(&gate, format!("{round:0>200} {n}")));
        let (steps, last) = (Arc::new(AtomicU32::new(0)), random.u32(0..16));
        let count = steps.clone();
        pool.solo.intercept(move |_, what| {
            (matches!(what, Use::Call(Call::Storage)) && count.fetch_add(1, SeqCst) >= last)
                .then_some(ErrorKind::Other)
        });
        pool.keep(&gate, 10 * MILLISECOND);
        pool.solo.stop_intercepting();
        stops.extend((steps.load(SeqCst) > last).then_some(last));
        assert!(stored(&pool).iter().map(Vec::len).sum::<usize>() < 3 << 20);
        pool.keep(&gate, 6 * SECOND);
    }
    let (log, lines) = (log(&pool), column(&pool, "count").as_array().unwrap().len());
    assert_eq!((&log["totals"][0]["count"], &log["damaged"]), (&json!(800 * 32), &json!(0)));
    assert!(stops.contains(&10) && (2000..5000).contains(&lines), "{stops:?} {lines}");
}

#[test]
fn a_writer_may_stall_at_any_step_while_others_turn_the_log_over() {
    let burst = |pool: &Pool, gate: &Daemon, round: u32| {
        (0..32).for_each(|n| be_refused(gate, format!("{round:0>200} {n}")));
        pool.pass(SECOND);
    };
    let pool = Arc::new(Pool::new(1));
    let (late, other, mut random) = (full(&pool), Arc::new(pool.join()), fastrand::Rng::with_seed(1));
    let bursts = Arc::new(AtomicU32::new(0));
    for _ in 0..120 {
        burst(&pool, &late, bursts.fetch_add(1, SeqCst));
        let (mut step, meanwhile) = (random.i32(1..12), random.u32(0..40));
        let (inner, other, bursts) = (pool.clone(), other.clone(), bursts.clone());
        pool.solo.intercept(move |_, what| {
            step -= i32::from(matches!(what, Use::Call(Call::Storage)));
            for _ in (0..meanwhile).filter(|_| step == 0 && matches!(what, Use::Call(Call::Storage))) {
                burst(&inner, &other, bursts.fetch_add(1, SeqCst));
                other.tick(Default::default());
            }
            None
        });
        late.tick(Default::default());
        pool.solo.stop_intercepting();
    }
    [&late, &other].into_iter().for_each(|gate| gate.close());
    assert!(bursts.load(SeqCst) > 300);
    assert_eq!(log(&pool)["totals"][0]["count"], 32 * bursts.load(SeqCst));
}

#[test]
fn a_holder_puts_back_its_files_within_two_seconds_and_says_so() {
    let pool = Pool::new(1);
    let holder = full(&pool);
    pool.solo.machine().files = Default::default();
    pool.keep(&holder, 2 * SECOND + 10 * MILLISECOND);
    assert_eq!(column(&pool, "event"), json!(["trouble"]));
    assert_eq!(take(&pool.join(), RequestOptions::default()), None);
}
