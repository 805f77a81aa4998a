//! An entry is lines of JSON: a header with the totals, which is all that a grant reads, the slots, any remarks, and any
//! ties that were appended.

use std::fmt;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::error::FormatError;
use super::items::{ItemSummary, MAX_ITEM_BYTES};
use super::overrides::Unsaved;
use super::rank::Rank;
use super::slot::{Slot, SlotName, is_default};
use super::tie::TieLine;
use crate::budget::{Budget, Charge, Checkpoint};
use crate::time::Instant;
use crate::usage::Usage;

pub const VERSION: u32 = 1;
pub const MAX_HEADER: usize = 16 * 1024;
/// The most characters in a name or a label.
pub const MAX_TEXT: usize = 256;
/// Twice the highest cap, since adopting may go over it.
pub const MAX_SLOTS: usize = 8192;
/// A gate publishes this many of its waiters, from the front.
pub const MAX_WAITERS: usize = 64;
/// No more than this of its remarks is read.
const MAX_REMARKS: usize = 256 * 1024;
/// The most names in `inside` and `detached` together, and in `encloses`.
pub const MAX_NESTING: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub boot: String,
    pub name: String,
    pub updated: Instant,
    /// `None`: never.
    pub stale_after_ms: Option<u64>,
    /// `None` in a plain entry, as is `budget`.
    pub limit: Option<u32>,
    pub budget: Option<Budget>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub items: Option<ItemSummary>,
    pub usage: Usage,
    /// When the oldest slot was granted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub oldest: Option<Instant>,
    /// The part of `usage` that this version reserves, and that the next may take back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claim: Option<Usage>,
    /// The claim needs memory too, so it may be taken back although the pool has room.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claims_memory: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bucket: Option<Checkpoint>,
    /// All of the gate's waiters, of whom `waiters` are the first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiters: Vec<Waiter>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause: Option<Pause>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub observe: bool,
    /// `limit` is borrowed from other gates, so nobody borrows it in turn.
    #[serde(rename = "follows", default, skip_serializing_if = "is_default")]
    pub borrows_limit: bool,
    /// The same for `budget`.
    #[serde(rename = "follows_budget", default, skip_serializing_if = "is_default")]
    pub borrows_budget: bool,
    /// While something is saved for its pool.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unsaved: Option<Unsaved>,
    /// The slots that its waiters run inside, the innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inside: Vec<SlotName>,
    /// The slots that its process has detached itself from. They lend to its waiters, but can end without them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub detached: Vec<SlotName>,
    /// The stems of the gates that run inside its slot and cannot see that, being in another pid namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub encloses: Vec<String>,
    /// It wakes other gates' waiters, can be woken by them, and reads appended ties. Releases up to 0.2 do none of these.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notifies: bool,
    /// The hung gates that it passes, so that those who slept meanwhile need not wait for them again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passes: Vec<Pass>,
    /// Entries may have been removed, and their owners have until then to write them again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recovering: Option<Instant>,
    /// In the ledger of memory: the gate's pool, and the cgroups that it sees above itself.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pool: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cgroups: Vec<u64>,
    /// The last version: its owner writes no more.
    #[serde(default, skip_serializing_if = "is_default")]
    pub closed: bool,
}

impl Header {
    /// What it was given, as opposed to what it has borrowed and what an operator has saved.
    pub fn own_terms(&self) -> Unsaved {
        self.unsaved.unwrap_or(Unsaved {
            limit: self.limit.filter(|_| !self.borrows_limit),
            budget: self.budget.filter(|_| !self.borrows_budget),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pass {
    /// Of the entry that is passed, which a write ends.
    pub updated: Instant,
    pub until: Instant,
}

/// A waiting request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiter {
    pub since: Instant,
    pub charge: Charge,
    pub weight: u32,
    /// How much more it takes if that is free.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more: u32,
    /// Whether `budget.live` applies to it.
    pub deferrable: bool,
    /// It waits through a pause and critical pressure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stays: bool,
    /// Kept back by something that only its own gate can see, so it holds up nobody.
    #[serde(rename = "held")]
    pub blocked_locally: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory: Option<WantedMemory>,
    /// Inside another build, it waits for that one's share and not for the pool.
    #[serde(rename = "build", default, skip_serializing_if = "is_default")]
    pub is_build: bool,
}

/// The memory that a request asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WantedMemory {
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sizing: Sizing,
    /// Equal for requests that are under the same limits. See `Limits::domain`.
    pub domain: u64,
    /// The tightest of those limits less its floor, if any could be read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub most: Option<u64>,
    /// Its gate last found too little free. Gates under other limits cannot work that out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lacking: bool,
}

/// Where the bytes of a request come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sizing {
    #[default]
    Declared,
    /// From the runs of its kind.
    Learned,
    /// The same, but there are too few of them.
    New,
}

impl Sizing {
    /// `bytes`, but at least 60% of the room for a new kind. The room changes all the time, so a waiter publishes only its
    /// `bytes`, and each reader calls this.
    pub fn raised(self, bytes: u64, room: u64) -> u64 {
        // Above a half, so that two do not fit.
        if self == Self::New { bytes.max(room.div_ceil(5) * 3) } else { bytes }
    }

