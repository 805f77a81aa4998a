//! One daemon's whole life, again and again, with its uses of the machine failing from a later one each time.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use spawngate::{Blocking, Caller, Editor, Level, Options, PressureSource, Tie};
use spawngate_protocol::{Intent, OnLedgerError, RequestOptions};
use spawngate_system::{Clock, lock};

use crate::daemon::{CHANGE, Daemon, settings};
use crate::host::Call;
use crate::machine::{Life, Op};
use crate::pool::{Pool, SECOND, declared, queued, take};
use crate::solo::Use;

const STATE_DIR: &str = "state";

fn options(pool: &Pool) -> Options {
    let (state_dir, pressure) = (Some(STATE_DIR.into()), PressureSource::Sensors);
    Options { state_dir, pressure, on_ledger_error: OnLedgerError::Raise, ..pool.options.clone() }
}

/// It uses every part of the seam. Another gate holds one of the three slots. `check` is given what is held.
fn live(pool: &Pool, gate: &Daemon, check: impl Fn(usize)) {
    let memory = pool.solo.machine().witness.terms.memory.map(|_| 1);
    let sized = RequestOptions { memory, ..RequestOptions::default() };
    let requests = [declared(Intent::Automation), sized, RequestOptions::default()];
    let held: Vec<_> = requests.into_iter().filter_map(|options| take(gate, options)).collect();
    check(held.len());
    let mut waiter = gate.request(queued(), None);
    let _ = gate.settle(&mut waiter);
    if let Some(id) = held.first() {
        let (who, now) = (gate.host().who, gate.host().instant());
        let [leader, member] = [(); 2].map(|()| pool.solo.machine().processes.start_child(who, now));
        let pid = pool.solo.machine().processes[leader].pid;
        pool.solo.machine().processes[member].group = pid;
        gate.tie(&Blocking, *id, pid, Tie { group: true, ..Tie::default() }).expect("an untied slot");
        for process in [leader, member] {
            pool.solo.machine().end(process, Life::Zombie);
            pool.pass(SECOND);
            gate.tick(CHANGE);
        }
    }
    gate.abort(&mut waiter);
    gate.pause("a reason").and_then(|()| gate.resume()).expect("an open gate");
    gate.status();
    held.into_iter().for_each(|id| _ = gate.release(&Blocking, id));
}

/// Which error a use can give. A file that is busy is so only in a ledger, and only a shortage keeps one that is
/// there from being read.
fn failure(what: Use<'_>, kind: ErrorKind) -> Option<ErrorKind> {
    match what {
        Use::Op(Op::Read(_) | Op::BeginListing(_)) => {
            Some(kind).filter(|kind| *kind != ErrorKind::StorageFull)
        }
        Use::Op(
            Op::Create(_) | Op::CreateFolder(_) | Op::CreateMarker(_) | Op::Publish { .. } | Op::Remove(_),
        ) => Some(kind),
        Use::Call(_) if kind == ErrorKind::OutOfMemory => Some(kind),
        _ => None,
    }
}

/// Returns whether anything failed, and whether the gate warned.
fn fail_from(first: u32, count: u32, kind: ErrorKind, memory: Option<u64>) -> (bool, bool) {
    let pool = Pool::new(3);
    pool.solo.machine().witness.terms.memory = memory;
    let (other, host, uses) = (pool.join(), pool.solo.process(0, None), Arc::new(AtomicU32::new(0)));
    let sized = RequestOptions { memory: memory.map(|_| 1), ..RequestOptions::default() };
    take(&other, sized).expect("an empty pool");
    let (who, seen) = (host.who, uses.clone());
    pool.solo.intercept(move |by, what| {
        failure(what, kind)
            .filter(|_| by == who && (first..first + count).contains(&seen.fetch_add(1, SeqCst)))
    });
    let gate = Daemon::join(&host, options(&pool));
    let story = format!("{count} uses from {first} give {kind:?}");
    live(&pool, &gate, |held| {
        assert!(held <= 2 && other.status().in_use as usize > held, "{story}: {held} are held");
        assert!(kind != ErrorKind::WouldBlock || held == 2, "{story}: a busy file cost a slot");
    });
    pool.solo.stop_intercepting();

    // It mends by itself, once a call has been able to start its keeper.
    if gate.tick(CHANGE).again_in.is_none() {
        gate.status();
    }
    pool.keep(&gate, SECOND);
    assert_eq!(other.status().in_use, 1, "{story}");
    pool.pass(SECOND);
    gate.release(&Blocking, take(&gate, declared(Intent::Automation)).expect("a sound machine"));
    gate.resume().expect("an open gate");
    assert_eq!((gate.status().shared, gate.status().paused), (true, Some(false)), "{story}");
    gate.close();
    assert_eq!(pool.solo.disk.list(Path::new(STATE_DIR)), [], "{story}");
    (
        uses.load(SeqCst) > first,
        gate.take_log_records()
            .0
            .iter()
            .any(|note| note.level == Level::Warning && !note.text.contains("paused")),
    )
}

