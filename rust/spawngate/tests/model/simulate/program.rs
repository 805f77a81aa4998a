//! The program around one gate: random requests, and the threads that would run beside them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use spawngate::{Blocking, Error, Options, Outcome, SlotId, Tie};
use spawngate_protocol::Instant;
use spawngate_protocol::{Intent, OnLedgerError, Order, RequestOptions};
use spawngate_system::{Clock, Events};

use super::fate::Fate;
use super::waiters::Waiter;
use super::world::Actor;
use super::{LASTS, Plan, STALE_AFTER};
use crate::daemon::{Daemon, Request};
use crate::host::Simulated;
use crate::witness::{Event, Load};

/// Programs act on this grid, so that they race.
const BEAT: u64 = 100_000_000;

const IN_A_BACKLOG: (Instant, Instant) = (Instant::NEVER, Instant::NEVER);

enum Task {
    Ask,
    Cancel(u64),
    Started(u64, SlotId),
    Spawn(u64, SlotId),
    Release(u64, SlotId),
    Adopt,
    Status,
    /// The keeper's slow work, which other calls may overtake.
    RunJobs,
    Close,
}

struct Pending {
    request: Request,
    waiter: Waiter,
    keeps_order: bool,
    /// Its client, and whether it is automatic.
    lane: (i64, bool),
    made: (Instant, Instant),
    due: Instant,
}

pub struct Program {
    actor: Arc<Actor>,
    gate: Daemon,
    plan: Plan,
    random: Rng,
    agenda: BTreeMap<(Instant, u64), Task>,
    pending: BTreeMap<u64, Pending>,
    /// Of a gate that gives turns: the tickets of each client's waiters, in order.
    lanes: Option<BTreeMap<(i64, bool), Vec<u64>>>,
}

impl Program {
    pub fn run(actor: Actor) {
        let actor = Arc::new(actor);
        let mut world = actor.stage.world();
        let (plan, mut random) = (world.plan, world.random.fork());
        let lanes = (plan.turns && random.bool()).then(BTreeMap::new);
        let host = Simulated::new(actor.clone(), &world.machine, actor.who, plan.flaw);
        drop(world);
        let timing = Options {
            refresh: STALE_AFTER / 5,
            stale_after: Some(STALE_AFTER),
            on_ledger_error: OnLedgerError::Raise,
            order: if lanes.is_some() && !plan.ignores_order { Order::Turns } else { Order::Oldest },
            ..plan.terms.options()
        };
        let (gate, agenda, pending) = (Daemon::join(&host, timing), BTreeMap::new(), BTreeMap::new());
        let mut program = Self { actor, gate, plan, random, agenda, pending, lanes };
        let life = program.random.u64(1..=LASTS.as_nanos() as u64 / BEAT);
        for _ in 0..=life / 6 {
            program.within(life, Task::Ask);
        }
        program.within(life, Task::Adopt);
        program.within(life, Task::Status);
        program.on_beat(life, Task::Close);
        program.serve();
    }

    fn serve(&mut self) {
        let mut tick_at = Instant(0);
        while !self.gate.is_closed() {
            let tasks = self.agenda.keys().map(|(due, _)| *due).take(1);
            let due = tasks.chain(self.pending.values().map(|it| it.due)).fold(tick_at, Instant::min);
            let (events, now) = (self.actor.sleep(due), self.now());
            if events != Events::default() || now >= tick_at {
                let tick = self.gate.turn(events);
                tick_at = tick.again_in.map_or(Instant::NEVER, |nap| self.now() + nap);
                if self.gate.host().has_jobs() {
                    let due = self.now() + Duration::from_micros(self.random.u64(..5000));
                    self.agenda.insert((due, self.random.u64(..)), Task::RunJobs);
                }
                for ticket in tick.wake {
                    self.pending.get_mut(&ticket).expect("a waiter").due = now;
                }
            }
            let due = self.pending.iter().filter(|(_, it)| it.due <= now).map(|(ticket, _)| *ticket);
            if let Some(ticket) = self.random.choice(due.collect::<Vec<_>>()) {
                self.attempt(ticket);
            } else if let Some(task) = self.agenda.first_entry().filter(|task| task.key().0 <= now) {
                let task = task.remove();
                self.perform(task);
            }
            self.gate.check_ledger().expect("a sound ledger");
        }
    }

