//! Learned sizes, in virtual time. The machine has 900 MiB above its floor.

use std::io::ErrorKind;

use spawngate::{Blocking, Options, Outcome, SlotId, Tie};
use spawngate_protocol::{Mode, WaitReason};
use spawngate_system::Events;

use crate::daemon::{Daemon, Request};
use crate::host::Call;
use crate::machine::{Life, Machine, Who};
use crate::pool::{MILLISECOND, Pool, SECOND, queued};
use crate::solo::{Solo, Use};
use crate::witness::Terms;

const MIB: u64 = 1 << 20;
const NEW: u64 = 540;

fn pool() -> Pool {
    let terms = Terms { memory: Some(1000 * MIB), ..Terms::cap(64) };
    let mut solo = Solo::new(Machine::new(terms));
    solo.watches = Some(Default::default());
    Pool { solo, options: terms.options() }
}

fn ask(pool: &Pool, gate: &Daemon) -> (Request, Outcome) {
    pool.pass(MILLISECOND);
    let Request { ticket, pending } = gate.request(queued(), None);
    let mut request = Request { ticket, pending: pending.of_kind(Some("kind".into())) };
    let outcome = gate.settle(&mut request).expect("no refusal");
    (request, outcome)
}

fn mib_of(gate: &Daemon, id: SlotId) -> u64 {
    gate.slot(&Blocking, id).and_then(|slot| slot.memory).expect("a promise").bytes / MIB
}

/// Returns its slot and its process, which uses so many MiB.
fn start(pool: &Pool, gate: &Daemon, mib: u64) -> (SlotId, Who) {
    let (_, outcome) = ask(pool, gate);
    let Outcome::Granted(id, _) = outcome else { panic!("{outcome:?}") };
    let child = pool.tie_to_child(gate, id, Tie::default());
    pool.solo.machine().processes[child].bytes = mib * MIB;
    (id, child)
}

fn run(pool: &Pool, gate: &Daemon, mib: u64) -> u64 {
    let (id, child) = start(pool, gate, mib);
    let promised = mib_of(gate, id);
    pool.keep(gate, 50 * MILLISECOND);
    pool.solo.machine().end(child, Life::Reaped);
    gate.tick(Events { exit: true, ..Events::default() });
    pool.keep(gate, SECOND);
    promised
}

#[test]
fn jobs_that_never_end_start_a_minute_apart_until_their_kind_is_known() {
    let pool = pool();
    let gate = pool.join();
    for _ in 0..3 {
        let (id, _) = start(&pool, &gate, 80);
        assert_eq!(mib_of(&gate, id), NEW);
        let (mut next, outcome) = ask(&pool, &gate);
        assert!(matches!(outcome, Outcome::Wait(WaitReason::Memory, _)));
        let waited = pool.keep(&gate, 120 * SECOND).expect("its turn");
        assert_eq!(((waited + 5 * MILLISECOND).as_secs(), mib_of(&gate, id)), (60, 100));
        gate.abort(&mut next);
    }
    let other = pool.join();
    assert_eq!([(); 2].map(|()| mib_of(&other, start(&pool, &other, 80).0)), [100; 2]);
}

#[test]
fn a_job_of_50_ms_is_measured() {
    let pool = pool();
    assert_eq!([(); 4].map(|()| run(&pool, &pool.join(), 200)), [NEW, NEW, NEW, 250]);
}

#[test]
fn a_waiter_that_sleeps_far_down_the_queue_publishes_its_new_size() {
    let pool = pool();
    let holder = pool.join();
    start(&pool, &holder, 0);
    let gates = [(); 10].map(|()| pool.join());
    let _waiters = gates.each_ref().map(|gate| (ask(&pool, gate), pool.keep(gate, MILLISECOND)));
    let wanted = || holder.status().owners.iter().flat_map(|it| &it.waiters).filter_map(|it| it.memory).min();
    assert_eq!(wanted().map(|it| it / MIB), Some(NEW));
    let observer = pool.solo.join(Options { mode: Mode::Observe, ..pool.options.clone() });
    (0..3).for_each(|_| _ = run(&pool, &observer, 80));
    pool.keep(&gates[9], 2 * SECOND);
    assert_eq!(wanted(), Some(100 * MIB));
}

/// A kill between two calls leaves on the disk what a failure of all later calls does.
#[test]
fn a_home_that_fails_from_any_call_on_changes_nothing_but_what_others_learn() {
    for failing_from in 0.. {
        let (pool, mut calls) = (pool(), 0);
        let (gate, next) = (pool.join(), pool.join());
        pool.solo.intercept(move |_, what| {
            calls += u32::from(matches!(what, Use::Call(Call::Storage)));
            (matches!(what, Use::Call(Call::Storage)) && calls > failing_from)
                .then_some(ErrorKind::StorageFull)
        });
        assert_eq!([(); 4].map(|()| run(&pool, &gate, 200)), [NEW, NEW, NEW, 250], "{failing_from}");
        pool.solo.stop_intercepting();
        match run(&pool, &next, 200) {
            NEW => {}
            learned => return assert!(learned == 250 && failing_from > 20, "{learned} from {failing_from}"),
        }
    }
}
