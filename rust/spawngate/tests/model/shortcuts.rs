//! What is only there for speed, in virtual time: that it saves what it should, and gives way where it must.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use spawngate::{Blocking, Outcome, SlotId, Tie};
use spawngate_protocol::{Intent, RequestOptions, Spawn, new_stem};
use spawngate_system::{Events, Processes, lock};

use crate::daemon::{Daemon, Request};
use crate::machine::{Kind, Life, Op, Who};
use crate::pool::{MILLISECOND, Pool, declared, queued, take, wait};
use crate::solo::Use;

/// The steps that processes take during `act`.
fn steps(pool: &Pool, act: impl FnOnce()) -> Vec<Op> {
    let steps = Arc::new(Mutex::new(Vec::new()));
    let taken = steps.clone();
    pool.solo.intercept(move |_, what| {
        let Use::Op(op) = what else { return None };
        lock(&taken).push(op.clone());
        None
    });
    act();
    pool.solo.stop_intercepting();
    lock(&steps).clone()
}

/// How many versions are published during `act`, and how many listings begin.
fn writes_and_listings(pool: &Pool, act: impl FnOnce()) -> (usize, usize) {
    let steps = steps(pool, act);
    let count = |is_it: fn(&&Op) -> bool| steps.iter().filter(is_it).count();
    (count(|op| matches!(op, Op::Publish { .. })), count(|op| matches!(op, Op::BeginListing(_))))
}

fn begin_spawn(gate: &Daemon, options: RequestOptions) -> SlotId {
    let id = take(gate, RequestOptions { spawn: Some(Spawn::default()), ..options }).expect("a free slot");
    gate.begin_spawn(&Blocking, id).expect("an open gate");
    id
}

fn spawn(pool: &Pool, gate: &Daemon) -> Who {
    pool.tie_to_child(gate, begin_spawn(gate, RequestOptions::default()), Tie::default())
}

/// A gate that has just had a child, so that its next spawn is part of a run.
fn spawning_gate(pool: &Pool) -> Daemon {
    let gate = pool.join();
    let child = spawn(pool, &gate);
    pool.solo.machine().end(child, Life::Reaped);
    gate
}

fn is_appended_to(pool: &Pool) -> bool {
    let machine = pool.solo.machine();
    let mut entries = machine.files.iter().filter_map(|file| file.content.as_ref());
    entries.any(|content| String::from_utf8_lossy(content.bytes()).contains("\"slot\""))
}

/// Of a process that runs.
fn plant_for_new_process(pool: &Pool, ending: &str, content: &str) {
    let stem = new_stem(pool.solo.process(0, None).identity(), 0);
    pool.solo.machine().plant(format!("{stem}{ending}"), Kind::Regular, content);
}

fn plant_gate_of_older_release(pool: &Pool) {
    let header = r#"{"version":1,"boot":"","name":"","updated":0,"stale_after_ms":null,"limit":1,"budget":null,"usage":{}}"#;
    plant_for_new_process(pool, ".held", &format!("{header}\n[]\n"));
}

#[test]
fn a_run_of_short_children_takes_one_version_and_one_listing_each() {
    let pool = Pool::new(2);
    let gate = spawning_gate(&pool);
    let run = || {
        let child = spawn(&pool, &gate);
        pool.solo.machine().end(child, Life::Reaped);
    };
    assert_eq!(writes_and_listings(&pool, || (0..5).for_each(|_| run())), (5, 5));
    assert_eq!(pool.join().status().in_use, 0);
}

#[test]
fn a_reader_that_has_the_version_already_finds_the_tie() {
    let pool = Pool::new(2);
    let (gate, reader) = (spawning_gate(&pool), pool.join());
    let id = begin_spawn(&gate, RequestOptions::default());
    assert_eq!(take(&reader, RequestOptions { weight: 2, ..queued() }), None);
    let child = pool.tie_to_child(&gate, id, Tie::default());
    assert!(is_appended_to(&pool));
    pool.solo.machine().end(child, Life::Reaped);
    assert!(take(&reader, RequestOptions { weight: 2, ..queued() }).is_some());
}