    fn perform(&mut self, task: Task) {
        match task {
            Task::Ask => {
                let burst = if self.lanes.is_some() { self.random.u8(1..5) } else { 1 };
                (0..burst).for_each(|_| self.ask());
            }
            Task::Cancel(ticket) => {
                self.leave_queue(|it| it == ticket);
                if let Some(mut pending) = self.pending.remove(&ticket) {
                    self.gate.abort(&mut pending.request);
                    self.pass_turn(&pending, None);
                }
            }
            Task::Started(slot, id) => {
                self.gate.host().tell(Event::Started { slot, at: self.now() });
                self.gate.started(&Blocking, id);
                self.within(8, Task::Release(slot, id));
            }
            Task::Spawn(slot, id) => self.spawn(slot, id),
            Task::Release(slot, id) => {
                self.gate.host().tell(Event::Released { slot });
                self.gate.release(&Blocking, id);
            }
            Task::Adopt => self.adopt(),
            Task::Status => assert!(self.gate.status().shared),
            Task::RunJobs => self.gate.run_jobs(),
            Task::Close => {
                self.leave_queue(|_| true);
                self.gate.host().tell(Event::Closing);
                self.gate.close();
            }
        }
    }

    fn ask(&mut self) {
        let automatic = self.random.bool();
        let weight = if self.random.u8(..4) == 0 { self.random.u32(1..=self.plan.terms.limit) } else { 1 };
        let timeout = Some(Duration::from_millis(self.random.u64(..3000)));
        let ways =
            [(None, None), (timeout, Some(false)), (timeout, None), (None, Some(true)), (None, Some(true))];
        let way = self.random.usize(..ways.len());
        let ((timeout, wait), intent) = (ways[way], automatic.then_some(Intent::Automation));
        let (before, client) = (self.now(), self.lanes.as_ref().map_or(0, |_| self.random.i64(0..2)));
        let request = self.gate.request(
            RequestOptions {
                intent,
                weight,
                timeout,
                wait,
                client: Some(client),
                ..RequestOptions::default()
            },
            None,
        );
        let (ticket, load, made) = (request.ticket, Load::of_start(weight, automatic), (before, self.now()));
        let gives_up = if way < 2 { before } else { timeout.map_or(Instant::NEVER, |it| before + it) };
        let waiter = Waiter { owner: self.actor.who, ticket, load, made, queued: Instant::NEVER, gives_up };
        let (keeps_order, lane) = (automatic || way >= 2, (client, automatic));
        self.pending.insert(ticket, Pending { request, waiter, keeps_order, lane, made, due: before });
        if self.random.u8(..8) == 0 {
            self.within(10, Task::Cancel(ticket));
        }
        self.attempt(ticket);
    }

    fn attempt(&mut self, ticket: u64) {
        let (mut pending, asked) = (self.pending.remove(&ticket).expect("a request"), self.now());
        // Its place may leave the ledger at any step of the attempt.
        self.leave_queue(|it| it == ticket);
        if !pending.request.pending.is_queued() {
            let is_behind =
                self.lanes.as_ref().and_then(|it| it.get(&pending.lane)).is_some_and(|it| !it.is_empty());
            pending.waiter.made = if is_behind { IN_A_BACKLOG } else { pending.made };
        }
        let outcome = self.gate.attempt(&mut pending.request);
        let now = self.now();
        match outcome {
            Ok(Outcome::Granted(id, _)) => {
                self.take(&pending, id, asked);
                return self.pass_turn(&pending, Some((asked, now)));
            }
            Err(Error::Refused(_)) => return self.pass_turn(&pending, None),
            Ok(Outcome::Retry(nap) | Outcome::Wait(_, nap)) => pending.due = now + nap,
            other => panic!("{other:?}"),
        }
        if pending.request.pending.is_queued() {
            pending.waiter.queued = pending.waiter.queued.min(now);
            let lane = self.lanes.as_mut().map(|lanes| lanes.entry(pending.lane).or_default());
            lane.into_iter().filter(|lane| !lane.contains(&ticket)).for_each(|lane| lane.push(ticket));
            if pending.waiter.made != IN_A_BACKLOG {
                self.actor.stage.world().waiters.join(pending.waiter);
            }
        }
        self.pending.insert(ticket, pending);
    }

