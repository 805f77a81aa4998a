//! What macOS and Windows take from the standard library, where Linux has code of its own.

use std::io;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use spawngate_protocol::{Child, CommandLine};

use crate::mutex::lock;

/// A flag that a thread can sleep on. A signal does not end the sleep.
#[derive(Default)]
pub struct Flag(Mutex<bool>, Condvar);

impl Flag {
    pub fn raise(&self) {
        self.set(true);
        self.1.notify_all();
    }

    pub fn lower(&self) {
        self.set(false);
    }

    /// Returns whether it is raised.
    pub fn wait(&self, longest: Duration) -> bool {
        let is_raised = lock(&self.0);
        self.1
            .wait_timeout_while(is_raised, longest, |is_raised| !*is_raised)
            .is_ok_and(|(is_raised, _)| *is_raised)
    }

    fn set(&self, is_raised: bool) {
        *lock(&self.0) = is_raised;
    }
}

/// There are no pid namespaces here, so nothing is known of one.
pub fn search_foreign(child: Child) -> Option<u32> {
    Some(child.pid)
}

/// Agents' sandboxes on macOS may deny it, and on Windows an orphan keeps its parent's pid, so neither reads it.
pub fn command_line(_pid: u32) -> Option<CommandLine> {
    None
}

pub fn no_answer() -> io::Error {
    io::Error::other("the system gave no answer")
}
