//! Every schedule of a case, depth first. A state is the machine and each owner's history, and is visited once.

mod cases;
mod history;
mod script;

use std::time::Duration;

use rustc_hash::FxHashMap;

use self::history::{History, Step, Tree};
use self::script::{Act, Case, Cue, UNBOUNDED};
use crate::machine::{Life, Machine, Op, Reply, Who, digest};
use crate::solo::audit;
use crate::witness::{Event, Rule, Violation};

const MOST_OWNERS: usize = 4;

pub struct Explored {
    pub states: usize,
    /// Paths through those states. Schedules that differ only in steps that commute count as one.
    pub schedules: f64,
}

#[derive(Clone, Hash)]
struct State {
    machine: Machine,
    /// `None` once the owner has finished or died, when its past no longer matters.
    histories: [Option<History>; MOST_OWNERS],
    /// What is left of the case's bounds.
    crashes: u8,
    torn: u8,
    exits: u8,
    ticks: &'static [u64],
}

#[derive(Clone, Copy, Debug)]
enum Move {
    /// With the way in which a listing or an open comes out.
    Step(Who, u64),
    Crash(Who),
    Exit(Who),
    Tick,
}

struct Explorer<'a> {
    case: &'a Case,
    trees: Vec<Tree>,
    /// The schedules from each state, by its 64-bit digest.
    seen: FxHashMap<u64, f64>,
}

fn explore(case: &Case) -> Result<Explored, Violation> {
    let (mut machine, owners) = (Machine::new(case.terms), 0..case.scripts.len());
    for who in owners.clone() {
        machine.processes.start_owner(if case.apart { who as u64 } else { 0 }, machine.now);
        if let Act::Run(parent) = case.scripts[who][0] {
            machine.processes[who].parent = parent;
        }
    }
    for who in owners.clone() {
        machine.processes.start_child(who, machine.now);
    }
    for who in owners.clone().filter(|who| case.scripts[*who].contains(&Act::Spawn)) {
        let group = machine.processes[who].group;
        let child = &mut machine.processes[case.child_of(who)];
        (child.life, child.group) = (Life::Reaped, group);
    }
    let trees = owners.clone().map(|who| Tree::new(case, who, &machine)).collect();
    let mut explorer = Explorer { case, trees, seen: FxHashMap::default() };
    let Case { crashes, torn, exits, ticks, .. } = *case;
    let mut state = State { machine, histories: [None; MOST_OWNERS], crashes, torn, exits, ticks };
    for who in owners.clone() {
        state.histories[who] = Some(0);
        while explorer.next_step(&state, who).is_some_and(|step| *step != Step::Cue(Cue::Race)) {
            explorer.take_step(&mut state, who, 0);
        }
    }
    for who in owners {
        explorer.play(&mut state, Move::Step(who, 0));
    }
    let schedules = explorer.visit(state)?;
    Ok(Explored { states: explorer.seen.len(), schedules })
}

