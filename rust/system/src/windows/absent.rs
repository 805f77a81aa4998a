//! What Unix needs and Windows does not have.

pub fn forks() -> u32 {
    0
}

pub fn count_forks() {}

/// Ctrl-C is handled on a thread of its own, so ours cannot take it.
pub fn with_signals_blocked<T>(act: impl FnOnce() -> T) -> T {
    act()
}

/// Ctrl-C ends a waiting command at once here, and whoever removes its entry logs the wait.
pub struct Interruption;

impl Interruption {
    pub fn catch() -> Self {
        Self
    }

    pub fn has_come(&self) -> bool {
        false
    }

    pub fn finish(self) {}
}

/// asyncio's loop cannot poll a pipe here.
pub enum Pipe {}

impl Pipe {
    pub fn open() -> Option<Self> {
        None
    }

    pub fn readable_end(&self) -> i32 {
        match *self {}
    }

    pub fn fill(&self) {}

    pub fn empty(&self) {}
}

/// A named pipe cannot be in a directory here, so those who would listen to one poll.
pub enum WakeFifo {}
