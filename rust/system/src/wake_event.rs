//! What a caller sleeps on while it waits for its turn.

use std::time::Duration;

use crate::family::Pipe;
use crate::os::Flag;

/// Any thread can set it, without waiting for the thread that sleeps.
pub struct WakeEvent {
    is_set: Flag,
    pipe: Option<Pipe>,
}

impl WakeEvent {
    /// For a thread, which needs no descriptor to sleep.
    pub fn for_thread() -> Self {
        Self { is_set: Flag::default(), pipe: None }
    }

    /// For an event loop. It has no descriptor on Windows, or if there is none to spare.
    pub fn for_event_loop() -> Self {
        Self { is_set: Flag::default(), pipe: Pipe::open() }
    }

    /// It is readable while the event is set.
    pub fn descriptor(&self) -> Option<i32> {
        self.pipe.as_ref().map(Pipe::readable_end)
    }

    pub fn notify(&self) {
        self.is_set.raise();
        if let Some(pipe) = &self.pipe {
            pipe.fill();
        }
    }

    /// The sleeper calls this before it checks why it was woken, so that no later notification is lost.
    pub fn clear(&self) {
        self.is_set.lower();
        if let Some(pipe) = &self.pipe {
            pipe.empty();
        }
    }

    /// Returns whether it is set. On Linux a signal that has a handler ends the sleep too.
    pub fn wait(&self, longest: Duration) -> bool {
        self.is_set.wait(longest)
    }
}
