//! The keeper, what it sleeps on, and the threads that do its slow work.

use std::io;
use std::time::Duration;

use super::ledgers::{Ledgers, Notice};

/// What woke the keeper, if not the time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Events {
    /// A watched process has ended.
    pub exit: bool,
    /// A watched directory has changed, or a wake FIFO has an urgent notice.
    pub change: bool,
    /// A wake FIFO has the other notice. A system may report that as a `change` too.
    pub moved_up: bool,
    /// A gate of this process has asked for the keeper.
    pub asked: bool,
    /// The program has closed some of our descriptors, so every watch must be made again.
    pub watches_lost: bool,
}

impl Events {
    /// For when there is no telling what has happened.
    pub const ANY: Self = Self { exit: true, change: true, moved_up: true, asked: true, watches_lost: true };

    pub fn note(&mut self, notice: Notice) {
        *(if notice == Notice::MovedUp { &mut self.moved_up } else { &mut self.change }) = true;
    }
}

/// One round of the keeper's work. It gives the longest that the keeper may then sleep, or `None` to end it.
pub type Turn = Box<dyn FnMut(Events) -> Option<Duration> + Send>;
pub type Job = Box<dyn FnOnce() + Send>;

pub trait Threads: Ledgers {
    /// Wakes the keeper for as long as it is kept.
    type Watch: Send;

    /// Calls `turn` on a new thread, and again after each sleep.
    fn start_keeper(&self, turn: Turn) -> io::Result<()>;
    fn wake_keeper(&self);
    /// `None` when watches are used up or unavailable; the gate then polls.
    fn watch_process(&self, pid: u32) -> Option<Self::Watch>;
    fn watch_directory(&self, directory: &Self::Directory) -> Option<Self::Watch>;
    /// Creates the wake FIFO if need be, in a folder that exists.
    fn watch_fifo(&self, directory: &Self::Directory, name: &str) -> Option<Self::Watch>;

    fn spawn(&self, job: Job) -> io::Result<()>;
    /// Slow: waits a moment for the threads that were started here to end, unless they are found to have new work.
    fn join_threads(&self, has_new_work: &dyn Fn() -> bool);
}
