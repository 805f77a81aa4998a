//! One slot, as an entry lists it.

use serde::{Deserialize, Serialize};

use super::items::HeldItems;
use super::rank::Rank;
use crate::budget::Charge;
use crate::process::{Group, Process};
use crate::time::Instant;
use crate::usage::Usage;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub since: Instant,
    /// Its place in the queue, if it waited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queued: Option<Instant>,
    pub weight: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub charge: Charge,
    /// It is starting until then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub starting: Option<Instant>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub child: Option<Child>,
    /// The owner's own process, once it has become the program. The lock on the marker then lasts as long as the
    /// slot. It is no `child`, which a reader in another pid namespace would go on counting after that lock has ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub program: Option<Child>,
    /// Its owner is about to start its process, and may be killed before it can name that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spawn: Option<Box<Spawn>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub loan: Option<Loan>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory: Option<Box<Promise>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub learned: Option<Box<Learned>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub items: Option<Box<HeldItems>>,
    /// Present if it is the share of a build.
    #[serde(default, skip_serializing_if = "is_default")]
    pub share: Option<Share>,
    /// Not counted while another slot counts the same process.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopted: bool,
}

impl Slot {
    pub fn starting(since: Instant, weight: u32, charge: Charge, label: Option<&str>) -> Self {
        let (starting, label) = (Some(Instant::NEVER), label.map(Into::into));
        Self {
            since,
            queued: None,
            weight,
            charge,
            starting,
            label,
            child: None,
            program: None,
            spawn: None,
            loan: None,
            memory: None,
            learned: None,
            items: None,
            share: None,
            adopted: false,
        }
    }

    /// The process that it lasts as long as.
    pub fn tied(&self) -> Option<Child> {
        self.child.or(self.program)
    }

    pub fn name(&self) -> Option<SlotName> {
        self.tied().map(|Child { pid, start, .. }| SlotName { pid, start, since: self.since })
    }

    /// Whether it promises most of the memory because its kind is new.
    pub fn has_unlearned_size(&self) -> bool {
        self.learned
            .as_ref()
            .zip(self.memory.as_ref())
            .is_some_and(|(learned, it)| it.granted() > learned.bytes)
    }

    pub fn item_names(&self) -> Vec<String> {
        self.items.iter().flat_map(|items| items.each()).map(Into::into).collect()
    }

    /// A slot that is not tied yet has no name, and so is in no list.
    pub(crate) fn is_among(&self, names: &[SlotName]) -> bool {
        self.name().is_some_and(|name| names.contains(&name))
    }

    /// Whether the request that it was granted to stood behind a waiter of this rank, and so has passed it.
    pub(crate) fn has_passed(&self, rank: Rank) -> bool {
        Rank::new(self.charge, self.queued.unwrap_or(self.since)) > rank
    }

    /// Whether its owner may lower its weight at any time.
    pub(crate) fn can_shrink(&self) -> bool {
        self.share.is_some_and(|share| share.wants.is_some())
    }

    /// It gives back what it has from the pool before what it has borrowed.
    pub fn shrink_to(&mut self, weight: u32) {
        self.weight = self.weight.min(weight.max(1));
        self.loan.iter_mut().for_each(|loan| loan.units = loan.units.min(self.weight));
        self.memory.iter_mut().for_each(|promise| promise.bytes = promise.for_jobs(self.weight));
    }

    pub fn usage(&self) -> Usage {
        Usage::of_slot(self.weight, self.charge, self.starting.is_some())
    }
}

/// The process that a slot lasts as long as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Child {
    pub pid: u32,
    pub start: u64,
    /// The slot lasts as long as this process group instead.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<u32>,
}

impl Child {
    pub fn process(&self) -> Process {
        Process { pid: self.pid, start: self.start }
    }

    pub fn followed_group(&self) -> Option<Group> {
        self.group.map(|id| Group { id, first: self.process() })
    }
}

