//! What the programs around the gates really hold, and the rules that it must keep. It reads no entry.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use spawngate::{Options, PressureSource};
use spawngate_protocol::Budget;
use spawngate_protocol::Instant;

use crate::machine::{Platform, Processes, Text, Who};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Cap,
    Starting,
    Live,
    Rate,
    Memory,
    NoItemIsHeldTwice,
    FreeSlotIsTaken,
    NoLiveOwnerIsReaped,
    NoOrphanIsForgotten,
    StatusIsExact,
    NothingIsLeft,
    OldestFirst,
    NobodyStarves,
    NoWaiterSleepsByAFreeSlot,
    GateWorks,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub rule: Rule,
    pub story: String,
}

/// What all the gates of a pool are given.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub limit: u32,
    pub budget: Budget,
    /// The machine's, in a test that has any. It is below 10 bytes, so there is no floor.
    pub memory: Option<u64>,
    pub platform: Platform,
    /// How many opens in a row can meet a rename. A gate believes the third.
    pub flickers: u8,
    /// A bit for each of the first processes. [`Platform`] says what it means.
    pub confined: u64,
    /// A test that breaks the protocol on purpose names the one rule that should notice.
    pub only: Option<Rule>,
}

impl Terms {
    pub fn cap(limit: u32) -> Self {
        Self {
            limit,
            budget: Budget::default(),
            memory: None,
            platform: Platform::Linux,
            flickers: 2,
            confined: 0,
            only: None,
        }
    }

    pub fn options(&self) -> Options {
        Options {
            limit: Some(self.limit),
            budget: self.budget,
            pressure: PressureSource::None,
            ..Options::new("pool")
        }
    }
}

/// What one slot takes, or several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Load {
    pub weight: u32,
    pub automatic: u32,
    pub starting: u32,
    pub memory: u64,
    /// A bit for each.
    pub items: u8,
}

impl Load {
    pub fn of_start(weight: u32, automatic: bool) -> Self {
        Self { weight, automatic: automatic.into(), starting: automatic.into(), ..Self::default() }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            weight: self.weight + other.weight,
            automatic: self.automatic + other.automatic,
            starting: self.starting + other.starting,
            memory: self.memory + other.memory,
            items: self.items | other.items,
        }
    }
}

/// Whatever frees something is told before the gate's call, and whatever takes something after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    /// By an attempt that began at `asked`.
    Granted {
        slot: u64,
        load: Load,
        asked: Instant,
    },
    /// A build's share has moved, and its memory with it.
    Resized {
        slot: u64,
        weight: u32,
    },
    Started {
        slot: u64,
        at: Instant,
    },
    Tying {
        slot: u64,
        child: Who,
    },
    Tied {
        slot: u64,
    },
    Released {
        slot: u64,
    },
    Closing,
}

#[derive(Clone, Debug, Hash)]
pub struct Hold {
    pub owner: Who,
    pub slot: u64,
    pub load: Load,
    pub since: Instant,
    pub child: Option<Who>,
    /// Whether the child is known to have reached the ledger.
    pub is_tied: bool,
    /// Of a plain entry, which no gate granted and which the wall clock can age.
    pub is_plain: bool,
    pub is_aged: bool,
    pub started: Instant,
}

impl Hold {
    pub fn new(owner: Who, slot: u64, load: Load, since: Instant) -> Self {
        let (child, started) = (None, Instant::NEVER);
        Self { owner, slot, load, since, child, is_tied: false, is_plain: false, is_aged: false, started }
    }

    /// Whether every gate must count it.
    pub fn is_certain(&self, processes: &Processes) -> bool {
        let child_runs = self.child.is_none_or(|child| processes[child].is_alive());
        !self.is_aged && child_runs && (self.is_tied || processes[self.owner].is_alive())
    }

    /// Whether a gate that sees its owner's processes may count it.
    pub fn is_possible(&self, processes: &Processes) -> bool {
        let kept_by = processes[self.child.unwrap_or(self.owner)];
        // Nothing tells a followed group from a later one with its number, once that one's leader has ended too.
        let is_mistakable = kept_by.pid != kept_by.group
            && processes.member(kept_by.namespace, kept_by.group).is_some()
            && processes.find(kept_by.namespace, kept_by.group).is_none_or(|leader| !leader.is_alive());
        kept_by.is_alive() || is_mistakable
    }
}

#[derive(Clone)]
pub struct Witness {
    pub terms: Terms,
    /// By owner and slot.
    pub holds: Vec<Hold>,
    pub grants: u32,
    pub violation: Option<Violation>,
    closed: Vec<Who>,
    /// When the attempt of each automatic grant began and ended, in order of their ends.
    starts: Vec<(Instant, Instant)>,
}

impl Hash for Witness {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.holds, self.grants, &self.closed, &self.starts).hash(hasher);
    }
}

impl Witness {
    pub fn new(terms: Terms) -> Self {
        Self { terms, holds: Vec::new(), grants: 0, violation: None, closed: Vec::new(), starts: Vec::new() }
    }

    pub fn require(&mut self, rule: Rule, is_kept: bool, story: impl FnOnce(&Self) -> String) {
        if !is_kept && self.violation.is_none() && self.terms.only.is_none_or(|only| only == rule) {
            self.violation = Some(Violation { rule, story: story(self) });
        }
    }

