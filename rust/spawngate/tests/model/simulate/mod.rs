//! Seeded runs of more owners than can be explored, with waiters, children, restarts and the passing of time.

mod fate;
mod program;
mod waiters;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use spawngate_protocol::Budget;
use spawngate_protocol::Instant;

use self::fate::Fate;
use self::program::Program;
use self::world::{Actor, Killed, Stage, World};
use crate::host::Flaw;
use crate::machine::{BOOTED_FOR, Kind, Ledger, Machine, Op, Platform, Reply};
use crate::solo::audit;
use crate::witness::{Rule, Terms, Violation};

const QUICK: u64 = 100;
/// An owner that ends is replaced for this long, and lives at most this long.
const LASTS: Duration = Duration::from_secs(6);
/// Longer than any stop and than any child's life, so no run depends on ignoring an entry.
const STALE_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    seed: u64,
    terms: Terms,
    owners: usize,
    namespaces: u64,
    /// Of 256 steps, how many let others run first.
    preemption: u8,
    kills: bool,
    stops: bool,
    /// Only in one namespace, since a plain entry's pid is taken at its word.
    plain: bool,
    /// Whether some gates have `order="turns"`, and clients with backlogs.
    turns: bool,
    /// Whether no process can be watched.
    polls: bool,
    flaw: Option<Flaw>,
    /// A flaw too: no watch ever fires.
    is_deaf: bool,
    loses_notifications: bool,
    ignores_order: bool,
}

impl Plan {
    fn of(seed: u64) -> Self {
        let mut random = Rng::with_seed(!seed);
        let (live, starting, burst) = (random.u32(1..6), random.u32(1..4), random.u32(1..4));
        let budget = Budget { live, starting, burst, rate: 0.5 + 8.0 * random.f64() };
        let namespaces = if random.u8(..4) == 0 { 3 } else { 1 };
        Self {
            seed,
            terms: Terms { budget, ..Terms::cap(random.u32(1..9)) },
            owners: random.usize(4..=12),
            namespaces,
            preemption: 8 << random.u8(..4),
            kills: random.bool(),
            stops: random.u8(..3) == 0,
            plain: namespaces == 1 && random.u8(..3) == 0,
            turns: random.u8(..3) == 0,
            polls: false,
            flaw: None,
            is_deaf: false,
            loses_notifications: false,
            ignores_order: false,
        }
    }

    fn elsewhere(seed: u64) -> Self {
        let (plan, platform) = (Self::of(seed), [Platform::MacOs, Platform::Windows][seed as usize % 2]);
        // On every other Mac, each third process is in a sandbox.
        let confined = if matches!(seed % 8, 0 | 2) { 0x9249_2492_4924_9249 } else { 0 };
        Self { terms: Terms { platform, confined, ..plan.terms }, namespaces: 1, polls: seed % 4 < 2, ..plan }
    }
}

#[derive(Debug, Default, PartialEq)]
struct Totals {
    steps: u64,
    processes: usize,
    grants: u32,
    grants_after_waiting: u64,
    turns_passed: u64,
    /// Opens that met a rename, and files that a cleaner took.
    flickers: u64,
    cleaned: usize,
}

fn simulate(plan: Plan, totals: &mut Totals) -> Result<(), Violation> {
    let stage = Arc::new(Stage::new(World::new(plan)));
    thread::scope(|scope| {
        for seat in 0..plan.owners {
            let stage = &stage;
            scope.spawn(move || fill_seat(stage, seat));
        }
    });
    let mut world = stage.world();
    totals.steps += world.steps;
    totals.flickers += world.flickers;
    totals.cleaned += world.cleaned;
    totals.processes += world.machine.processes.iter().count();
    totals.grants += world.machine.witness.grants;
    totals.grants_after_waiting += world.waiters.served;
    totals.turns_passed += world.waiters.turns_passed;
    world.machine.witness.violation.take().map_or(Ok(()), Err)?;
    audit(&world.machine, plan.flaw)
}

fn fill_seat(stage: &Arc<Stage>, seat: usize) {
    while stage.await_turn(seat) {
        let mut world = stage.world();
        let now = world.machine.now;
        if now > BOOTED_FOR + LASTS {
            break;
        }
        let namespace = seat as u64 % world.plan.namespaces;
        let who = world.machine.processes.start_owner(namespace, now);
        (world.seats[seat].who, world.seats[seat].is_idle) = (Some(who), false);
        drop(world);
        let ended =
            catch_unwind(AssertUnwindSafe(|| Program::run(Actor { stage: stage.clone(), seat, who })));
        let mut world = stage.world();
        let has_panicked = ended.is_err_and(|cause| !cause.is::<Killed>());
        world.machine.witness.require(Rule::GateWorks, !has_panicked, |_| "a panic, shown above".into());
        world.befall(Fate::Exit(who));
        world.seats[seat].is_idle = false;
        let restart = world.machine.now + world.micros(300_000);
        drop(world);
        stage.give_way(seat, restart);
    }
    stage.give_way(seat, Instant::NEVER);
}