/// What is known of a child before its fork. `orphans.rs` finds it by this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spawn {
    /// The earliest `start` that it can have.
    pub after: u64,
    /// The process group that it is born in.
    pub group: u32,
    /// That it is to lead a group of its own, and that the slot is to follow that group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leads: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows: bool,
    /// Hashes, since a command line may hold secrets: of the last word of the child's, and of the whole of its owner's.
    pub last_word: u32,
    pub owner: u32,
}

/// A tied slot, as others refer to it. It keeps its name when it is adopted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SlotName {
    pub pid: u32,
    pub start: u64,
    pub since: Instant,
}

impl SlotName {
    /// The value of the variable in which `run` names the slots around its program.
    pub fn join(names: &[Self]) -> String {
        let each = |Self { pid, start, since }: &Self| format!("{pid}-{start}-{}", since.0);
        names.iter().map(each).collect::<Vec<_>>().join(",")
    }

    /// The reverse of [`SlotName::join`].
    pub fn split(text: &str) -> Option<Vec<Self>> {
        let each = |name: &str| {
            let [pid, start, since] = name.split('-').collect::<Vec<_>>()[..] else { return None };
            Some(Self {
                pid: pid.parse().ok()?,
                start: start.parse().ok()?,
                since: Instant(since.parse().ok()?),
            })
        };
        text.split(',').map(each).collect()
    }
}

/// The part of a slot's weight that another slot already counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Loan {
    pub units: u32,
    /// The slots around the borrower, the innermost first. Those that are still held cover the loan in this order.
    pub from: Vec<SlotName>,
}

/// What other builds must know of one, besides its weight. `shares/mod.rs` has the rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// How many jobs it could use now, which is 0 while it is idle. `None` if its weight is fixed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wants: Option<u32>,
}

/// A slot's `memory`. All figures are bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Promise {
    /// The peak that its processes are expected to reach.
    pub bytes: u64,
    /// The part of a learned size that was above the room. It stays promised, so that if more room comes, the job that
    /// is known to need it gets it first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub above_room: u64,
    /// Present if `bytes` follow the weight of a build.
    #[serde(default, skip_serializing_if = "is_default")]
    pub per_job: Option<PerJob>,
    /// The slots whose promises it comes out of, the innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inside: Vec<SlotName>,
    /// As its owner last measured them. They admit nothing: `used` only adds to the room of a waiter that cannot measure it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub used: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub peak: Option<u64>,
}

impl Promise {
    /// What had to be free for it. People are shown this.
    pub fn granted(&self) -> u64 {
        self.bytes.saturating_sub(self.above_room)
    }

    /// The bytes that stay promised if its build shrinks to this many jobs.
    pub(crate) fn for_jobs(&self, jobs: u32) -> u64 {
        self.per_job
            .map_or(self.bytes, |it| it.times(jobs.saturating_sub(it.is_optional.into())).min(self.bytes))
    }
}

/// The memory of each job of a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PerJob {
    pub bytes: u64,
    /// As under a shim: the build never waits for memory. Its first job promises nothing, and nor does one that an idle
    /// build must have and finds no memory for.
    #[serde(rename = "optional", default, skip_serializing_if = "is_default")]
    pub is_optional: bool,
}

impl PerJob {
    /// The bytes that must be free for a build that needs at least this many jobs.
    pub fn needed(self, jobs: u32) -> u64 {
        if self.is_optional { 0 } else { self.times(jobs) }
    }

    pub(crate) fn times(self, jobs: u32) -> u64 {
        self.bytes.saturating_mul(jobs.into())
    }

    /// How many whole jobs fit in `bytes`.
    pub(crate) fn jobs_in(self, bytes: u64) -> u32 {
        bytes.checked_div(self.bytes).and_then(|jobs| jobs.try_into().ok()).unwrap_or(u32::MAX)
    }
}

/// What a slot has in addition if its size is learned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Learned {
    pub kind: String,
    /// The size that the runs before it gave, whatever the room was.
    pub bytes: u64,
}
