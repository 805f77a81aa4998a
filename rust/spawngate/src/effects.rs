//! What a gate cannot do under its lock, and leaves for whoever lets go of it.

use std::task::Waker;

use spawngate_protocol::{Event, Input};
use spawngate_system::Precision;

use crate::log::LogRecords;
use crate::searches::Search;
use crate::stored::StateChange;

/// Slow work. Whoever runs it takes the lock again to hand in the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    ReadSaved,
    /// Brings the ledger's copy of the saved settings up to date.
    CopySaved,
    /// Asks for that if the copy in the mirror differs. No listing shows it while no service uses the mirror.
    CheckMirrorCopy,
    WriteLog,
    /// Those of the kind that has this id.
    ReadRuns(u64),
    StoreRuns,
    ReadSignals,
    CountProcesses,
    ReadLimits,
    /// Finds out which cgroup limits bind the processes of other cgroup namespaces.
    LocateCgroups,
    /// Measures all slots that have a `memory`.
    Measure(Precision),
    /// Measures the gate's own.
    SampleMemory,
    Search(Search),
    SearchPools,
    /// Checks the queue, with whatever other tasks that takes.
    CheckQueue,
    /// Writes the changes that are waiting for the `state_dir`.
    StoreState,
    /// Waits a moment for a busy file, and joins the ledger again.
    Rejoin,
}

impl Task {
    /// The task that reads an input. `None` for a probe, which is made under the lock.
    pub fn reading(input: Input) -> Option<Self> {
        match input {
            Input::Probe => None,
            Input::Limits => Some(Self::ReadLimits),
            Input::Cgroups => Some(Self::LocateCgroups),
            Input::Uses => Some(Self::Measure(Precision::Rough)),
            Input::SharedPages => Some(Self::Measure(Precision::Exact { one_in: 50 })),
        }
    }

    /// Whether the keeper asks for it again and again until it is done, so that one at a time is enough.
    pub fn is_repeated(self) -> bool {
        !matches!(self, Self::CountProcesses | Self::StoreState | Self::CopySaved | Self::CheckQueue)
    }

    /// A home folder on a network can hang.
    pub fn needs_home(self) -> bool {
        matches!(
            self,
            Self::ReadSaved
                | Self::CopySaved
                | Self::CheckMirrorCopy
                | Self::WriteLog
                | Self::ReadRuns(_)
                | Self::StoreRuns
        )
    }
}

#[derive(Default)]
pub struct Effects {
    pub tasks: Vec<Task>,
    pub state_changes: Vec<StateChange>,
    /// For the program's log.
    pub log: LogRecords,
    /// For the pool's log, each with its words.
    pub events: Vec<(Event, String)>,
    pub wakers: Vec<Waker>,
    pub wakes_keeper: bool,
    pub has_new_pause: bool,
    /// The caller will try a busy file again by itself.
    pub caller_retries: bool,
}

impl Effects {
    /// For both logs.
    pub fn announce(&mut self, event: Event, words: impl ToString) {
        self.log.info(words.to_string());
        self.events.push((event, words.to_string()));
    }
}
