//! Virtual time for many owners. Each has a thread, only to keep its place in the middle of a call: one runs at a
//! time, the one that is due first, so a seed always gives the same run.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use fastrand::Rng;
use spawngate_protocol::Instant;
use spawngate_system::{Events, Notice};

use super::Plan;
use super::fate::Fate;
use super::waiters::Waiters;
use crate::host::Port;
use crate::machine::{Machine, Op, Platform, Reply, Who, folder_of};
use crate::witness::Rule;

const MOST_STEPS: u64 = 20_000_000;

/// What a thread unwinds with when its process has been killed, or the run has failed.
pub struct Killed;

/// The place of one owner, and of those that replace it.
#[derive(Default)]
pub struct Seat {
    pub who: Option<Who>,
    pub due: Instant,
    pub stopped_until: Instant,
    /// Between calls, when a watch can wake it.
    pub is_idle: bool,
    pub events: Events,
    /// Of a process, or else of the directory.
    watches: Vec<(Option<Who>, Weak<()>)>,
    fifo: (String, Weak<()>),
}

pub struct World {
    pub plan: Plan,
    pub machine: Machine,
    pub waiters: Waiters,
    pub random: Rng,
    pub seats: Vec<Seat>,
    pub fates: BTreeMap<(Instant, u64), Fate>,
    pub steps: u64,
    pub flickers: u64,
    pub cleaned: usize,
    running: usize,
}

impl World {
    pub fn new(plan: Plan) -> Self {
        let (machine, random) = (Machine::new(plan.terms), Rng::with_seed(plan.seed));
        let seats = (0..plan.owners).map(|_| Seat { due: machine.now, ..Seat::default() }).collect();
        let (waiters, fates) = (Waiters::default(), BTreeMap::new());
        let mut world = Self {
            plan,
            machine,
            waiters,
            random,
            seats,
            fates,
            steps: 0,
            flickers: 0,
            cleaned: 0,
            running: 0,
        };
        world.plan_fates();
        world
    }

    pub fn micros(&mut self, most: u64) -> Duration {
        Duration::from_nanos(self.random.u64(1..most * 1000))
    }

    /// Those of a process that has ended, or else those of the directory.
    pub fn fire_watches(&mut self, ended: Option<Who>) {
        for position in 0..self.seats.len() {
            let soon = self.machine.now + self.micros(300);
            let seat = &mut self.seats[position];
            seat.watches.retain(|(_, watch)| watch.strong_count() > 0);
            if seat.watches.iter().any(|(watched, _)| *watched == ended) && !self.plan.is_deaf {
                *(if ended.is_some() { &mut seat.events.exit } else { &mut seat.events.change }) = true;
                seat.due = if seat.is_idle { seat.due.min(soon) } else { seat.due };
            }
        }
    }

    /// Moves time on to the seat that is due first.
    fn choose_next(&mut self) {
        loop {
            let dues = self.seats.iter().map(|seat| seat.due.max(seat.stopped_until)).zip(0..);
            let Some((due, seat)) = dues.min().filter(|(due, _)| *due != Instant::NEVER) else { return };
            let fate =
                self.fates.first_entry().filter(|fate| fate.key().0 <= due).map(|it| it.remove_entry());
            let next = fate.as_ref().map_or(due, |((at, _), _)| *at).max(self.machine.now);
            self.judge_sleep(next);
            self.machine.now = next;
            match fate {
                Some((_, fate)) => self.befall(fate),
                None => return self.running = seat,
            }
        }
    }

    fn has_failed(&self) -> bool {
        self.machine.witness.violation.is_some()
    }
}

pub struct Stage {
    world: Mutex<World>,
    turns: Vec<Condvar>,
}

