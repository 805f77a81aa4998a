//! A process that stays behind when this one becomes another program, which must never notice it.

use std::ffi::c_int;
use std::os::fd::RawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fs, io, mem};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, chdir, fork, setsid};

use super::process::with_signals_blocked;
use super::program::fill_standard_streams;

/// Runs `work` in a copy of this process, which must have one thread.
///
/// The copy is nobody's child here, is in no session of the caller's, and keeps only the descriptors that this process
/// opened itself. It starts with all signals blocked, since one that is aimed at the program by name reaches it too.
pub fn leave_helper(work: impl FnOnce()) -> io::Result<()> {
    let serve = || {
        let _ = chdir("/");
        close_inherited();
        linux::name_self();
        let _ = catch_unwind(AssertUnwindSafe(work));
        exit(0)
    };
    with_signals_blocked(|| {
        if let Some(is_child) = linux::fork_unseen_if_init() {
            if is_child {
                let _ = setsid();
                serve();
            }
            return Ok(());
        }
        let had_child_signal = is_pending(Signal::SIGCHLD);
        let forked = linux::without_adopting(|| fork_orphan(serve));
        if !had_child_signal && is_pending(Signal::SIGCHLD) {
            let _ = SigSet::from(Signal::SIGCHLD).wait();
        }
        Ok(forked?)
    })
}

fn fork_orphan(serve: impl FnOnce()) -> nix::Result<()> {
    let mut serve = Some(serve);
    let child = linux::start_go_between(&mut || {
        let _ = setsid();
        // SAFETY: the process has one thread, so its copies may do anything.
        match unsafe { fork() } {
            Ok(ForkResult::Child) => serve.take().into_iter().for_each(|serve| serve()),
            Ok(ForkResult::Parent { .. }) => {}
            Err(errno) => exit(errno as c_int),
        }
        exit(0)
    })?;
    // With SIGCHLD ignored, this waits for the exit and then fails.
    match waitpid(child, None) {
        Ok(WaitStatus::Exited(_, errno @ 1..)) => Err(Errno::from_raw(errno)),
        _ => Ok(()),
    }
}

/// So that a pipe or a lock ends when the program closes it. Ours are the ones that an `exec` would close.
fn close_inherited() {
    // SAFETY: nothing in this process owns a descriptor that it inherited.
    let close = |number| unsafe {
        if libc::fcntl(number, libc::F_GETFD) == 0 {
            libc::close(number);
        }
    };
    match open_descriptors() {
        Some(open) => open.into_iter().for_each(close),
        // SAFETY: it takes no arguments.
        None => (0..unsafe { libc::getdtablesize() }.min(1 << 20)).for_each(close),
    }
    fill_standard_streams();
}

/// The list includes the descriptor that was used to read it, which is closed by now. `None` if the system has no list.
fn open_descriptors() -> Option<Vec<RawFd>> {
    let listing = fs::read_dir("/dev/fd").or_else(|_| fs::read_dir("/proc/self/fd")).ok()?;
    Some(listing.flatten().filter_map(|it| it.file_name().to_str()?.parse().ok()).collect())
}

fn is_pending(signal: Signal) -> bool {
    // SAFETY: all zeroes are a valid set, and both calls stay within it.
    unsafe {
        let mut pending = mem::zeroed();
        libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal as c_int) == 1
    }
}

fn exit(code: c_int) -> ! {
    // SAFETY: it takes no pointers.
    unsafe { libc::_exit(code) }
}

/// An orphan becomes the child of pid 1, or of the nearest ancestor that has asked for orphans. We may be either.
#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::{c_int, c_void};

    use nix::errno::Errno;
    use nix::libc;
    use nix::sys::prctl;
    use nix::unistd::Pid;

    /// The size of the child's stack, of which the helper gets a copy to run on. Only the pages that are used take memory.
    const STACK: usize = 1 << 20;

    /// Runs `job`, which must exit, in a child. The child only forks the helper, so it shares this process's memory
    /// instead of copying it.
    pub fn start_go_between(mut job: &mut dyn FnMut()) -> nix::Result<Pid> {
        extern "C" fn run(job: *mut c_void) -> c_int {
            // SAFETY: this is the pointer that `clone` is given below, and its caller sleeps until this child has ended.
            unsafe { (*job.cast::<&mut dyn FnMut()>())() };
            0
        }
        let mut stack = Box::<[u128]>::new_uninit_slice(STACK / size_of::<u128>());
        let (top, flags) = (stack.as_mut_ptr_range().end, libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD);
        // SAFETY: the child has a stack of its own and all signals blocked, and the only thread here sleeps until it has ended.
        Errno::result(unsafe { libc::clone(run, top.cast(), flags, (&raw mut job).cast()) })
            .map(Pid::from_raw)
    }

    /// Every process of its namespace is pid 1's. But `wait` passes over a child that sends no signal when it ends.
    /// Returns whether this is the child, or `None` if there was no fork.
    pub fn fork_unseen_if_init() -> Option<bool> {
        // SAFETY: with no flags and no stack this is a fork, of a process that has one thread.
        let clone = || unsafe { libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize) };
        (std::process::id() == 1).then(clone).filter(|pid| *pid >= 0).map(|pid| pid == 0)
    }

    pub fn without_adopting<T>(act: impl FnOnce() -> T) -> T {
        let adopts = prctl::get_child_subreaper() == Ok(true) && prctl::set_child_subreaper(false).is_ok();
        let done = act();
        adopts.then(|| prctl::set_child_subreaper(true));
        done
    }

    pub fn name_self() {
        let _ = prctl::set_name(c"spawngate-keep");
    }
}

#[cfg(not(target_os = "linux"))]
mod linux {
    use nix::unistd::{ForkResult, Pid, fork};

    pub fn start_go_between(job: &mut dyn FnMut()) -> nix::Result<Pid> {
        // SAFETY: the process has one thread, so its copy may do anything.
        let ForkResult::Parent { child } = unsafe { fork() }? else {
            job();
            super::exit(0)
        };
        Ok(child)
    }

    pub fn fork_unseen_if_init() -> Option<bool> {
        None
    }

    pub fn without_adopting<T>(act: impl FnOnce() -> T) -> T {
        act()
    }

    pub fn name_self() {}
}
