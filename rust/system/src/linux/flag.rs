//! A flag that a thread can sleep on. A condition variable would sleep on through a signal, and a futex does not.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use nix::libc;
use nix::sys::time::TimeSpec;

/// It fits every platform's `time_t`.
const LONGEST: Duration = Duration::from_secs(86_400);

#[derive(Default)]
pub struct Flag(AtomicU32);

impl Flag {
    pub fn raise(&self) {
        self.0.store(1, Ordering::SeqCst);
        let wake = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the address is that of a live, aligned `u32`.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), wake, i32::MAX) };
    }

    pub fn lower(&self) {
        self.0.store(0, Ordering::SeqCst);
    }

    /// Returns whether it is raised.
    pub fn wait(&self, longest: Duration) -> bool {
        let (wait, timeout) =
            (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, TimeSpec::from(longest.min(LONGEST)));
        let timeout: &libc::timespec = timeout.as_ref();
        // SAFETY: the address is that of a live, aligned `u32`, and `timeout` outlives the call.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), wait, 0, timeout) };
        self.0.load(Ordering::SeqCst) == 1
    }
}
