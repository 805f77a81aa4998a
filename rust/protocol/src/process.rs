//! How processes are named, and what a machine can say about them.

use serde::{Deserialize, Serialize};

use crate::fingerprint::fingerprint;

/// A pid together with its start time, which tells it from a later process with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// In the platform's own unit; 0 if it could not be read.
    pub start: u64,
}

impl Process {
    /// Whether a process with this pid and that start time could be this one.
    pub fn may_be(self, start: u64) -> bool {
        start == self.start || start == 0 || self.start == 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    pub id: u32,
    /// A process that ran in it. Its start time tells the group from a later one with the same number.
    pub first: Process,
}

/// A process, as the machine's table shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub process: Process,
    pub parent: u32,
    pub group: u32,
    /// It has run no program since its fork, so it may share any of its pages with its parent.
    pub is_fork: bool,
}

/// Who this process is, and among whom its pids mean anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub process: Process,
    pub boot: String,
    /// The pid namespace; 0 on platforms that have none.
    pub namespace: u64,
    /// Every decision needs this hash of the two above.
    pub(crate) scope: u32,
}

impl Identity {
    pub fn new(process: Process, boot: String, namespace: u64) -> Self {
        Self { scope: scope_of(&boot, namespace), process, boot, namespace }
    }
}

/// A process that is not proven to have ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sighting {
    /// 0 if it could not be read.
    pub start: u64,
    pub stopped: bool,
}

/// What the lock on an owner's file says about that owner, for a reader to whom its pid means nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    Held,
    Abandoned,
    /// The file is missing or unreadable, locks do not work, or its owner may not have locked it yet.
    Unknown,
}

pub(crate) fn scope_of(boot: &str, namespace: u64) -> u32 {
    let hash = fingerprint(format!("{boot} {namespace}").as_bytes());
    (hash ^ (hash >> 32)) as u32
}
