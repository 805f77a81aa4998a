//! Putting off the signals that end a command, so that it can tidy up first. For a process that has one thread.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

use nix::libc;
use nix::sys::signal::{SigHandler, Signal};

use super::process::with_signals_blocked;
use super::program::set;

/// The signal takes effect after this long in any case. That covers a tidying that hangs, and a signal that came just
/// before a sleep and so did not interrupt it.
const LONGEST_DELAY_SECONDS: u32 = 2;

/// The first signal that was caught, or 0.
static CAUGHT: AtomicI32 = AtomicI32::new(0);

pub struct Interruption {
    earlier: Vec<(Signal, SigHandler)>,
}

impl Interruption {
    /// From now on SIGINT, SIGTERM and SIGHUP only cut a sleep short. One that the caller ignores stays ignored.
    pub fn catch() -> Self {
        let catch = |signal| {
            let earlier = set(signal, SigHandler::Handler(note));
            if matches!(earlier, SigHandler::SigIgn) {
                set(signal, earlier);
            }
            (signal, earlier)
        };
        // Blocked, so that one which is to be ignored cannot be caught in between.
        Self {
            earlier: with_signals_blocked(|| [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].map(catch))
                .into(),
        }
    }

    /// For a helper, whose other signals stay blocked.
    pub fn catch_termination() -> Self {
        set(Signal::SIGTERM, SigHandler::Handler(note));
        let _ = (Signal::SIGTERM | Signal::SIGALRM).thread_unblock();
        Self { earlier: Vec::new() }
    }

    pub fn has_come(&self) -> bool {
        CAUGHT.load(Ordering::Relaxed) != 0
    }

    /// Puts the earlier handlers back. If a signal was caught, the process dies of it here.
    pub fn finish(self) {
        self.earlier.iter().for_each(|(signal, handler)| _ = set(*signal, *handler));
        if self.has_come() {
            die(0);
        }
    }
}

extern "C" fn note(number: c_int) {
    if CAUGHT.compare_exchange(0, number, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
        set(Signal::SIGALRM, SigHandler::Handler(die));
        // SAFETY: it takes no pointer, and may be called from a handler.
        unsafe { libc::alarm(LONGEST_DELAY_SECONDS) };
    }
}

extern "C" fn die(_: c_int) {
    let number = CAUGHT.load(Ordering::Relaxed);
    // SAFETY: all of these may be called from a handler. Pid 1 survives the `raise`, and exits as a shell would report it.
    unsafe {
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
        libc::_exit(128 + number)
    }
}
