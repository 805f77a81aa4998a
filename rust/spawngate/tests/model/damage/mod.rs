//! Damaged entries, plain entries, names and pauses, fed through a whole gate. It knows the formats, so it reaches the
//! arithmetic behind the parsers; rust/fuzz has the parsers themselves. Run it in the dev profile, where an overflow is a panic.

mod mutate;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::json;
use spawngate::{Blocking, Error, Options, Outcome, SlotId, Tie};
use spawngate_protocol::{Budget, Intent, Mode, POOL_PAUSE, PoolPause, RequestOptions, encode_stored};
use spawngate_system::{Clock, Events};

use crate::daemon::{CHANGE, Daemon, Request};
use crate::machine::{File, Kind, Life, Machine, Text, folder_of};
use crate::solo::Solo;
use crate::witness::Terms;

const TERMS: Terms = Terms {
    confined: 0,
    limit: 8,
    budget: Budget { live: 8, starting: 3, rate: 1.0, burst: 3 },
    memory: None,
    platform: crate::machine::Platform::Linux,
    flickers: 0,
    only: None,
};
/// For a loop that never asks the host anything. One case takes about a millisecond.
const HANGS_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
struct Totals {
    cases: u64,
    /// Cases whose every file was reported as unreadable.
    unreadable: u64,
    /// Cases in which no file was.
    readable: u64,
}

fn ask(gate: &Daemon, options: RequestOptions) -> (Request, Option<SlotId>) {
    let mut request = gate.request(options, Some("label".into()));
    match gate.settle(&mut request) {
        Ok(Outcome::Granted(id, _)) => (request, Some(id)),
        Err(error @ (Error::Ledger(_) | Error::Closed(_))) => panic!("{error}"),
        _ => (request, None),
    }
}

fn automatic() -> RequestOptions {
    RequestOptions { intent: Some(Intent::Automation), ..RequestOptions::default() }
}

/// A machine with live processes and an empty ledger, and the files that real gates wrote there.
fn specimens() -> (Machine, Vec<File>) {
    let solo = Solo::new(Machine::new(TERMS));
    let gates = [0, 0, 1].map(|namespace| Daemon::join(&solo.process(namespace, None), TERMS.options()));
    let mut pids = Vec::new();
    for (gate, group) in gates.iter().zip([false, true, false]) {
        let (who, now) = (gate.host().who, gate.host().instant());
        let child = solo.machine().processes.start_child(who, now);
        pids.push(solo.machine().processes[child].pid);
        let id = ask(gate, automatic()).1.expect("a token");
        gate.tie(&Blocking, id, pids[who], Tie { group, warm_up: Duration::from_secs(1), awaited: false })
            .expect("untied");
    }
    gates[1].adopt(pids[0]).expect("an open gate");
    for gate in &gates {
        ask(gate, automatic());
    }
    ask(&gates[0], RequestOptions { weight: 8, wait: Some(true), ..RequestOptions::default() });
    gates[1].pause("a reason").expect("an open gate");
    // The last version of this entry is a reservation.
    ask(&gates[2], RequestOptions::default());

    let mut machine = solo.machine().clone();
    let now = machine.unix_ms();
    let plain = json!({"schemaVersion": 1, "pid": pids[0], "updatedAt": now, "terminals": 2, "name": "plain",
        "automaticInFlight": 1, "automaticLive": 1, "automaticAdmits": [now - 900, now]});
    machine.plant(format!("{}.json", pids[0]), Kind::Regular, plain.to_string());
    let pause = PoolPause { generation: 2, resumed: 1, since_unix_ms: Some(now) };
    machine.plant(POOL_PAUSE, Kind::Regular, encode_stored(&pause).expect("JSON"));
    let files = std::mem::take(&mut machine.files);
    let with_content = files.iter().filter(|file| file.content.is_some() && folder_of(&file.name).is_none());
    (machine, with_content.cloned().collect())
}

fn plant(machine: &mut Machine, specimens: &[File], random: &mut Rng) {
    for _ in 0..random.usize(1..4) {
        let specimen = &specimens[random.usize(..specimens.len())];
        let mut name = specimen.name.bytes().to_vec();
        let mut content = specimen.content.as_ref().map(Text::bytes).unwrap_or_default().to_vec();
        for _ in 0..random.usize(1..4) {
            match random.u8(..10) {
                0 => name = mutate::name(&name, random),
                _ => content = mutate::content(&content, random),
            }
        }
        machine.plant(name, if random.u8(..50) == 0 { Kind::Special } else { Kind::Regular }, content);
    }
}