#[test]
fn a_tie_is_in_a_whole_version_within_30_ms_or_before_the_program_exits() {
    for exits in [false, true] {
        let pool = Pool::new(2);
        let gate = spawning_gate(&pool);
        let id = begin_spawn(&gate, RequestOptions::default());
        gate.tick(Events::default());
        pool.tie_to_child(&gate, id, Tie::default());
        assert!(is_appended_to(&pool));
        if exits {
            spawngate::Gate::wind_down_all(&gate.keeper);
        } else {
            assert!(gate.tick(Events::default()).again_in <= Some(30 * MILLISECOND));
        }
        assert!(!is_appended_to(&pool));
        assert_eq!(pool.join().status().owners[0].in_use, 1);
    }
}

#[test]
fn a_tie_is_a_new_version_wherever_a_line_would_not_do() {
    let (usual, plainly) = (RequestOptions::default(), Tie::default());
    let fail_to_append = |pool: &Pool| {
        pool.solo
            .intercept(|_, what| matches!(what, Use::Op(Op::Append(..))).then_some(ErrorKind::StorageFull))
    };
    let nothing: fn(&Pool) = |_| ();
    let cases = [
        (1, usual, plainly, nothing),
        (2, declared(Intent::Automation), plainly, nothing),
        (2, usual, Tie { group: true, ..plainly }, nothing),
        (2, usual, Tie { warm_up: MILLISECOND, ..plainly }, nothing),
        (2, usual, plainly, plant_gate_of_older_release),
        (2, usual, plainly, fail_to_append),
        (2, usual, plainly, |pool| pool.pass(30 * MILLISECOND)),
    ];
    for (number, (limit, options, tie, arrange)) in cases.into_iter().enumerate() {
        let pool = Pool::new(limit);
        let gate = spawning_gate(&pool);
        arrange(&pool);
        pool.tie_to_child(&gate, begin_spawn(&gate, options), tie);
        let machine = pool.solo.machine();
        let entry =
            machine.files.iter().find(|it| it.author == Some(gate.host().who) && it.content.is_some());
        let text = String::from_utf8_lossy(entry.and_then(|it| it.content.as_ref()).unwrap().bytes());
        assert!(text.contains("\"child\"") && !text.contains("\"spawn\""), "case {number}: {text}");
    }
}

fn pool_with_watches() -> Pool {
    let mut pool = Pool::new(1);
    pool.solo.watches = Some(Arc::default());
    pool
}

/// A turn of the keeper, with whatever has happened to it. Returns whether that wakes a request.
fn hear(pool: &Pool, gate: &Daemon) -> bool {
    let events = lock(pool.solo.watches.as_ref().expect("a pool with watches")).take_events(gate.host().who);
    !gate.tick(events.unwrap_or_default()).wake.is_empty()
}

/// So many gates wait in order for a holder.
fn queue_up(
    pool: &Pool,
    length: usize,
    options: RequestOptions,
) -> ((Daemon, SlotId), Vec<(Daemon, Request)>) {
    let holder = pool.join();
    let id = take(&holder, queued()).expect("a free slot");
    let join = |_| {
        pool.pass(MILLISECOND);
        let gate = pool.join();
        let (request, ..) = wait(&gate, options);
        assert!(!hear(pool, &gate));
        (gate, request)
    };
    ((holder, id), (0..length).map(join).collect())
}

fn take_turn(pool: &Pool, (gate, request): &mut (Daemon, Request)) -> SlotId {
    assert!(hear(pool, gate), "it is not woken");
    let Ok(Outcome::Granted(id, _)) = gate.settle(request) else { panic!("it is not its turn") };
    id
}

#[test]
fn in_a_fast_queue_each_release_wakes_the_next_and_nobody_watches() {
    let pool = pool_with_watches();
    let ((holder, id), mut queue) = queue_up(&pool, 12, queued());
    holder.release(&Blocking, id);
    for position in 0..queue.len() {
        let mut id = None;
        let turn = writes_and_listings(&pool, || id = Some(take_turn(&pool, &mut queue[position])));
        assert_eq!(turn, (1, 2), "at {position}");
        for (sleeper, _) in &queue[(position + 1).max(2)..] {
            assert_eq!(writes_and_listings(&pool, || assert!(!hear(&pool, sleeper))), (0, 0));
        }
        queue[position].0.release(&Blocking, id.unwrap());
    }
}