impl Stage {
    pub fn new(world: World) -> Self {
        Self { turns: world.seats.iter().map(|_| Condvar::new()).collect(), world: Mutex::new(world) }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// False if the run has failed.
    pub fn await_turn(&self, seat: usize) -> bool {
        let waited = self.turns[seat].wait_while(self.world(), |it| it.running != seat && !it.has_failed());
        !waited.unwrap_or_else(PoisonError::into_inner).has_failed()
    }

    /// Lets whoever is due before `due` run.
    pub fn give_way(&self, seat: usize, due: Instant) {
        let mut world = self.world();
        world.seats[seat].due = due;
        if !world.has_failed() {
            world.choose_next();
        }
        let (next, has_failed) = (world.running, world.has_failed());
        drop(world);
        if has_failed {
            self.turns.iter().for_each(Condvar::notify_one);
        } else if next != seat {
            self.turns[next].notify_one();
        }
    }
}

/// One process in its seat.
pub struct Actor {
    pub stage: Arc<Stage>,
    pub seat: usize,
    pub who: Who,
}

impl Actor {
    /// As the keeper does: until `due`, or until something happens.
    pub fn sleep(&self, due: Instant) -> Events {
        let mut world = self.stage.world();
        world.machine.come_back(self.who);
        let soon = world.machine.now + world.micros(20);
        let seat = &mut world.seats[self.seat];
        let due = if seat.events != Events::default() { soon } else { due.max(soon) };
        seat.is_idle = true;
        drop(world);
        self.pause_until(due);
        let seat = &mut self.stage.world().seats[self.seat];
        seat.is_idle = false;
        std::mem::take(&mut seat.events)
    }

    fn pause_until(&self, due: Instant) {
        self.stage.give_way(self.seat, due);
        if !self.stage.await_turn(self.seat) || !self.stage.world().machine.processes[self.who].is_alive() {
            resume_unwind(Box::new(Killed));
        }
    }
}

impl Port for Actor {
    fn call(&self, op: Op) -> Reply {
        let mut world = self.stage.world();
        world.steps += 1;
        let is_bounded = world.steps < MOST_STEPS;
        world.machine.witness.require(Rule::GateWorks, is_bounded, |_| "the gates never rest".into());
        // Most steps take no time, which saves switching threads. No two readings of the clock are equal.
        world.machine.now.0 += 1;
        if !matches!(op, Op::Tell(_) | Op::Clock) && world.random.u8(..) < world.plan.preemption {
            let due = world.machine.now + world.micros(200);
            world.tempt_fate(self.seat);
            drop(world);
            self.pause_until(due);
            world = self.stage.world();
        }
        let way = world.random.u64(..);
        let ways = world.machine.ways_to_open(self.who, &op);
        world.flickers += u64::from(!way.is_multiple_of(ways));
        let mut reply = world.machine.apply(self.who, &op, way);
        match (&op, &mut reply) {
            (_, Reply::Listing(listed)) => world.random.shuffle(listed),
            (Op::Publish { to: name, .. } | Op::Remove(name), Reply::Done) if folder_of(name).is_none() => {
                world.fire_watches(None);
            }
            _ => {}
        }
        reply
    }

    fn watch(&self, pid: Option<u32>) -> Option<Arc<()>> {
        let world = &mut *self.stage.world();
        let (processes, seat) = (&world.machine.processes, &mut world.seats[self.seat]);
        let watched = match pid {
            Some(pid) => Some(processes.find(processes[self.who].namespace, pid)?),
            None => None,
        };
        if watched.is_some_and(|it| {
            world.plan.polls || (world.plan.terms.platform != Platform::Linux && !it.is_alive())
        }) {
            return None;
        }
        let watch = Arc::new(());
        seat.events.exit |= watched.is_some_and(|process| !process.is_alive());
        seat.watches.push((watched.map(|process| process.who), Arc::downgrade(&watch)));
        Some(watch)
    }

    fn listen(&self, fifo: &str) -> Option<Arc<()>> {
        let watch = Arc::new(());
        self.stage.world().seats[self.seat].fifo = (fifo.into(), Arc::downgrade(&watch));
        Some(watch)
    }

    fn has_listeners(&self) -> bool {
        self.stage.world().seats.iter().any(|seat| seat.fifo.1.strong_count() > 0)
    }

    fn has_listener(&self, fifo: &str) -> bool {
        let world = self.stage.world();
        let runs = |seat: &Seat| seat.who.is_some_and(|who| world.machine.processes[who].is_alive());
        world.seats.iter().any(|seat| seat.fifo.0 == fifo && seat.fifo.1.strong_count() > 0 && runs(seat))
    }

    fn notify(&self, fifo: &str, notice: Notice) {
        let world = &mut *self.stage.world();
        let soon = world.machine.now + world.micros(300);
        let hears = |seat: &&mut Seat| seat.fifo.0 == fifo && seat.fifo.1.strong_count() > 0;
        if let Some(seat) = world.seats.iter_mut().find(hears).filter(|_| !world.plan.loses_notifications) {
            seat.events.note(notice);
            seat.due = if seat.is_idle { seat.due.min(soon) } else { seat.due };
        }
    }

    fn wake_keeper(&self) {
        self.stage.world().seats[self.seat].events.asked = true;
    }
}
