//! The names of these fields are a promise.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spawngate_protocol::{Budget, Charge, Instant, Pressure, Reason, Sizing, State, Verdict};

use super::memory::MemoryStatus;
use crate::diagnostic::Diagnostic;

#[derive(Debug, Serialize)]
pub struct Status {
    pub pool: String,
    pub directory: String,
    pub limit: u32,
    pub in_use: u32,
    pub waiting: u32,
    pub shared: bool,
    pub problems: Vec<Diagnostic>,
    /// The largest first.
    pub owners: Vec<OwnerStatus>,
    pub budget: BudgetStatus,
    pub pauses: Vec<PauseStatus>,
    /// `None` if it cannot be read.
    pub memory: Option<MemoryStatus>,
    /// Only a gate has these three. In the status of the command they are absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pressure: Option<Pressure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counters: Option<Counters>,
}

#[derive(Debug, Serialize)]
pub struct OwnerStatus {
    pub name: String,
    pub pid: u32,
    /// `None` if its entry does not say.
    pub cwd: Option<String>,
    /// It is in another pid namespace, and so are its slots' pids.
    pub foreign: bool,
    pub state: State,
    pub in_use: u32,
    pub waiting: u32,
    /// `None` for a plain entry, as is `mode`.
    pub limit: Option<u32>,
    pub mode: Option<&'static str>,
    pub slots: Vec<SlotStatus>,
    pub waiters: Vec<WaiterStatus>,
}

/// One of the largest owners, as a refusal names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub name: String,
    pub pid: u32,
    pub foreign: bool,
    pub state: State,
    pub in_use: u32,
    /// In seconds. A plain entry does not say.
    pub oldest_age: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct SlotStatus {
    pub label: Option<String>,
    pub weight: u32,
    /// The part of `weight` that is counted for its lender.
    pub borrowed: u32,
    pub items: Vec<String>,
    pub charge: Charge,
    pub starting: bool,
    pub pid: Option<u32>,
    pub orphan: bool,
    /// In seconds, as are all ages.
    pub age: f64,
    /// In bytes. All are `None` for a slot that asked for none, and the last two while they are unknown.
    pub memory: Option<u64>,
    pub memory_used: Option<u64>,
    pub memory_peak: Option<u64>,
    #[serde(skip)]
    pub(crate) since: Instant,
}

#[derive(Debug, Serialize)]
pub struct WaiterStatus {
    pub label: Option<String>,
    /// What it waits for.
    pub reason: String,
    pub weight: u32,
    pub memory: Option<u64>,
    pub charge: Charge,
    pub age: f64,
    /// Where its `memory` comes from.
    pub sizing: Sizing,
}

#[derive(Debug, Serialize)]
pub struct BudgetStatus {
    #[serde(flatten)]
    pub limits: Budget,
    /// Automatic slots, starting or live.
    pub live_in_use: u32,
    pub starting_in_use: u32,
    pub tokens: f64,
}

#[derive(Debug, Serialize)]
pub struct PauseStatus {
    pub reason: String,
    pub age: f64,
    /// The gate that is paused; `None` for the whole pool.
    pub name: Option<String>,
    pub pid: Option<u32>,
}

/// How often a gate's requests were held back, in each way.
#[derive(Clone, Debug, Serialize)]
pub struct Setbacks {
    pub waited: u64,
    pub deferred: BTreeMap<&'static str, u64>,
    pub refused: u64,
}

impl Default for Setbacks {
    fn default() -> Self {
        let reasons = [Reason::LiveCap, Reason::Paused, Reason::Pressure, Reason::Deadline];
        Self { waited: 0, deferred: reasons.map(|reason| (reason.name(), 0)).into(), refused: 0 }
    }
}

impl Setbacks {
    pub fn count(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::Go { .. } => {}
            Verdict::Wait(_) => self.waited += 1,
            Verdict::Refuse(refusal) if refusal.deferred => {
                *self.deferred.entry(refusal.reason.name()).or_default() += 1;
            }
            Verdict::Refuse(_) => self.refused += 1,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Counters {
    pub granted: u64,
    #[serde(flatten)]
    pub enforced: Setbacks,
    /// What a gate in observe mode would have done.
    pub observed: Setbacks,
}
