//! Random trees of nested requests, over several pools and memory, in virtual time. A job starts its children, waits for
//! them, works a little and ends. `forest.rs` says what should happen.

mod forest;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use spawngate::{Blocking, Error, Options, Outcome, SlotId, Tie};
use spawngate_protocol::{Instant, Reason, RequestOptions, SlotName};
use spawngate_system::lock;

use self::forest::{Forest, MEMORY, Stage};
use crate::daemon::{Daemon, Request};
use crate::host::{Flaw, POOLS};
use crate::machine::{Life, Machine, Who};
use crate::pool::{MILLISECOND, queued};
use crate::solo::Solo;
use crate::watches::Watched;
use crate::witness::Terms;

const QUICK: u64 = 200;
/// A deadlock is refused within this long.
const REFUSED_WITHIN: Duration = Duration::from_secs(5);
/// While no job works and none is deadlocked, some waiter is served within this long.
const SERVED_WITHIN: Duration = Duration::from_secs(2);

#[derive(Debug, PartialEq)]
enum Broken {
    OverALimit,
    FalseRefusal,
    DeadlockLasts,
    NobodyIsServed,
}

#[derive(Debug, Default)]
struct Totals {
    grants: u32,
    after_waiting: u32,
    loans: u32,
    refusals: u32,
    longest_deadlock: Duration,
    longest_stall: Duration,
}

/// The processes of one job.
struct Actor {
    gate: Daemon,
    request: Request,
    keeper_due: Instant,
    /// Once it runs: its process, and what its environment names.
    program: Option<(Who, Vec<SlotName>)>,
}

struct Run<'a> {
    solo: Solo,
    random: Rng,
    forest: Forest,
    flaw: Option<Flaw>,
    actors: Vec<Option<Actor>>,
    /// When each job makes its request, or ends.
    due: Vec<Instant>,
    requests: u32,
    /// Since when some waiters have been deadlocked and none refused, and since when no job has done anything.
    deadlocked_since: Option<Instant>,
    stalled_since: Instant,
    totals: &'a mut Totals,
}

impl<'a> Run<'a> {
    fn new(seed: u64, flaw: Option<Flaw>, totals: &'a mut Totals) -> Self {
        let (mut random, terms) = (Rng::with_seed(seed), Terms { memory: Some(MEMORY), ..Terms::cap(1) });
        let (forest, mut solo) = (Forest::random(&mut random), Solo::new(Machine::new(terms)));
        solo.watches = (!seed.is_multiple_of(8)).then(Arc::default);
        let (actors, due) = forest.jobs.iter().map(|_| (None, Instant::NEVER)).unzip();
        let stalled_since = solo.machine().now;
        let mut run = Self {
            solo,
            random,
            forest,
            flaw,
            actors,
            due,
            requests: 0,
            deadlocked_since: None,
            stalled_since,
            totals,
        };
        run.plan_children(None);
        run
    }

    fn play(&mut self) -> Result<(), Broken> {
        loop {
            let (mut order, mut has_acted) = ((0..self.due.len()).collect::<Vec<_>>(), false);
            self.random.shuffle(&mut order);
            for job in order {
                has_acted |= self.step(job)?;
            }
            if self.forest.jobs.iter().all(|job| job.stage == Stage::Ended) {
                return Ok(());
            }
            let keepers = self.actors.iter().flatten().map(|actor| actor.keeper_due);
            let next = keepers.chain(self.due.iter().copied()).min().filter(|_| !has_acted);
            let now = self.now();
            self.solo.machine().now = next.unwrap_or(now).max(now);
            self.judge_waits()?;
        }
    }

    /// Returns whether the job or its keeper had anything to do.
    fn step(&mut self, job: usize) -> Result<bool, Broken> {
        let now = self.now() + MILLISECOND / 20;
        self.solo.machine().now = now;
        if self.due[job] <= now {
            (self.due[job], self.stalled_since) = (Instant::NEVER, now);
            if self.forest.jobs[job].stage == Stage::Planned {
                self.ask(job)?
            } else {
                self.end(job)
            }
            return Ok(true);
        }
        let Some(actor) = &mut self.actors[job] else { return Ok(false) };
        let events = self.solo.watches.as_ref().and_then(|it| lock(it).take_events(actor.gate.host().who));
        if events.is_none() && actor.keeper_due > now {
            return Ok(false);
        }
        let tick = actor.gate.tick(events.unwrap_or_default());
        actor.keeper_due = tick.again_in.map_or(Instant::NEVER, |sleep| now + sleep);
        if !tick.wake.is_empty() && actor.program.is_none() {
            self.attempt(job)?;
        }
        Ok(true)
    }

