//! A request that was not granted, as its caller learns of it.

use std::fmt;

use serde::Serialize;
use spawngate_protocol::{Lack, Link, Reason, Refusal, Sizing};

use crate::messages::{Advice, FullPool, Want};
use crate::sizes::size;
use crate::status::{Holder, MemoryStatus};
use crate::text::{printable, shortened};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    CapReached,
    Deferred,
    UnderPressure,
    Deadlock,
}

/// The fields that are serialized are those of the exception.
#[derive(Clone, Debug, Serialize)]
pub struct Refused {
    pub reason: Reason,
    pub at_cap: bool,
    /// In seconds.
    pub retry_after: Option<f64>,
    pub in_use: u32,
    pub limit: u32,
    pub holders: Vec<Holder>,
    pub label: Option<String>,
    /// In bytes, if it was refused for its memory.
    pub memory_needed: Option<u64>,
    pub memory_free: Option<u64>,
    #[serde(skip)]
    pub weight: u32,
    #[serde(skip)]
    pub advice: Advice,
    #[serde(skip)]
    pub sizing: Sizing,
    #[serde(skip)]
    pub memory: Option<MemoryStatus>,
    /// In words, if it was refused for a deadlock.
    #[serde(skip)]
    pub cycle: Option<String>,
    #[serde(skip)]
    pub kind: RefusalKind,
    #[serde(skip)]
    pub pool: String,
    #[serde(skip)]
    pub orca: bool,
}

impl RefusalKind {
    pub(crate) fn of(refusal: Refusal) -> Self {
        match refusal {
            Refusal { deferred: true, .. } => Self::Deferred,
            Refusal { reason: Reason::Pressure | Reason::Memory, .. } => Self::UnderPressure,
            Refusal { reason: Reason::Deadlock, .. } => Self::Deadlock,
            _ => Self::CapReached,
        }
    }
}

impl Refused {
    /// What a daemon relays to its client. These are Orca's codes.
    pub fn code(&self) -> String {
        match self.kind {
            RefusalKind::CapReached => "terminal_host_cap".into(),
            RefusalKind::Deferred => format!("terminal_spawn_deferred:{}", self.reason.name()),
            RefusalKind::UnderPressure => "terminal_spawn_refused: host under pressure".into(),
            RefusalKind::Deadlock => "terminal_spawn_refused: deadlock".into(),
        }
    }

    /// In words, if it was refused for its memory.
    pub fn shortage(&self) -> Option<String> {
        let new = if self.sizing == Sizing::New { " since its size is not learned yet" } else { "" };
        let (needed, memory) = (size(self.memory_needed?), self.memory.as_ref()?);
        let advice = match self.advice {
            Advice::PassWait => "; to wait for it, pass wait=True",
            Advice::DropNoWait => "; to wait for it, leave out --no-wait",
            Advice::TryLater | Advice::WaitLonger => "",
        };
        Some(format!("{needed} of memory is needed{new}, and {memory}{advice}"))
    }

    pub fn full_pool(&self) -> FullPool<'_> {
        let Self { ref pool, in_use, limit, weight, orca, advice, .. } = *self;
        FullPool { pool, in_use, limit, weight, holder: self.holders.first(), orca, advice }
    }

    /// What the log says besides the reason.
    pub(crate) fn detail(&self) -> Option<&str> {
        let live = if self.at_cap { "the pool was full" } else { "budget.live was reached" };
        self.why_not_full()
            .or(self.memory_needed.map(|_| "too little memory is free"))
            .or((self.reason == Reason::LiveCap).then_some(live))
            .or(self.cycle.as_deref())
    }

    /// For one that was refused by the cap, if that is not simply full.
    fn why_not_full(&self) -> Option<&'static str> {
        match self.full_pool().want() {
            _ if !matches!(self.reason, Reason::HostCap | Reason::LiveCap) || !self.at_cap => None,
            Want::Full => None,
            Want::TooFew => Some("it needs more slots than are free"),
            Want::Kept => Some("the free slots are kept for a request that came first"),
        }
    }

    fn why_deferred(&self) -> &'static str {
        self.why_not_full().unwrap_or(match self.reason {
            Reason::LiveCap if !self.at_cap => "as much automatic work is running as the budget allows",
            Reason::LiveCap | Reason::HostCap => "the pool is full",
            Reason::Paused => "automatic work is paused",
            Reason::Pressure | Reason::Memory => "the machine is under pressure",
            Reason::Deadline | Reason::Deadlock => "its turn did not come in time",
        })
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(shortage) = self.shortage() {
            return write!(out, "{} ({shortage})", self.code());
        }
        match self.kind {
            RefusalKind::CapReached => out.write_str(&self.full_pool().message("en")),
            RefusalKind::Deferred => write!(out, "{} ({})", self.code(), self.why_deferred()),
            RefusalKind::Deadlock => write!(out, "deadlock: {}", self.cycle.as_deref().unwrap_or_default()),
            RefusalKind::UnderPressure => out.write_str(&self.code()),
        }
    }
}

/// The first of `cycle` is the request that is refused.
pub(crate) fn describe_cycle(cycle: &[Link]) -> String {
    let describe = |(position, link): (usize, &Link)| {
        let name = if link.name.is_empty() { "a program".into() } else { shortened(&link.name) };
        let who = if position == 0 { "this request".into() } else { format!("{name} (pid {})", link.pid) };
        let wanted = match link.lacks {
            Lack::Slots => format!("a slot of {}", link.pool),
            Lack::Items => format!("an item of {}, which are never lent,", link.pool),
            Lack::Memory(bytes) => format!("{} of memory", size(bytes)),
        };
        let around: Vec<_> =
            link.inside.iter().map(|(pool, pid)| format!("a slot of {pool} (pid {pid})")).collect();
        format!("{who} waits for {wanted} inside {}", around.join(" and "))
    };
    let links: Vec<_> = cycle.iter().enumerate().map(describe).collect();
    let why = if cycle.len() == 1 {
        "it can go only once that has ended"
    } else {
        "each can go only once another's slot has ended"
    };
    printable(&format!("{}; {why}", links.join(", and ")))
}