    /// How much must be free for a request to go. A learned size is lowered to the room, unless there is no room at all.
    pub fn needed(self, bytes: u64, room: u64) -> u64 {
        if self == Self::Declared || room == 0 { bytes } else { self.raised(bytes, room).min(room) }
    }
}

impl WantedMemory {
    pub fn is_too_large(&self) -> bool {
        self.sizing == Sizing::Declared && self.most.is_some_and(|most| self.bytes > most)
    }

    /// Gates for which this is equal judge memory alike.
    pub(crate) fn limits(&self) -> (u64, Option<u64>) {
        (self.domain, self.most)
    }
}

impl Waiter {
    pub fn rank(&self) -> Rank {
        Rank::new(self.charge, self.since)
    }
}

/// Why one gate holds back its automatic work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    pub reason: String,
    pub since_unix_ms: i64,
    /// The pool's last resume that the gate knew of. A later one lifts the pause.
    pub after_resume: u64,
}

/// Stops at the limit: the largest file could list enough slots to take ten times its size in memory.
struct Slots(Vec<Slot>);

impl<'de> Deserialize<'de> for Slots {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Slots {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of slots")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        let Self(mut slots) = self;
        while let Some(slot) = list.next_element()? {
            if slots.len() == MAX_SLOTS {
                return Err(A::Error::custom(format!("it lists more than {MAX_SLOTS} slots")));
            }
            slots.push(slot);
        }
        Ok(Self(slots))
    }
}

/// A parsed entry, of either kind.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub header: Header,
    /// `None` until something needs them.
    pub slots: Option<Vec<Slot>>,
    /// What follows the slots. Only a status parses it.
    pub remarks: Vec<u8>,
    /// Of a plain entry: its `updatedAt` and its admits, in Unix milliseconds.
    pub updated_unix_ms: Option<i64>,
    pub admits: Vec<i64>,
    /// Of a plain entry: that a `spawngate run` wrote it.
    pub is_of_run: bool,
}

impl Entry {
    /// None, if they have not been read.
    pub fn slots(&self) -> &[Slot] {
        self.slots.as_deref().unwrap_or_default()
    }

    /// Whether the file may say more about its slots than this does.
    pub fn may_lack_slots_or_ties(&self) -> bool {
        self.slots.as_ref().is_none_or(|slots| slots.iter().any(|slot| slot.spawn.is_some()))
    }

    /// `bytes` is the whole file if `with_slots`, else its beginning.
    pub fn parse(bytes: &[u8], with_slots: bool) -> Result<Self, FormatError> {
        let mut values =
            serde_json::Deserializer::from_slice(&bytes[..bytes.len().min(MAX_HEADER)]).into_iter();
        let header: Header = values.next().ok_or(FormatError::Empty)??;
        let mut entry = Self { header, ..Self::default() };
        if with_slots {
            let rest = &bytes[values.byte_offset()..];
            let mut lists = serde_json::Deserializer::from_slice(rest).into_iter();
            let Slots(mut slots) = lists.next().ok_or(FormatError::NoSlots)?.map_err(FormatError::Slots)?;
            let remarks = rest[lists.byte_offset()..].trim_ascii();
            TieLine::apply_all(remarks, &mut slots);
            (entry.slots, entry.remarks) = (Some(slots), remarks[..remarks.len().min(MAX_REMARKS)].into());
        }
        entry.check_limits()?;
        Ok(entry)
    }

    fn check_limits(&self) -> Result<(), FormatError> {
        let slots = self.slots();
        let kinds = slots.iter().filter_map(|slot| Some(&slot.learned.as_ref()?.kind));
        let mut texts = slots
            .iter()
            .filter_map(|slot| slot.label.as_ref())
            .chain(kinds)
            .chain([&self.header.name, &self.header.pool]);
        if self.header.waiters.len().max(self.header.passes.len()) > MAX_WAITERS {
            return Err(FormatError::TooManyWaiters(MAX_WAITERS));
        }
        let Header { limit, budget, unsaved, .. } = self.header;
        let mut terms = [Unsaved { limit, budget }].into_iter().chain(unsaved);
        if terms
            .any(|it| it.limit == Some(0) || it.budget.is_some_and(|it| !Budget::RATES.contains(&it.rate)))
        {
            return Err(FormatError::OutOfRange);
        }
        if slots.iter().filter_map(|slot| slot.items.as_ref()).any(|it| it.names.len() > MAX_ITEM_BYTES) {
            return Err(FormatError::TooManyItems(MAX_ITEM_BYTES));
        }
        if texts.any(|text| text.chars().count() > MAX_TEXT) {
            return Err(FormatError::TextTooLong(MAX_TEXT));
        }
        Ok(())
    }
}