    fn ask(&mut self, job: usize) -> Result<(), Broken> {
        let (plan, mut host) = (self.forest.jobs[job].clone(), self.solo.process(0, self.flaw));
        if let Some((process, names)) = plan.parent.and_then(|it| self.actors[it].as_ref()?.program.clone()) {
            let has_parent = !plan.is_detached || self.flaw == Some(Flaw::NoDetaching);
            self.solo.machine().processes[host.who].parent = has_parent.then_some(process);
            host.slots_around = names;
        }
        let options = Options {
            pool: POOLS[plan.pool].into(),
            follows_pool: plan.is_command,
            single_request: plan.is_command,
            ..Terms::cap(self.forest.caps[plan.pool]).options()
        };
        let (gate, memory) = (Daemon::join(&host, options), Some(plan.memory).filter(|bytes| *bytes > 0));
        let request = gate.request(RequestOptions { weight: plan.weight, memory, ..queued() }, None);
        self.actors[job] = Some(Actor { gate, request, keeper_due: Instant(0), program: None });
        self.requests += 1;
        self.forest.jobs[job].stage = Stage::Waiting(self.requests);
        plan.parent.into_iter().for_each(|parent| self.plan_end(parent));
        self.attempt(job)
    }

    fn attempt(&mut self, job: usize) -> Result<(), Broken> {
        let actor = self.actors[job].as_mut().expect("a job that has asked");
        let has_waited = actor.request.pending.is_queued();
        actor.keeper_due = Instant(0);
        match actor.gate.settle(&mut actor.request) {
            Ok(Outcome::Wait(..)) => return Ok(()),
            Ok(Outcome::Granted(id, _)) => {
                self.totals.grants += 1;
                self.totals.after_waiting += u32::from(has_waited);
                self.start(job, id);
            }
            Err(Error::Refused(it)) if it.reason == Reason::Deadlock && self.forest.must_be_refused(job) => {
                actor.gate.close();
                (self.deadlocked_since, self.totals.refusals) = (None, self.totals.refusals + 1);
                self.end(job);
            }
            Err(Error::Refused(_)) => return Err(Broken::FalseRefusal),
            other => panic!("{other:?}"),
        }
        self.stalled_since = self.now();
        if self.forest.is_within_limits() { Ok(()) } else { Err(Broken::OverALimit) }
    }

    fn start(&mut self, job: usize, id: SlotId) {
        let (now, plan) = (self.now(), &mut self.forest.jobs[job]);
        let Actor { gate, program, .. } = self.actors[job].as_mut().expect("a job that has asked");
        let borrowed = gate.slot(&Blocking, id).and_then(|slot| slot.loan).map_or(0, |loan| loan.units);
        let (process, names) = if plan.is_command {
            let names = gate.slots_around(id);
            gate.become_program(id, None);
            (gate.host().who, names)
        } else {
            let child = self.solo.machine().processes.start_child(gate.host().who, now);
            let pid = self.solo.machine().processes[child].pid;
            gate.tie(&Blocking, id, pid, Tie::default()).expect("an untied slot");
            (child, gate.host().slots_around.clone())
        };
        self.solo.machine().processes[process].bytes = plan.uses;
        (*program, plan.stage) = (Some((process, names)), Stage::Running(borrowed));
        self.totals.loans += u32::from(borrowed > 0);
        self.plan_children(Some(job));
        self.plan_end(job);
    }