    pub fn load(&self, now: Instant, counts: impl Fn(&Hold) -> bool) -> Load {
        let load =
            |hold: &Hold| Load { starting: hold.load.starting * u32::from(now < hold.started), ..hold.load };
        self.holds.iter().filter(|hold| counts(hold)).map(load).fold(Load::default(), Load::plus)
    }

    /// What the holds take from the cap. One that others run inside counts for its own weight or for theirs,
    /// whichever is more, so that none of its units serves two of them.
    pub fn weight(&self, processes: &Processes, counts: impl Fn(&Hold) -> bool) -> u32 {
        self.nested_sum(processes, counts, |load| load.weight.into()) as u32
    }

    /// The same for the memory that they may come to use.
    pub fn memory(&self, processes: &Processes, counts: impl Fn(&Hold) -> bool) -> u64 {
        self.nested_sum(processes, counts, |load| load.memory)
    }

    fn nested_sum(&self, processes: &Processes, counts: impl Fn(&Hold) -> bool, of: fn(Load) -> u64) -> u64 {
        let mut holds: Vec<_> = self.holds.iter().filter(|hold| counts(hold)).map(|hold| (hold, 0)).collect();
        let mut outermost = 0;
        // A process comes after its ancestors, so all that is inside a hold is taken before it.
        while let Some((hold, inside)) = holds.pop() {
            let around = holds.iter_mut().rfind(|(it, _)| processes.descends(hold.owner, it.owner));
            *around.map_or(&mut outermost, |(_, sum)| sum) += of(hold.load).max(inside);
        }
        outermost
    }

    pub fn is_gone(&self, owner: Who, processes: &Processes) -> bool {
        !processes[owner].is_alive() || self.closed.contains(&owner)
    }

    pub fn hear(&mut self, who: Who, event: Event, processes: &Processes, now: Instant) {
        match event {
            Event::Granted { slot, load, asked } => {
                let position = self.holds.partition_point(|hold| (hold.owner, hold.slot) < (who, slot));
                self.holds.insert(position, Hold::new(who, slot, load, now));
                self.grants += 1;
                self.judge_grant(load, asked, processes, now);
            }
            Event::Resized { slot, weight } => {
                let load = &mut self.hold(who, slot).load;
                load.memory = load.memory / u64::from(load.weight) * u64::from(weight);
                if std::mem::replace(&mut load.weight, weight) < weight {
                    self.grants += 1;
                    self.judge_grant(Load::default(), now, processes, now);
                }
            }
            Event::Started { slot, at } => self.hold(who, slot).started = at,
            Event::Tying { slot, child } => self.hold(who, slot).child = Some(child),
            Event::Tied { slot } => self.hold(who, slot).is_tied = true,
            Event::Released { slot } => self.holds.retain(|hold| (hold.owner, hold.slot) != (who, slot)),
            Event::Closing => {
                self.closed.insert(self.closed.partition_point(|other| *other < who), who);
                self.holds.retain(|hold| hold.owner != who || hold.is_tied);
            }
        }
    }

    pub fn see_removal(&mut self, by: Who, author: Who, name: &Text, processes: &Processes) {
        let story = |_: &Self| format!("process {by} removed {name:?} of process {author}");
        self.require(Rule::NoLiveOwnerIsReaped, by == author || self.is_gone(author, processes), story);
        let has_child =
            self.holds.iter().any(|it| it.owner == author && it.is_tied && it.is_certain(processes));
        self.require(Rule::NoOrphanIsForgotten, !(has_child && name.bytes().ends_with(b".held")), story);
    }

    fn hold(&mut self, who: Who, slot: u64) -> &mut Hold {
        self.holds.iter_mut().find(|hold| (hold.owner, hold.slot) == (who, slot)).expect("a granted slot")
    }

    fn judge_grant(&mut self, granted: Load, asked: Instant, processes: &Processes, now: Instant) {
        let Terms { limit, budget, .. } = self.terms;
        let counts = |hold: &Hold| hold.is_certain(processes) && (!hold.is_plain || hold.since < asked);
        let load = Load { weight: self.weight(processes, counts), ..self.load(now, counts) };
        let story = |witness: &Self| format!("{load:?} is held under {:?}", witness.terms);
        self.require(Rule::Cap, load.weight <= limit, story);
        self.require(Rule::Memory, self.memory(processes, counts) <= self.terms.memory.unwrap_or(0), story);
        let items: u32 = self.holds.iter().filter(|it| counts(it)).map(|it| it.load.items.count_ones()).sum();
        self.require(Rule::NoItemIsHeldTwice, items == load.items.count_ones(), story);
        if granted.automatic == 0 {
            return;
        }
        self.require(Rule::Starting, load.starting <= budget.starting, story);
        self.require(Rule::Live, load.automatic <= budget.live, story);
        // A grant has no sharper time than its attempt, so a span counts those attempts that lie wholly within it.
        self.starts.push((asked, now));
        let is_within_rate = self.starts.iter().all(|(from, _)| {
            let count = self.starts.iter().filter(|(began, _)| began >= from).count();
            let span = now.since(*from) + Duration::from_nanos(1);
            count as f64 <= f64::from(budget.burst) + budget.rate * span.as_secs_f64()
        });
        self.require(Rule::Rate, is_within_rate, |witness| format!("{budget:?} gave {:?}", witness.starts));
    }
}
