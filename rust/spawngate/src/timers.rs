//! All the times at which the keeper is needed for a gate.

use std::time::Duration;

use spawngate_protocol::Instant;

/// A gate that waits or has lost its ledger acts this often, whatever the file system tells it.
pub const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub enum Timer {
    /// Write the entries again, so that they do not go stale.
    Refresh,
    /// Try again a ledger that could not be used.
    Reconnect,
    /// Read what an operator has saved, and check that the gate's entries are still there.
    ReadSaved,
    /// Poll the children that have no watch.
    PollChildren,
    EndWarmUp,
    /// Work out whose turn it is.
    CheckQueue,
    /// See that the gate which this one sleeps behind still runs.
    CheckPredecessor,
    /// Look through all pools for the slots around the gate, and for deadlocks.
    SearchPools,
    /// Create or remove the wake FIFO of a gate that has no waiters.
    UpdateFifo,
    SampleMemory,
    StoreRuns,
    CountProcesses,
    WriteLog,
}

const TIMERS: usize = Timer::WriteLog as usize + 1;

pub struct Timers {
    due: [Instant; TIMERS],
    /// When the keeper was told to come back. It comes at once for a gate that is new to it.
    promised: Instant,
}

impl Default for Timers {
    fn default() -> Self {
        Self { due: [Instant::NEVER; TIMERS], promised: Instant(0) }
    }
}

impl Timers {
    pub fn get(&self, timer: Timer) -> Instant {
        self.due[timer as usize]
    }

    pub fn is_set(&self, timer: Timer) -> bool {
        self.get(timer) != Instant::NEVER
    }

    pub fn set(&mut self, timer: Timer, due: Instant) {
        self.due[timer as usize] = due;
    }

    /// Leaves it alone if it is due sooner.
    pub fn set_by(&mut self, timer: Timer, due: Instant) {
        self.set(timer, due.min(self.get(timer)));
    }

    pub fn cancel(&mut self, timer: Timer) {
        self.set(timer, Instant::NEVER);
    }

    /// Cancels it if it is due, and returns whether it was.
    pub fn expire(&mut self, timer: Timer, now: Instant) -> bool {
        let is_due = self.get(timer) <= now;
        if is_due {
            self.cancel(timer);
        }
        is_due
    }

    /// For the keeper, before it sleeps. Returns when it must come back.
    pub fn promise(&mut self) -> Instant {
        self.promised = self.next();
        self.promised
    }

    /// Returns whether the keeper must be woken, because it is now needed sooner than it was told.
    pub fn take_advance(&mut self) -> bool {
        let is_sooner = self.next() < self.promised;
        self.promised = self.promised.min(self.next());
        is_sooner
    }

    fn next(&self) -> Instant {
        self.due.into_iter().fold(Instant::NEVER, Instant::min)
    }
}
