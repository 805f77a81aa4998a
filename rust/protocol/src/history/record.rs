//! One line of the log. Later versions only add fields and events, so every version is read.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::format::{LargestHolder, is_default};

/// A shorter wait is not recorded.
pub const NOTABLE_WAIT: Duration = Duration::from_secs(1);
/// The `detail` of a job whose kind was new.
pub const NOT_LEARNED: &str = "its size was not learned yet";
/// Longer than any that a gate writes.
const MAX_LINE: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Refused,
    Deferred,
    Waited,
    Observed,
    Paused,
    Resumed,
    Limit,
    Budget,
    Trouble,
    Peak,
    Ran,
}

impl Event {
    pub fn name(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Deferred => "deferred",
            Self::Waited => "waited",
            Self::Observed => "observed",
            Self::Paused => "paused",
            Self::Resumed => "resumed",
            Self::Limit => "limit",
            Self::Budget => "budget",
            Self::Trouble => "trouble",
            Self::Peak => "peak",
            Self::Ran => "ran",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    /// Of the first and the last of the `count` events that it stands for. The rest describes the first.
    pub first_unix_ms: i64,
    pub last_unix_ms: i64,
    pub count: u64,
    pub event: Cow<'static, str>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<Cow<'static, str>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: Option<Cow<'static, str>>,
    pub name: String,
    pub pid: u32,
    /// Some of its events were those of other processes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_pids: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// A command's working directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cwd: Option<String>,
    pub in_use: u32,
    pub limit: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub holder: Option<LargestHolder>,
    /// In all, and the longest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waited_ms: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub longest_wait_ms: u64,
    /// For how long a command held its slot, and the highest weight that the slot had.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub share: Option<u32>,
    /// Of a build: its share, averaged over that time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mean_share: Option<f64>,
    /// In bytes: the most that was asked for, and the highest peak.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory_peak: Option<u64>,
    /// It stands for the rest of a storm, whatever their labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rest: bool,
    /// It stands for lines that have been dropped, and is only for the totals.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped: bool,
}

impl Record {
    pub fn new(event: Event, unix_ms: i64) -> Self {
        let (first_unix_ms, last_unix_ms) = (unix_ms, unix_ms);
        Self {
            version: 1,
            first_unix_ms,
            last_unix_ms,
            count: 1,
            event: event.name().into(),
            ..Self::default()
        }
    }

    /// A wait is recorded when it ends, except in the record of a whole run.
    pub fn began_unix_ms(&self) -> i64 {
        let waited = if self.is_any(&[Event::Ran]) { 0 } else { self.longest_wait_ms };
        self.first_unix_ms.saturating_sub_unsigned(waited)
    }

    pub fn line(&self) -> Vec<u8> {
        // Nothing in a record can fail to serialize.
        let mut line = serde_json::to_vec(self).unwrap_or_default();
        line.push(b'\n');
        // JSON spells a control character in six bytes, so texts that are full of them can make a line too long to be read.
        match &self.holder {
            Some(holder) if line.len() > MAX_LINE && holder.cwd.is_some() => {
                let holder = Some(LargestHolder { label: None, cwd: None, ..holder.clone() });
                Self { holder, ..self.clone() }.line()
            }
            _ => line,
        }
    }

    pub(super) fn is_any(&self, events: &[Event]) -> bool {
        events.iter().any(|event| event.name() == self.event)
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        self.first_unix_ms = self.first_unix_ms.min(other.first_unix_ms);
        self.last_unix_ms = self.last_unix_ms.max(other.last_unix_ms);
        self.other_pids |= other.other_pids || other.pid != self.pid;
        self.count = self.count.saturating_add(other.count);
        self.waited_ms = self.waited_ms.saturating_add(other.waited_ms);
        self.longest_wait_ms = self.longest_wait_ms.max(other.longest_wait_ms);
        (self.memory, self.memory_peak) =
            (self.memory.max(other.memory), self.memory_peak.max(other.memory_peak));
    }
}

/// Adds a file's records to `into`. Returns how many lines are damaged. One that has no end yet is being written.
pub fn parse_records(bytes: &[u8], into: &mut Vec<Record>) -> u64 {
    let mut damaged = 0;
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    for line in lines.filter(|line| line.ends_with(b"\n") && !line.trim_ascii().is_empty()) {
        match Some(line).filter(|line| line.len() <= MAX_LINE).map(serde_json::from_slice) {
            Some(Ok(record)) => into.push(record),
            _ => damaged += 1,
        }
    }
    damaged
}