fn keeps_every_rule(seeds: Range<u64>, plan_of: fn(u64) -> Plan) -> Totals {
    let mut totals = Totals::default();
    for plan in seeds.clone().map(plan_of) {
        if let Err(Violation { rule, story }) = simulate(plan, &mut totals) {
            panic!("{rule:?} is broken: {story}\n{plan:?}");
        }
    }
    println!("simulated seeds {seeds:?}, one schedule each: {totals:?}");
    assert!(
        totals.grants_after_waiting.min(totals.turns_passed) > seeds.end - seeds.start,
        "too few waited to say anything"
    );
    totals
}

/// Each rule must be seen to fail within the seeds of the quick run.
fn breaks(rule: Rule, spoil: impl Fn(Plan) -> Plan) {
    let plans =
        (0..QUICK).map(Plan::of).map(|plan| Plan { terms: Terms { only: Some(rule), ..plan.terms }, ..plan });
    let broken = plans.map(spoil).find_map(|plan| simulate(plan, &mut Totals::default()).err());
    assert_eq!(broken.map(|violation| violation.rule), Some(rule));
}

#[test]
fn many_owners_keep_every_rule() {
    keeps_every_rule(0..QUICK, Plan::of);
}

#[test]
fn many_owners_on_macos_and_windows_keep_every_rule() {
    let totals = keeps_every_rule(0..QUICK / 4, Plan::elsewhere);
    assert!(totals.flickers > 0 && totals.cleaned == 0, "{totals:?}");
}

#[test]
fn the_cleaner_takes_the_files_that_nobody_keeps() {
    let mut totals = Totals::default();
    let plans = (0..QUICK).map(|seed| Plan { flaw: Some(Flaw::NoKeeping), ..Plan::elsewhere(seed) });
    assert!(plans.map(|plan| (simulate(plan, &mut totals), totals.cleaned)).any(|(_, cleaned)| cleaned > 0));
}

#[test]
#[ignore = "make proof"]
fn proof_on_macos_and_windows() {
    keeps_every_rule(QUICK / 4..1000, Plan::elsewhere);
}

#[test]
#[ignore = "make proof"]
fn proof() {
    keeps_every_rule(QUICK..2000, Plan::of);
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let [mut first, mut second] = [Totals::default(), Totals::default()];
    simulate(Plan::of(1), &mut first).unwrap();
    simulate(Plan::of(1), &mut second).unwrap();
    assert_eq!(first, second);
}

#[test]
fn a_broken_protocol_is_noticed() {
    for (flaw, rule) in [
        (Flaw::ReadBeforeWrite, Rule::Cap),
        (Flaw::NoPin, Rule::Cap),
        (Flaw::Unseen("bucket"), Rule::Rate),
        (Flaw::Unseen("waiters"), Rule::OldestFirst),
        (Flaw::Unseen("waiters"), Rule::NobodyStarves),
        (Flaw::Unseen("child"), Rule::NoOrphanIsForgotten),
    ] {
        breaks(rule, |plan| Plan { flaw: Some(flaw), ..plan });
    }
}

#[test]
fn a_gate_that_gives_no_turns_is_noticed() {
    breaks(Rule::OldestFirst, |plan| Plan { ignores_order: true, ..plan });
}

#[test]
fn without_watches_or_notifications_a_waiter_is_seen_to_sleep_by_a_free_slot() {
    breaks(Rule::NoWaiterSleepsByAFreeSlot, |plan| Plan { is_deaf: true, ..plan });
    breaks(Rule::NoWaiterSleepsByAFreeSlot, |plan| Plan { loses_notifications: true, ..plan });
}

#[test]
fn a_reader_may_be_stopped_in_a_listing_while_any_number_of_files_arrive() {
    let mut machine = Machine::new(Terms { platform: Platform::Windows, ..Terms::cap(1) });
    let reader = machine.processes.start_owner(0, machine.now);
    machine.apply(reader, &Op::BeginListing(Ledger::Pool), 0);
    (0..100).for_each(|number| machine.plant(format!("{number}.held"), Kind::Regular, ""));
    let reply = machine.apply(reader, &Op::EndListing(Ledger::Pool), 0);
    assert!(matches!(&reply, Reply::Listing(listed) if listed.len() == 100), "{reply:?}");
}