    /// Nothing is written, so others must find out for themselves.
    fn end(&mut self, job: usize) {
        if let Some(Actor { gate, program, .. }) = self.actors[job].take() {
            for who in program.iter().map(|(process, _)| *process).chain([gate.host().who]) {
                let pid = self.solo.machine().processes[who].pid;
                self.solo.machine().end(who, Life::Reaped);
                self.solo.watches.iter().for_each(|it| lock(it).fire(&Watched::Process(pid)));
            }
        }
        self.forest.jobs[job].stage = Stage::Ended;
        // Those of a job that was refused never start.
        for child in self.forest.children(Some(job)).collect::<Vec<_>>() {
            if self.forest.jobs[child].stage == Stage::Planned {
                self.end(child);
            }
        }
        self.forest.jobs[job].parent.into_iter().for_each(|parent| self.plan_end(parent));
    }

    fn plan_children(&mut self, parent: Option<usize>) {
        for child in self.forest.children(parent).collect::<Vec<_>>() {
            self.due[child] = self.now() + MILLISECOND * self.random.u32(1..400);
        }
    }

    fn plan_end(&mut self, job: usize) {
        let is_awaited =
            |it: &forest::Job| it.stage != Stage::Ended && (!it.is_detached || it.stage == Stage::Planned);
        let is_done = !self.forest.children(Some(job)).any(|child| is_awaited(&self.forest.jobs[child]));
        if is_done && matches!(self.forest.jobs[job].stage, Stage::Running(_)) {
            // Some work for longer than it takes to find a deadlock, so that a false one has time to show.
            let longest = if self.random.u8(..6) == 0 { 8000 } else { 300 };
            self.due[job] = self.due[job].min(self.now() + MILLISECOND * self.random.u32(400..400 + longest));
        }
    }

    fn judge_waits(&mut self) -> Result<(), Broken> {
        let (now, is_deadlocked) = (self.now(), !self.forest.deadlocked().is_empty());
        self.deadlocked_since = is_deadlocked.then(|| self.deadlocked_since.unwrap_or(now));
        if is_deadlocked || self.due.iter().any(|due| *due != Instant::NEVER) {
            self.stalled_since = now;
        }
        let (deadlock, stall) =
            (now.since(self.deadlocked_since.unwrap_or(now)), now.since(self.stalled_since));
        self.totals.longest_deadlock = self.totals.longest_deadlock.max(deadlock);
        self.totals.longest_stall = self.totals.longest_stall.max(stall);
        match (deadlock > REFUSED_WITHIN, stall > SERVED_WITHIN) {
            (true, _) => Err(Broken::DeadlockLasts),
            (_, true) => Err(Broken::NobodyIsServed),
            _ => Ok(()),
        }
    }

    fn now(&self) -> Instant {
        self.solo.machine().now
    }
}

fn keeps_every_rule(seeds: Range<u64>) {
    let mut totals = Totals::default();
    for seed in seeds.clone() {
        let mut run = Run::new(seed, None, &mut totals);
        if let Err(broken) = run.play() {
            let jobs: Vec<_> = run.forest.jobs.iter().enumerate().map(|it| format!("{it:?}")).collect();
            panic!("seed {seed}: {broken:?} under {:?}\n{}", run.forest.caps, jobs.join("\n"));
        }
    }
    println!("nested requests of seeds {seeds:?}: {totals:?}");
    let rarest = totals.after_waiting.min(totals.loans).min(totals.refusals);
    assert!(u64::from(rarest) * 10 > seeds.end - seeds.start, "too few cases to say anything");
}

#[test]
fn what_can_be_served_is_served_and_a_deadlock_ends_in_one_refusal() {
    keeps_every_rule(0..QUICK);
}

#[test]
#[ignore = "make proof"]
fn proof() {
    keeps_every_rule(QUICK..5000);
}

#[test]
fn a_broken_protocol_is_noticed() {
    for (flaw, broken) in [
        (Flaw::Unseen("inside"), Broken::DeadlockLasts),
        (Flaw::NoDetaching, Broken::FalseRefusal),
        (Flaw::Unseen("memory"), Broken::OverALimit),
    ] {
        let mut found = (0..QUICK).map(|seed| Run::new(seed, Some(flaw), &mut Totals::default()).play());
        let seed = found.position(|it| it.as_ref() == Err(&broken)).expect("a run that breaks");
        println!("{flaw:?} is noticed at seed {seed}");
    }
}