#[test]
fn a_gate_that_has_moved_up_watches_after_5_ms_or_at_once_if_no_release_would_wake_it() {
    let automatic = RequestOptions { wait: Some(true), ..declared(Intent::Automation) };
    for (options, has_older, after) in [
        (queued(), false, 5 * MILLISECOND),
        (automatic, false, Duration::ZERO),
        (queued(), true, Duration::ZERO),
    ] {
        let pool = pool_with_watches();
        has_older.then(|| plant_gate_of_older_release(&pool));
        let ((holder, id), mut queue) = queue_up(&pool, 3, options);
        holder.release(&Blocking, id);
        take_turn(&pool, &mut queue[0]);
        let lists = || writes_and_listings(&pool, || assert!(!hear(&pool, &queue[2].0))).1 > 0;
        if !after.is_zero() {
            assert!(!lists());
            pool.pass(after - MILLISECOND);
            assert!(!lists());
            pool.pass(MILLISECOND);
        }
        assert!(lists());
    }
}

#[test]
fn a_request_that_joins_a_queue_of_the_dead_without_a_probe_is_woken_at_once() {
    let pool = pool_with_watches();
    let ((holder, _), queue) = queue_up(&pool, 8, queued());
    let gate = pool.join();
    queue.iter().map(|(gate, _)| gate).chain([&holder]).for_each(|it| pool.set_life(it, Life::Zombie));
    pool.pass(MILLISECOND);
    let (request, ..) = wait(&gate, queued());
    take_turn(&pool, &mut (gate, request));
}

#[test]
fn only_a_request_that_may_wait_stays_out_of_a_crowd_and_not_for_ever() {
    let in_a_hurry = RequestOptions { timeout: Some(Duration::ZERO), ..queued() };
    for (limit, arriving, options, expected) in [
        (8, 8, queued(), 5),
        (9, 8, queued(), 0),
        (1, 7, queued(), 0),
        (8, 8, RequestOptions::default(), 0),
        (8, 8, in_a_hurry, 0),
    ] {
        let pool = Pool::new(limit);
        (0..arriving).for_each(|_| plant_for_new_process(&pool, ".mark", "1"));
        let gate = pool.join();
        let mut request = gate.request(options, None);
        let pauses =
            (0..9).take_while(|_| matches!(gate.attempt(&mut request), Ok(Outcome::Retry(_)))).count();
        assert_eq!((pauses, gate.status().in_use), (expected, 1), "{arriving} arrive under a cap of {limit}");
    }
}

#[test]
fn a_command_inspects_no_living_owner_where_there_is_room_but_clears_away_the_dead() {
    let pool = Pool::new(8);
    let [living, dead] = [pool.join(), pool.join()].map(|gate| (take(&gate, queued()), gate).1);
    pool.solo.machine().end(dead.host().who, Life::Reaped);
    let steps =
        steps(&pool, || assert!(take(&pool.solo.command(pool.options.clone(), None), queued()).is_some()));
    let stem_of = |gate: &Daemon| format!("{}-", gate.host().identity().process.pid);
    let reads = steps
        .iter()
        .filter(|op| matches!(op, Op::Read(name) if name.bytes().starts_with(stem_of(&living).as_bytes())));
    assert_eq!(reads.count(), 1);
    assert!(
        !pool.solo.machine().names().iter().any(|name| name.bytes().starts_with(stem_of(&dead).as_bytes()))
    );
}

#[test]
fn a_helper_searches_no_pools_for_a_notice_about_the_queue_that_it_has_left() {
    let pool = pool_with_watches();
    let ((holder, id), mut queue) = queue_up(&pool, 3, queued());
    queue.iter_mut().take(2).for_each(|(gate, request)| gate.abort(request));
    holder.release(&Blocking, id);
    hear(&pool, &queue[2].0);
    pool.pass(5 * MILLISECOND);
    let id = take_turn(&pool, &mut queue[2]);
    let command = &queue[2].0;
    command.become_program(id, None);
    let searches = || {
        command.turn(crate::daemon::CHANGE);
        !command.host().take_jobs().is_empty()
    };
    assert!(!searches());
    pool.pass(50 * MILLISECOND);
    command.tick(Events::default());
    assert!(searches());
}
