//! A request: what the program asked for, and the list of resources that this comes to at one instant.

use std::time::Duration;

use crate::budget::{Allowances, Charge, Client, Intent};
use crate::format::{ItemSummary, PerJob, Rank, Sizing, Spawn, Waiter, WantedMemory};
use crate::memory::Estimate;
use crate::time::Instant;

const DEFAULT_DEADLINE: Duration = Duration::from_secs(12);

/// Unique within a gate.
pub type RequestId = u64;

/// What a request has in addition if it is for the share of a build.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Build {
    /// Present if it keeps to a fair part of this many cores.
    pub cores: Option<u32>,
    /// With it the request's `memory` is what its least needs, and memory bounds the rest.
    pub per_job: Option<PerJob>,
    /// It adds to a share that has been granted.
    pub grows: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct RequestOptions {
    pub intent: Option<Intent>,
    pub restore: bool,
    pub client: Client,
    pub weight: u32,
    /// With it the grant is as large as is free, and `weight` is the least.
    pub max_weight: Option<u32>,
    /// In bytes. If it is learned, the gate fills it in before each decision.
    pub memory: Option<u64>,
    pub sizing: Sizing,
    pub timeout: Option<Duration>,
    pub wait: Option<bool>,
    /// Whether a pause or critical pressure turns it away although it queues.
    pub defers: bool,
    /// Of a request for which a helper will start the process: what its caller knows of that.
    pub spawn: Option<Spawn>,
    pub build: Option<Build>,
}

impl Default for RequestOptions {
    fn default() -> Self {
        Self {
            intent: None,
            restore: false,
            client: None,
            weight: 1,
            max_weight: None,
            memory: None,
            sizing: Sizing::Declared,
            timeout: None,
            wait: None,
            defers: true,
            spawn: None,
            build: None,
        }
    }
}

impl RequestOptions {
    pub fn deadline(&self, made: Instant) -> Instant {
        match (self.timeout, self.wait) {
            (Some(timeout), _) => made + timeout,
            (None, Some(true)) => Instant::NEVER,
            (None, _) => made + DEFAULT_DEADLINE,
        }
    }

    pub fn set_estimate(&mut self, estimate: Estimate) {
        (self.memory, self.sizing) = (Some(estimate.bytes()), estimate.sizing());
    }

    pub fn queues(&self) -> bool {
        self.wait.unwrap_or(self.timeout.is_some())
    }

    pub fn charge(&self, allowances: &Allowances, now: Instant) -> Charge {
        Charge::of(self.intent, self.restore, || allowances.has(self.client, now))
    }

    /// A limit may be lowered while a request waits. One that no longer fits in it stops queueing, and so is refused.
    pub fn request(&self, rank: Rank, charge: Charge, remaining: Duration, bounds: Bounds) -> Request {
        let most = self.max_weight.unwrap_or(0).min(bounds.limit).max(self.weight);
        let memory = self.memory.map(|bytes| WantedMemory { bytes, sizing: self.sizing, ..bounds.memory });
        let can_ever_fit = self.weight <= bounds.limit && !memory.is_some_and(|it| it.is_too_large());
        let queues = self.queues() && can_ever_fit;
        Request {
            rank,
            policy: Policy { intent: self.intent, charge, queues, defers: self.defers, remaining },
            wants: wants(self.weight, most, bounds.items, memory),
            build: self.build,
        }
    }
}

/// The most that a gate could ever grant.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub limit: u32,
    pub items: Option<ItemSummary>,
    /// Its `bytes` and `sizing` mean nothing.
    pub memory: WantedMemory,
}

/// A resource that a request needs. A request gets all of its wants together, or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    Slots {
        least: u32,
        most: u32,
    },
    /// One from this list for each of its slots.
    Items(ItemSummary),
    Memory(WantedMemory),
}

#[derive(Clone, Debug)]
pub struct Request {
    pub rank: Rank,
    pub policy: Policy,
    /// Slots come first, since they decide whether the other resources are looked at.
    pub wants: Vec<Want>,
    pub build: Option<Build>,
}

impl Request {
    /// The waiter of another gate, which lists these `items`. Its deadline is not published, so it is taken to have none.
    pub fn of_waiter(waiter: &Waiter, items: Option<ItemSummary>) -> Self {
        let policy = Policy {
            intent: waiter.deferrable.then_some(Intent::Automation),
            charge: waiter.charge,
            queues: true,
            defers: !waiter.stays,
            remaining: Duration::MAX,
        };
        let wants = wants(waiter.weight, waiter.weight.saturating_add(waiter.more), items, waiter.memory);
        Self { rank: waiter.rank(), policy, wants, build: waiter.is_build.then(Build::default) }
    }

    /// What other gates are told of it while it waits.
    pub fn as_waiter(&self) -> Waiter {
        let (least, most) = self.weights();
        Waiter {
            since: self.rank.since,
            charge: self.policy.charge,
            weight: least,
            more: most - least,
            deferrable: self.policy.is_deferrable(),
            stays: self.policy.stays(),
            blocked_locally: false,
            memory: self.needed_memory(),
            is_build: self.build.is_some(),
        }
    }

    /// The least and the most slots that it takes.
    pub fn weights(&self) -> (u32, u32) {
        let of_slots = |want: &Want| match *want {
            Want::Slots { least, most } => Some((least, most)),
            Want::Items(_) | Want::Memory(_) => None,
        };
        self.wants.iter().find_map(of_slots).unwrap_or_default()
    }

    /// Its memory, unless it can go without any, as a shim's build can.
    pub(crate) fn needed_memory(&self) -> Option<WantedMemory> {
        self.memory().filter(|it| it.bytes > 0)
    }

    pub fn memory(&self) -> Option<WantedMemory> {
        self.wants.iter().find_map(|want| if let Want::Memory(it) = want { Some(*it) } else { None })
    }
}

fn wants(least: u32, most: u32, items: Option<ItemSummary>, memory: Option<WantedMemory>) -> Vec<Want> {
    [Want::Slots { least, most }]
        .into_iter()
        .chain(items.map(Want::Items))
        .chain(memory.map(Want::Memory))
        .collect()
}

/// Which limits apply to a request, and what it does when one of them is reached.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub intent: Option<Intent>,
    pub charge: Charge,
    pub queues: bool,
    pub defers: bool,
    /// Until its deadline; zero once that has come.
    pub remaining: Duration,
}

impl Policy {
    pub(crate) fn is_declared(&self) -> bool {
        self.intent.is_some()
    }

    pub(crate) fn is_deferrable(&self) -> bool {
        self.intent.is_some_and(|intent| intent != Intent::UserResume)
    }

    pub(crate) fn is_due(&self) -> bool {
        self.remaining.is_zero()
    }

    /// Whether it waits through a pause and critical pressure.
    pub(crate) fn stays(&self) -> bool {
        !self.defers && self.may_queue()
    }

    pub fn may_queue(&self) -> bool {
        self.queues && !self.is_due()
    }
}

#[cfg(test)]
mod tests;
