//! Questions about processes, none of which touches the process.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow, kill};
use nix::unistd::{Pid, getpgid};

static FORKS: AtomicU32 = AtomicU32::new(0);

pub fn forks() -> u32 {
    FORKS.load(Ordering::Relaxed)
}

pub fn count_forks() {
    static COUNTING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    if !COUNTING.load(Ordering::Relaxed) && !COUNTING.swap(true, Ordering::Relaxed) {
        // SAFETY: the handler only adds to an atomic, which is safe in the child of a threaded process.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

/// A new thread inherits the mask. A program that waits for a signal on one of its own must not lose it to ours.
pub fn with_signals_blocked<T>(act: impl FnOnce() -> T) -> T {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let done = act();
    let _ = before.and_then(|mask| mask.thread_set_mask());
    done
}

/// `None` for a number that would name a whole group, as one from a damaged file may.
pub fn single(pid: u32) -> Option<Pid> {
    i32::try_from(pid).ok().filter(|pid| *pid > 0).map(Pid::from_raw)
}

pub fn was_reaped(pid: u32) -> bool {
    single(pid).is_none_or(|pid| kill(pid, None) == Err(Errno::ESRCH))
}

pub fn is_running_child(pid: u32) -> bool {
    // macOS announces an exit before `waitid` knows of it, and announces it only once.
    if cfg!(target_os = "macos") {
        return false;
    }
    // `WNOWAIT` leaves the child for the program to reap.
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: `info` is zeroed, which is a valid value, and `waitid` leaves it so while the child runs.
    single(pid).is_some()
        && unsafe {
            libc::waitid(libc::P_PID, pid, info.as_mut_ptr(), flags) == 0 && info.assume_init().si_signo == 0
        }
}

pub fn group_of(pid: u32) -> Option<u32> {
    getpgid(Some(single(pid)?)).ok()?.as_raw().try_into().ok()
}