impl Explorer<'_> {
    fn visit(&mut self, mut state: State) -> Result<f64, Violation> {
        state.machine.witness.violation.take().map_or(Ok(()), Err)?;
        let key = digest(&state);
        if let Some(schedules) = self.seen.get(&key) {
            return Ok(*schedules);
        }
        let mut schedules = 0.0;
        if state.histories == [None; MOST_OWNERS] {
            self.judge_end(state.clone())?;
            schedules += 1.0;
        }
        for chosen in self.moves(&state) {
            let mut next = state.clone();
            self.play(&mut next, chosen);
            schedules += self.visit(next).map_err(|Violation { rule, story }| {
                let step = if let Move::Step(who, _) = chosen { self.next_step(&state, who) } else { None };
                Violation { rule, story: format!("{chosen:?} {step:?}\n{story}") }
            })?;
        }
        self.seen.insert(key, schedules);
        Ok(schedules)
    }

    fn judge_end(&self, mut state: State) -> Result<(), Violation> {
        let witness = &mut state.machine.witness;
        // One that crashed may have held the free slot, or a reservation for it, when the others looked.
        let is_taken = witness.grants + u32::from(self.case.crashes - state.crashes) >= self.case.grants;
        witness.require(Rule::FreeSlotIsTaken, is_taken, |witness| format!("{} grants", witness.grants));
        audit(&state.machine, self.case.flaw)
    }

    fn next_step(&self, state: &State, who: Who) -> Option<&Step> {
        Some(self.trees[who].step(state.histories[who]?))
    }

    fn moves(&self, state: &State) -> Vec<Move> {
        let (owners, processes) = (0..self.trees.len(), &state.machine.processes);
        let mut moves = Vec::new();
        for who in owners.clone() {
            let ways = match self.next_step(state, who) {
                None | Some(Step::Cue(Cue::Alone)) => 0,
                Some(Step::Op(op)) if state.torn > 0 => state.machine.ways(who, op),
                Some(_) => 1,
            };
            moves.extend((0..ways).map(|way| Move::Step(who, way)));
        }
        if moves.is_empty() {
            moves.extend(
                owners.clone().find(|who| state.histories[*who].is_some()).map(|who| Move::Step(who, 0)),
            );
        }
        for who in owners {
            let (child, has_child) = (self.case.child_of(who), self.case.scripts[who].contains(&Act::Tie));
            moves.extend((state.crashes > 0 && processes[who].is_alive()).then_some(Move::Crash(who)));
            moves.extend(
                (state.exits > 0 && has_child && processes[child].is_alive()).then_some(Move::Exit(child)),
            );
        }
        moves.extend((!state.ticks.is_empty()).then_some(Move::Tick));
        moves
    }

    fn play(&mut self, state: &mut State, chosen: Move) {
        match chosen {
            Move::Step(who, way) => {
                state.torn -= u8::from(way != 0 && state.torn != UNBOUNDED);
                self.take_step(state, who, way);
                while self.next_step(state, who).is_some_and(|step| self.follows_at_once(state, who, step)) {
                    self.take_step(state, who, 0);
                }
                if state.torn == 0 {
                    state.machine.files.stop_listing(!0);
                }
            }
            Move::Crash(who) => {
                (state.histories[who], state.crashes) = (None, state.crashes - 1);
                state.machine.end(who, Life::Zombie);
            }
            Move::Exit(child) => {
                state.exits -= 1;
                state.machine.end(child, Life::Reaped);
            }
            Move::Tick => {
                state.machine.now = state.machine.now + Duration::from_millis(state.ticks[0]);
                state.ticks = &state.ticks[1..];
            }
        }
    }

    fn take_step(&mut self, state: &mut State, who: Who, way: u64) {
        let Some(history) = state.histories[who] else { return };
        let (tree, machine) = (&mut self.trees[who], &mut state.machine);
        let reply = match tree.step(history) {
            Step::Op(op) => Some(machine.apply(who, op, way)),
            Step::Cue(Cue::Race | Cue::Alone) => {
                machine.come_back(who);
                Some(Reply::Done)
            }
            Step::Cue(Cue::Die) => {
                machine.end(who, Life::Zombie);
                None
            }
            Step::Cue(Cue::End) => {
                machine.files.forget(machine.processes[who].reader);
                machine.come_back(who);
                None
            }
        };
        state.histories[who] = reply.map(|reply| tree.after(self.case, history, reply, machine));
    }

    /// Whether putting off this step could show nothing that taking it now does not.
    fn follows_at_once(&self, state: &State, who: Who, step: &Step) -> bool {
        match step {
            // The longer a listing or a hold lasts, the more can go wrong.
            Step::Op(
                Op::BeginListing(_)
                | Op::Tell(Event::Granted { .. } | Event::Resized { .. } | Event::Tied { .. }),
            ) => true,
            Step::Cue(Cue::End) => true,
            Step::Op(Op::Clock) => state.ticks.is_empty() && !self.case.has_cleaner(),
            Step::Op(Op::Inspect(pid)) => {
                let processes = &state.machine.processes;
                processes.find(processes[who].namespace, *pid).is_none_or(|asked| {
                    let may_end = match self.case.scripts.get(asked.who) {
                        Some(script) => state.crashes > 0 || script.contains(&Act::Die),
                        None => state.exits > 0,
                    };
                    !(asked.is_alive() && may_end)
                })
            }
            _ => false,
        }
    }
}
