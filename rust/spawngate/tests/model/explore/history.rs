//! A gate cannot be copied, but it does the same whenever it is told the same. So its state is the replies that it
//! has had, and all that is known of one owner is a tree of them. Running its script again adds a branch.

use std::hash::Hash;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use spawngate_system::lock;

use super::script::{Case, Cue};
use crate::host::{Port, Simulated};
use crate::machine::{Machine, Op, Reply, Who};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Op(Op),
    Cue(Cue),
}

/// A node of the tree.
pub type History = u32;
const NONE: u32 = u32::MAX;
const MOST_STEPS: usize = 100_000;

struct Node {
    /// The last reply, and the step that the owner takes next.
    reply: u32,
    step: u32,
    parent: History,
    first_child: History,
    next_sibling: History,
}

struct Interned<T>(Vec<T>, FxHashMap<T, u32>);

impl<T: Clone + Eq + Hash> Interned<T> {
    fn new() -> Self {
        Self(Vec::new(), FxHashMap::default())
    }

    fn number(&mut self, value: T) -> u32 {
        *self.1.entry(value).or_insert_with_key(|value| {
            self.0.push(value.clone());
            self.0.len() as u32 - 1
        })
    }
}

pub struct Tree {
    who: Who,
    nodes: Vec<Node>,
    steps: Interned<Step>,
    replies: Interned<Reply>,
}

impl Tree {
    /// History 0 is the owner before its first step.
    pub fn new(case: &Case, who: Who, machine: &Machine) -> Self {
        let mut tree = Self { who, nodes: Vec::new(), steps: Interned::new(), replies: Interned::new() };
        tree.grow(case, NONE, Reply::Done, machine);
        tree
    }

    pub fn step(&self, history: History) -> &Step {
        &self.steps.0[self.nodes[history as usize].step as usize]
    }

    /// `machine` is as the step left it.
    pub fn after(&mut self, case: &Case, history: History, reply: Reply, machine: &Machine) -> History {
        let mut child = self.nodes[history as usize].first_child;
        while let Some(node) = self.nodes.get(child as usize) {
            if self.replies.0[node.reply as usize] == reply {
                return child;
            }
            child = node.next_sibling;
        }
        self.grow(case, history, reply, machine)
    }

    fn grow(&mut self, case: &Case, mut parent: History, mut reply: Reply, machine: &Machine) -> History {
        let (mut past, mut history, mut answer) = (Vec::new(), parent, &reply);
        while let Some(node) = self.nodes.get(history as usize) {
            past.push((self.step(history).clone(), answer.clone()));
            (history, answer) = (node.parent, &self.replies.0[node.reply as usize]);
        }
        let run = Run { past, future: Vec::new(), machine: machine.clone() };
        let port = Arc::new(Replay { who: self.who, is_timeless: case.is_timeless(), run: Mutex::new(run) });
        let pids: Vec<_> = machine.processes.iter().map(|process| process.pid).collect();
        let host = Simulated::new(port.clone(), machine, self.who, case.flaw);
        case.perform(&host, &pids, |cue| _ = port.take(Step::Cue(cue)));

        let first = self.nodes.len() as History;
        for (step, next_reply) in std::mem::take(&mut lock(&port.run).future) {
            let (new, is_last) = (self.nodes.len() as History, step == Step::Cue(Cue::End));
            let elder =
                self.nodes.get_mut(parent as usize).map(|it| std::mem::replace(&mut it.first_child, new));
            self.nodes.push(Node {
                reply: self.replies.number(std::mem::replace(&mut reply, next_reply)),
                step: self.steps.number(step),
                parent: std::mem::replace(&mut parent, new),
                first_child: NONE,
                next_sibling: elder.unwrap_or(NONE),
            });
            if is_last {
                break;
            }
        }
        first
    }
}

struct Run {
    /// The next step is the last.
    past: Vec<(Step, Reply)>,
    future: Vec<(Step, Reply)>,
    machine: Machine,
}

/// Repeats the past, and then lets the owner finish alone on a copy of the machine.
struct Replay {
    who: Who,
    is_timeless: bool,
    run: Mutex<Run>,
}

impl Replay {
    fn take(&self, step: Step) -> Reply {
        let run = &mut *lock(&self.run);
        if let Some((recorded, reply)) = run.past.pop() {
            assert_eq!(step, recorded, "the gate depends on something other than its host");
            return reply;
        }
        let reply = match &step {
            Step::Op(op) => run.machine.apply(self.who, op, 0),
            Step::Cue(_) => Reply::Done,
        };
        assert!(run.future.len() < MOST_STEPS, "the gate hangs, at {step:?}");
        run.future.push((step, reply.clone()));
        reply
    }
}

impl Port for Replay {
    fn call(&self, op: Op) -> Reply {
        if self.is_timeless && op == Op::Clock {
            return lock(&self.run).machine.apply(self.who, &op, 0);
        }
        self.take(Step::Op(op))
    }
}