    /// After its client's first has left, the next is owed a place: at the end if that one was `served`, and else its own.
    fn pass_turn(&mut self, left: &Pending, served: Option<(Instant, Instant)>) {
        let now = self.now();
        let Some(lane) = self.lanes.as_mut().and_then(|lanes| lanes.get_mut(&left.lane)) else { return };
        let was_first = lane.first() == Some(&left.waiter.ticket);
        lane.retain(|ticket| *ticket != left.waiter.ticket);
        let Some(next) = lane.first().filter(|_| was_first).and_then(|it| self.pending.get_mut(it)) else {
            return;
        };
        let (soonest, latest) = served.unwrap_or(left.waiter.made);
        (next.waiter.made, next.waiter.queued) = ((soonest.max(next.made.0), latest.max(next.made.1)), now);
        let waiters = &mut self.actor.stage.world().waiters;
        waiters.join(next.waiter);
        waiters.turns_passed += 1;
    }

    fn take(&mut self, pending: &Pending, id: SlotId, asked: Instant) {
        let Waiter { ticket: slot, load, queued, .. } = pending.waiter;
        self.gate.host().tell(Event::Granted { slot, load, asked });
        let mut world = self.actor.stage.world();
        world.judge_order(pending.waiter, asked, pending.keeps_order);
        if load.automatic > 0 {
            world.waiters.last_token = world.machine.now;
        }
        world.waiters.served += u64::from(queued != Instant::NEVER);
        drop(world);
        let next = [Task::Release, Task::Started, Task::Spawn, Task::Spawn][self.random.usize(..4)];
        self.within(3, next(slot, id));
    }

    fn spawn(&mut self, slot: u64, id: SlotId) {
        let warm_up = Duration::from_millis(if self.random.u8(..4) == 0 { 300 } else { 0 });
        let tie = Tie { group: self.random.u8(..4) == 0, warm_up, awaited: self.random.bool() };
        let mut world = self.actor.stage.world();
        let (now, life) = (world.machine.now, world.micros(1_200_000));
        let mut child = world.machine.processes.start_child(self.actor.who, now);
        let pid = world.machine.processes[child].pid;
        if tie.group {
            // A wrapper, which a member of its group outlives.
            world.schedule(life / 2, Fate::Exit(child));
            child = world.machine.processes.start_child(child, now);
            world.machine.processes[child].group = pid;
        }
        world.schedule(life, Fate::Exit(child));
        drop(world);
        self.gate.host().tell(Event::Started { slot, at: now + warm_up });
        self.gate.host().tell(Event::Tying { slot, child });
        self.gate.tie(&Blocking, id, pid, tie).expect("an untied slot");
        self.gate.host().tell(Event::Tied { slot });
    }

    /// A process that is counted already, so that the total must stay as it is. Another namespace would count it twice.
    fn adopt(&mut self) {
        let world = self.actor.stage.world();
        let tied = world.machine.witness.holds.iter().filter(|hold| hold.is_tied);
        let children = tied.filter_map(|hold| Some(world.machine.processes[hold.child?]));
        let pids: Vec<_> =
            children.filter(|it| it.is_alive() && it.pid == it.group).map(|it| it.pid).collect();
        drop(world);
        if let Some(pid) = self.random.choice(pids).filter(|_| self.plan.namespaces == 1) {
            self.gate.adopt(pid).expect("an open gate");
        }
    }

    fn leave_queue(&self, leaves: impl Fn(u64) -> bool) {
        self.actor.stage.world().waiters.leave(|it| it.owner == self.actor.who && leaves(it.ticket));
    }

    fn within(&mut self, beats: u64, task: Task) {
        let beat = self.random.u64(..beats);
        self.on_beat(beat, task);
    }

    fn on_beat(&mut self, beat: u64, task: Task) {
        self.agenda.insert((Instant((self.now().0 / BEAT + beat) * BEAT), self.random.u64(..)), task);
    }

    fn now(&self) -> Instant {
        self.gate.host().instant()
    }
}
