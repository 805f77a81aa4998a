//! Who goes next, in virtual time: turns, requests that stay, the starving, and a lowered cap.

use std::time::Duration;

use spawngate::{Blocking, Editor, Error, Options, Outcome, SlotId, Tie};
use spawngate_protocol::{Budget, Intent, Order, Paused, Reason, RequestOptions, WaitReason};

use crate::daemon::{CHANGE, Daemon, Request, settings};
use crate::machine::{HOUR, Life};
use crate::pool::{MILLISECOND, Pool, SECOND, declared, queued, take, wait};

fn of_client(client: i64) -> RequestOptions {
    RequestOptions { client: Some(client), ..queued() }
}

fn staying() -> RequestOptions {
    RequestOptions { wait: Some(true), defers: false, ..declared(Intent::AutomaticRestore) }
}

fn granted(gate: &Daemon, request: &mut Request) -> Option<SlotId> {
    if let Ok(Outcome::Granted(id, _)) = gate.settle(request) { Some(id) } else { None }
}

/// Each is marked by a letter.
struct Waiters<'a>(&'a Pool, Vec<(char, &'a Daemon, Request)>);

impl<'a> Waiters<'a> {
    fn add(&mut self, marks: &str, gate: &'a Daemon) {
        for mark in marks.chars() {
            self.0.pass(MILLISECOND);
            self.1.push((mark, gate, wait(gate, of_client(mark as i64)).0));
        }
    }

    /// The youngest tries first, so that only the queue can keep it back.
    fn serve_one(&mut self) -> Option<(char, &'a Daemon, SlotId)> {
        self.0.pass(MILLISECOND);
        let mut tries = self.1.iter_mut().enumerate().rev();
        let (at, id) = tries.find_map(|(at, (_, gate, request))| Some((at, granted(gate, request)?)))?;
        let (mark, gate, _) = self.1.remove(at);
        Some((mark, gate, id))
    }

    fn serve(&mut self, count: usize) -> String {
        let served =
            std::iter::from_fn(|| self.serve_one().inspect(|(_, gate, id)| _ = gate.release(&Blocking, *id)));
        served.take(count).map(|(mark, ..)| mark).collect()
    }
}

fn in_order(pool: &Pool, order: Order) -> Daemon {
    pool.solo.join(Options { order, ..pool.options.clone() })
}

#[test]
fn clients_take_turns_with_each_other_and_with_other_gates() {
    for (order, expected) in [(Order::Oldest, "aaaaabbbxyz"), (Order::Turns, "abxyabzabaa")] {
        let pool = Pool::new(1);
        let (gate, other) = (in_order(&pool, order), pool.join());
        let (held, mut waiters) = (take(&other, queued()).unwrap(), Waiters(&pool, Vec::new()));
        waiters.add("aaaaabbb", &gate);
        waiters.add("xy", &other);
        other.release(&Blocking, held);
        let first = waiters.serve(3);
        waiters.add("z", &other);
        assert_eq!(first + &waiters.serve(99), expected);
        assert_eq!(gate.status().waiting, 0);
    }
}

#[test]
fn room_for_many_is_shared_round_by_round() {
    let pool = Pool::new(7);
    let gate = in_order(&pool, Order::Turns);
    let held = take(&gate, RequestOptions { weight: 7, ..queued() }).unwrap();
    let mut waiters = Waiters(&pool, Vec::new());
    waiters.add("aaaaaaabbbbbbbc", &gate);
    gate.release(&Blocking, held);
    let woken = gate.tick(CHANGE).wake;
    let marks =
        waiters.1.iter().filter(|(.., request)| woken.contains(&request.ticket)).map(|(mark, ..)| mark);
    assert_eq!(String::from_iter(marks), "aaabbbc");
}

#[test]
fn a_client_that_gives_up_its_first_waiter_keeps_its_turn() {
    let pool = Pool::new(1);
    let gate = in_order(&pool, Order::Turns);
    let (held, mut waiters) = (take(&gate, queued()).unwrap(), Waiters(&pool, Vec::new()));
    waiters.add("aaaab", &gate);
    for at in [2, 0] {
        gate.abort(&mut waiters.1.remove(at).2);
    }
    gate.release(&Blocking, held);
    assert_eq!(waiters.serve(99), "aba");
}

#[test]
fn a_request_that_does_not_queue_passes_a_person_for_one_second_and_a_restore_for_ever() {
    let heavy = RequestOptions { weight: 4, ..queued() };
    for (waiter, passes_later) in [(heavy, false), (RequestOptions { weight: 4, ..staying() }, true)] {
        let pool = Pool::new(4);
        let (gate, other) = (pool.join(), pool.join());
        take(&gate, queued()).unwrap();
        wait(&other, waiter);
        let passes = || take(&gate, RequestOptions::default()).is_some();
        pool.pass(SECOND - MILLISECOND);
        assert!(passes());
        pool.pass(MILLISECOND);
        assert_eq!(passes(), passes_later);
    }
}

#[test]
fn a_waiter_that_could_not_use_the_room_is_passed_however_long_it_has_waited() {
    let pool = Pool::new(2);
    let (gate, stopped) = (pool.join(), pool.join());
    let stricter = pool.solo.join(Options { limit: Some(1), ..pool.options.clone() });
    let held = [(); 2].map(|()| take(&gate, queued()).unwrap());
    let _waiting = [&stopped, &stricter].map(|other| wait(other, queued()));
    pool.set_life(&stopped, Life::Stopped);
    pool.pass(5 * SECOND);
    gate.release(&Blocking, held[0]);
    assert!(take(&gate, RequestOptions::default()).is_some());
}

#[test]
fn a_command_that_does_not_queue_sees_a_hung_waiter_leave_its_turn_unused() {
    for is_hung in [true, false] {
        let pool = Pool::new(1);
        let (holder, waiter) = (pool.join(), pool.join());
        let held = take(&holder, queued()).unwrap();
        let (mut waiting, ..) = wait(&waiter, queued());
        pool.pass(5 * SECOND);
        holder.release(&Blocking, held);
        let command = pool.solo.command(pool.options.clone(), None);
        let (mut request, mut took) = (command.request(RequestOptions::default(), None), Duration::ZERO);
        let ended = loop {
            match command.attempt(&mut request) {
                Ok(Outcome::Retry(pause)) => took += pause,
                ended => break ended,
            }
            pool.pass(10 * MILLISECOND);
            assert!(is_hung || granted(&waiter, &mut waiting).is_some());
        };
        assert_eq!((ended.is_ok(), took), (is_hung, if is_hung { SECOND } else { 10 * MILLISECOND }));
    }
}

#[test]
fn a_request_that_stays_holds_up_nobody_in_a_pause_and_has_its_place_afterwards() {
    let pool = Pool::paced(1, Budget { burst: 9, ..Budget::default() });
    let (first, second, other) = (pool.join(), pool.join(), pool.join());
    let host = pool.solo.process(0, None);
    let operator = Editor { host: &host, settings: &settings(&host, pool.options.clone()) };
    operator.set_paused(true).unwrap();
    pool.pass(3 * SECOND);
    let [(mut older, awaiting, _), (mut younger, ..)] = [&first, &second].map(|gate| {
        pool.pass(MILLISECOND);
        wait(gate, staying())
    });
    assert_eq!((awaiting, pool.keep(&first, 100 * SECOND)), (WaitReason::Resume(Paused::Pool), None));
    let undeclared = take(&other, RequestOptions { restore: true, ..queued() }).unwrap();
    other.release(&Blocking, undeclared);

    operator.set_paused(false).unwrap();
    assert!(pool.keep(&first, 3 * SECOND).is_some());
    assert!(granted(&second, &mut younger).is_none() && granted(&first, &mut older).is_some());
}

#[test]
fn a_request_that_stays_is_deferred_at_its_deadline() {
    let pool = Pool::new(1);
    let gate = pool.join();
    gate.pause("a test").unwrap();
    let (mut request, awaiting, _) = wait(&gate, RequestOptions { timeout: Some(HOUR), ..staying() });
    assert_eq!((awaiting, pool.keep(&gate, HOUR - MILLISECOND)), (WaitReason::Resume(Paused::Gate), None));
    pool.pass(MILLISECOND);
    assert!(matches!(gate.settle(&mut request), Err(Error::Refused(it)) if it.reason == Reason::Paused));
}

#[test]
fn a_tied_slot_is_starting_until_it_has_started_its_warm_up_is_over_or_its_owner_is_gone() {
    for (warm_up, ending) in [(Duration::MAX, "started"), (2 * HOUR, "time"), (Duration::MAX, "death")] {
        let pool = Pool::new(4);
        let (gate, reader) =
            (pool.solo.join(Options { stale_after: None, ..pool.options.clone() }), pool.join());
        let id = take(&gate, staying()).unwrap();
        pool.tie_to_child(&gate, id, Tie { warm_up, ..Tie::default() });
        pool.pass(HOUR);
        assert_eq!(reader.status().budget.starting_in_use, 1);
        match ending {
            "started" => gate.started(&Blocking, id),
            "time" => pool.pass(HOUR),
            _ => pool.set_life(&gate, Life::Reaped),
        }
        let status = reader.status();
        assert_eq!((status.budget.starting_in_use, status.in_use), (0, 1), "{ending}");
    }
}
