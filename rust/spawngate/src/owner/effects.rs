//! What an owner cannot do under its lock, and leaves for whoever lets go of it.

use std::task::Waker;

use spawngate_system::Precision;

use crate::log::LogRecords;
use crate::searches::Search;
use crate::stored::StateChange;

/// Slow work. Its result comes back to the owner through one of the `note_` methods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errand {
    ReadSaved,
    /// Brings the ledger's copy of them up to date.
    CopySaved,
    WriteLog,
    ReadSignals,
    CountProcesses,
    ReadLimits,
    /// Finds out which cgroup limits bind the processes of other cgroup namespaces.
    LocateCgroups,
    /// Measures all slots that have a `memory`.
    Measurement(Precision),
    /// Measures the gate's own.
    SampleMemory,
    Search(Search),
    /// Writes the changes that are waiting for the `state_dir`.
    StoreState,
    /// Waits a moment for a busy file, and joins the ledger again.
    Rejoin,
}

impl Errand {
    /// Whether the keeper asks for it again and again until it is done, so that one at a time is enough.
    pub fn is_repeated(self) -> bool {
        !matches!(self, Self::CountProcesses | Self::StoreState | Self::CopySaved)
    }

    /// A home folder on a network can hang.
    pub fn needs_home(self) -> bool {
        matches!(self, Self::ReadSaved | Self::CopySaved | Self::WriteLog)
    }
}

#[derive(Default)]
pub struct Effects {
    pub errands: Vec<Errand>,
    pub state_changes: Vec<StateChange>,
    pub notes: LogRecords,
    pub wakers: Vec<Waker>,
    pub wakes_keeper: bool,
    pub has_new_pause: bool,
    /// The caller will try a busy file again by itself.
    pub caller_retries: bool,
}