fn feed(mut machine: Machine, specimens: &[File], seed: u64, totals: &mut Totals) {
    let random = &mut Rng::with_seed(seed);
    for who in 0..machine.processes.iter().count() {
        machine.processes[who].life = [Life::Zombie, Life::Reaped, Life::Stopped]
            .get(random.usize(..10))
            .copied()
            .unwrap_or(Life::Running);
    }
    let solo = Solo::new(machine);
    let budget = Budget { rate: [0.0001, 1.0, 10_000.0][random.usize(..3)], ..TERMS.budget };
    let limit = random.bool().then_some(TERMS.limit);
    let (mode, orca) = (if random.u8(..8) == 0 { Mode::Observe } else { Mode::Enforce }, random.u8(..8) == 0);
    let gate = solo.join(Options {
        limit,
        follows_pool: limit.is_none(),
        single_request: limit.is_none(),
        budget,
        mode,
        orca,
        ..TERMS.options()
    });
    let own = solo.machine().names();
    plant(&mut solo.machine(), specimens, random);
    let names = solo.machine().names();
    let planted: Vec<_> = names.iter().filter(|name| !own.contains(name)).collect();

    // A grant reads less of an entry than a status does, so it comes first.
    let first =
        ask(&gate, RequestOptions { weight: TERMS.limit, timeout: Some(Duration::ZERO), ..automatic() }).1;
    let problems = gate.status().problems;
    let is_reported = |name: &&&Text| {
        let quoted = format!("ignoring {:?}", String::from_utf8_lossy(name.bytes()));
        problems.iter().any(|problem| problem.to_string().starts_with(&quoted))
    };
    let reported = planted.iter().filter(is_reported).count();
    let is_unreadable = reported == planted.len();
    assert!(first.is_some() || !is_unreadable, "files that cannot be read blocked a start: {problems:?}");
    totals.cases += 1;
    totals.unreadable += u64::from(is_unreadable);
    totals.readable += u64::from(reported == 0);
    first.map(|id| gate.release(&Blocking, id));
    exercise(&gate, &solo, specimens, random);
}

fn exercise(gate: &Daemon, solo: &Solo, specimens: &[File], random: &mut Rng) {
    for options in [
        automatic(),
        RequestOptions::default(),
        RequestOptions { weight: TERMS.limit, ..RequestOptions::default() },
        automatic(),
    ] {
        let (mut request, _) = ask(gate, RequestOptions { wait: Some(random.bool()), ..options });
        match random.u8(..6) {
            0 => _ = gate.adopt(random.u32(2..7)),
            1 => plant(&mut solo.machine(), specimens, random),
            2 => gate.pause("a reason").expect("an open gate"),
            _ => {}
        }
        let later = gate.host().instant() + Duration::from_millis([0, 1, 1100, 400_000][random.usize(..4)]);
        solo.machine().now = later;
        let tick = gate.tick(Events { exit: random.bool(), ..CHANGE });
        assert!(tick.again_in.is_some_and(|nap| !nap.is_zero()), "the keeper would spin");
        if tick.wake.contains(&request.ticket) {
            let _ = gate.attempt(&mut request);
        }
    }
    for _ in 0..2 {
        let status = gate.status();
        assert!(status.shared, "{:?}", status.problems);
        serde_json::to_vec(&status).expect("a status that can be shown");
        gate.close();
    }
}

fn fuzz(goes_on: impl Fn(u64) -> bool + Send + 'static) {
    let (at, (done, finished)) = (Arc::new(AtomicU64::new(0)), channel());
    let progress = at.clone();
    thread::spawn(move || {
        let ((machine, specimens), mut totals) = (specimens(), Totals::default());
        for seed in (0..).take_while(|seed| goes_on(*seed)) {
            progress.store(seed, Ordering::Relaxed);
            feed(machine.clone(), &specimens, seed, &mut totals);
        }
        done.send(totals)
    });
    let totals = loop {
        let before = at.load(Ordering::Relaxed);
        match (finished.recv_timeout(HANGS_AFTER), at.load(Ordering::Relaxed)) {
            (Ok(totals), _) => break totals,
            (Err(RecvTimeoutError::Timeout), seed) => assert_ne!(seed, before, "this seed hangs"),
            (Err(RecvTimeoutError::Disconnected), seed) => panic!("seed {seed} fails"),
        }
    };
    println!("fuzzed {totals:?}");
    assert!(
        totals.unreadable.min(totals.readable) > totals.cases / 10,
        "the damage is too slight or too heavy"
    );
}

#[test]
fn damaged_files_cause_no_panic_or_hang_and_unreadable_ones_block_nothing() {
    fuzz(|seed| seed < 5000);
}

#[test]
#[ignore = "make fuzz"]
fn long() {
    let seconds = std::env::var("FUZZ_SECONDS").unwrap().parse().expect("whole seconds");
    let began = Instant::now();
    fuzz(move |_| began.elapsed().as_secs() < seconds);
}