#[test]
fn whatever_fails_the_cap_holds_and_the_gate_recovers() {
    for (kind, count) in
        [ErrorKind::OutOfMemory, ErrorKind::StorageFull].into_iter().flat_map(|it| [(it, 1), (it, 30)])
    {
        let runs: Vec<_> = (0..)
            .map(|first| fail_from(first, count, kind, None))
            .take_while(|(failed, _)| *failed)
            .collect();
        let warned = runs.iter().filter(|(_, warned)| *warned).count();
        assert!(
            runs.len() > 30 && warned > runs.len() / 4,
            "{kind:?}: {warned} of {} runs warned",
            runs.len()
        );
    }
}

#[test]
fn a_busy_file_is_waited_for_and_is_no_trouble() {
    for (count, memory) in [(1, None), (30, None), (1, Some(9)), (30, Some(9))] {
        let runs = (0..)
            .map(|first| fail_from(first, count, ErrorKind::WouldBlock, memory))
            .take_while(|(failed, _)| *failed);
        assert!(runs.inspect(|(_, warned)| assert!(!warned)).count() > 30);
    }
}

/// It stands for the GIL.
struct Watchful(Arc<AtomicBool>);

impl Caller for Watchful {
    fn slowly<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.0.store(true, SeqCst);
        let done = work();
        self.0.store(false, SeqCst);
        done
    }
}

struct Impatient;

impl Caller for Impatient {
    fn slowly<T: Send>(&self, _: impl FnOnce() -> T + Send) -> T {
        panic!("the gate is locked during slow work")
    }
}

fn slow_call(what: Use<'_>) -> Option<Call> {
    match what {
        Use::Call(call @ (Call::Storage | Call::Sensor | Call::SearchGroup)) => Some(call),
        _ => None,
    }
}

#[test]
fn nothing_slow_is_done_under_the_lock() {
    let pool = Pool::new(3);
    let (gate, seen) = (Arc::new(pool.solo.join(options(&pool))), Arc::new(Mutex::new(Vec::new())));
    let (watched, note): (Weak<Daemon>, _) = (Arc::downgrade(&gate), seen.clone());
    pool.solo.intercept(move |_, what| {
        lock(&note).push(slow_call(what)?);
        watched.upgrade()?.limit(&Impatient);
        None
    });
    live(&pool, &gate, |_| ());
    assert!([Call::Storage, Call::Sensor, Call::SearchGroup].iter().all(|call| lock(&seen).contains(call)));
}

#[test]
fn neither_the_keeper_nor_a_caller_that_holds_its_own_lock_does_anything_slow() {
    let pool = Pool::new(3);
    let (gate, may_be_slow) = (pool.solo.join(options(&pool)), Arc::new(AtomicBool::new(false)));
    let (caller, slow_calls) = (Watchful(may_be_slow.clone()), Arc::new(AtomicU32::new(0)));
    let count = slow_calls.clone();
    pool.solo.intercept(move |_, what| {
        assert!(slow_call(what).is_none() || may_be_slow.load(SeqCst), "{what:?}");
        count.fetch_add(slow_call(what).is_some().into(), SeqCst);
        None
    });
    pool.pass(10 * SECOND);
    let mut request = gate.request(declared(Intent::Automation), None);
    spawngate::Gate::attempt(&gate, &caller, &mut request.pending, None).expect("an empty pool");
    let by_the_caller = slow_calls.load(SeqCst);
    gate.turn(CHANGE);
    caller.slowly(|| gate.run_jobs());
    assert!(0 < by_the_caller && by_the_caller < slow_calls.load(SeqCst));
}

#[test]
fn a_saved_cap_reaches_a_waiter_and_outlasts_a_home_that_cannot_be_read() {
    let pool = Pool::new(1);
    let (gate, host) = (pool.join(), pool.solo.process(0, None));
    take(&gate, RequestOptions::default()).unwrap();
    crate::pool::wait(&gate, queued());
    Editor { host: &host, settings: &settings(&host, pool.options.clone()) }.save_limit(Some(2)).unwrap();
    assert!(pool.keep(&gate, 3 * SECOND).is_some());
    pool.solo.intercept(|_, what| slow_call(what).map(|_| ErrorKind::PermissionDenied));
    let status = gate.status();
    assert_eq!(
        (status.limit, status.problems.iter().map(|it| it.kind()).collect()),
        (2, vec!["saved cap", "saved pause"])
    );
}
