//! The third line of an entry, which is for people. No decision reads it, and a gate that has nothing to say leaves it out.

use serde::{Deserialize, Serialize};

use super::entry::{Entry, MAX_TEXT, MAX_WAITERS, Waiter};
use super::slot::{Slot, is_default};
use crate::time::Instant;

/// The most characters of a working directory. A longer one keeps its end.
pub const MAX_CWD: usize = 512;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remarks {
    /// The first of all the gate's waiters, in place of those in its header.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiters: Vec<Described>,
    /// The variables that its gate ignores, each with why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
    /// The beginning of its gate's list of items.
    #[serde(skip_serializing_if = "is_default")]
    pub items: Option<String>,
    /// The working directory in which its gate was made.
    #[serde(skip_serializing_if = "is_default")]
    pub cwd: Option<String>,
    /// Present if its owner is a `spawngate run`.
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<CommandNotes>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Described {
    /// Its `since` is when it was made, whatever its place.
    pub waiter: Waiter,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// What keeps it back, if only its own gate can see that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
}

/// What the log needs to know of a command besides its slot. The command publishes it, so that whoever finds the entry of
/// one that was killed can write the record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandNotes {
    /// When it asked for its slot.
    pub made: Instant,
    /// What it has waited for longest, and behind whom.
    #[serde(skip_serializing_if = "is_default")]
    pub awaited: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub holder: Option<LargestHolder>,
    /// Present if it is a build.
    #[serde(skip_serializing_if = "is_default")]
    pub build: Option<BuildNotes>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildNotes {
    /// The most jobs that it would have taken.
    pub wanted: u32,
    pub lacked_memory: bool,
    /// Of its share up to `until`: the largest, and the sum over each millisecond.
    pub largest: u32,
    pub job_ms: u64,
    pub until: Instant,
}

impl BuildNotes {
    /// `slot` has had its present weight since the last call.
    pub fn note_share(&mut self, slot: &Slot, now: Instant) {
        // Both are measured from the grant, so that rounding does not add up over many calls.
        let [to, from] = [now, self.until].map(|it| it.since(slot.since).as_millis() as u64);
        let ms = to.saturating_sub(from);
        self.job_ms = self.job_ms.saturating_add(ms.saturating_mul(slot.weight.into()));
        (self.largest, self.until) = (self.largest.max(slot.weight), now);
    }
}

/// The owner that had the most of what a request lacked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LargestHolder {
    pub name: String,
    pub pid: u32,
    pub in_use: u32,
    /// What its slots had asked for, in bytes, if the request lacked memory. The holder may then be in another pool.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory: Option<u64>,
    /// Its label and its working directory, if it is a command.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cwd: Option<String>,
}

impl Remarks {
    /// A line that is damaged, or past a limit, says nothing.
    pub fn parse(bytes: &[u8]) -> Self {
        let first = serde_json::Deserializer::from_slice(bytes).into_iter::<Self>().next();
        first.and_then(Result::ok).filter(Self::is_within_limits).unwrap_or_default()
    }

    /// Those of an entry. Where they describe no waiters, the header's are filled in.
    pub fn of(Entry { header, remarks, .. }: &Entry) -> Self {
        let mut remarks = Self::parse(remarks);
        if remarks.waiters.is_empty() || header.waiting == 0 {
            let bare = |waiter: &Waiter| Described { waiter: *waiter, label: None, reason: None };
            remarks.waiters = header.waiters.iter().map(bare).collect();
        }
        remarks
    }

    pub fn write(&self, into: &mut Vec<u8>) -> serde_json::Result<()> {
        if *self != Self::default() {
            serde_json::to_writer(&mut *into, self)?;
            into.push(b'\n');
        }
        Ok(())
    }

    fn is_within_limits(&self) -> bool {
        let of_waiters = self.waiters.iter().flat_map(|it| it.label.iter().chain(&it.reason));
        let holder = self.command.as_ref().and_then(|it| it.holder.as_ref());
        let of_command = self
            .command
            .iter()
            .flat_map(|it| &it.awaited)
            .chain(holder.into_iter().flat_map(|it| it.label.iter().chain([&it.name])));
        let mut texts = of_waiters.chain(of_command).chain(&self.ignored).chain(&self.items);
        let mut folders = self.cwd.iter().chain(holder.and_then(|it| it.cwd.as_ref()));
        self.waiters.len().max(self.ignored.len()) <= MAX_WAITERS
            && texts.all(|text| text.chars().count() <= MAX_TEXT)
            && folders.all(|text| text.chars().count() <= MAX_CWD)
    }
}
