//! What a caller sleeps on while it waits for its turn.

use std::time::Duration;

use crate::family::Pipe;
use crate::os::Flag;

/// Any thread can ring it, without waiting for the one that sleeps.
pub struct Doorbell {
    is_ringing: Flag,
    pipe: Option<Pipe>,
}

impl Doorbell {
    /// For a thread, which needs no descriptor to sleep.
    pub fn for_thread() -> Self {
        Self { is_ringing: Flag::default(), pipe: None }
    }

    /// For an event loop. It has no descriptor on Windows, or if there is none to spare.
    pub fn for_event_loop() -> Self {
        Self { is_ringing: Flag::default(), pipe: Pipe::open() }
    }

    /// It is readable while the bell rings.
    pub fn descriptor(&self) -> Option<i32> {
        self.pipe.as_ref().map(Pipe::readable_end)
    }

    pub fn ring(&self) {
        self.is_ringing.raise();
        if let Some(pipe) = &self.pipe {
            pipe.fill();
        }
    }

    /// Comes before the sleeper looks at why it was woken, so that no later ring is lost.
    pub fn silence(&self) {
        self.is_ringing.lower();
        if let Some(pipe) = &self.pipe {
            pipe.empty();
        }
    }

    /// The answer is whether it rings. On Linux a signal that has a handler ends the sleep too.
    pub fn wait(&self, longest: Duration) -> bool {
        self.is_ringing.wait(longest)
    }
}
