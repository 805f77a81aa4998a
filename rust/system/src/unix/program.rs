//! Becoming another program, which must find all as the caller left it. For a process that has one thread.

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::{env, io};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::stat::Mode;
use nix::unistd::{execvp, getpgrp, getpid, setsid};

/// What was changed for the command's own sake, and is put back for the program.
pub struct Launcher {
    handlers: Vec<(Signal, SigHandler)>,
}

/// # Safety
/// These are the arguments of C's `main`.
pub unsafe fn arguments(count: c_int, words: *const *const c_char) -> Vec<OsString> {
    // SAFETY: the caller's promise.
    let word = |index| unsafe { CStr::from_ptr(*words.offset(index as isize)) };
    (0..count).map(|index| OsStr::from_bytes(word(index).to_bytes()).into()).collect()
}

impl Launcher {
    pub fn prepare() -> Self {
        fill_standard_streams();
        // A message that cannot be written must not keep the program from running.
        let mut handlers: Vec<_> =
            [Signal::SIGPIPE, Signal::SIGXFSZ].map(|it| (it, set(it, SigHandler::SigIgn))).into();
        // Pid 1 gets only the signals that it handles, so nothing would end its wait.
        if getpid().as_raw() == 1 {
            for ending in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
                match set(ending, SigHandler::Handler(exit_as_killed)) {
                    SigHandler::SigIgn => _ = set(ending, SigHandler::SigIgn),
                    given => handlers.push((ending, given)),
                }
            }
        }
        Self { handlers }
    }

    /// Makes this process the leader of a group, in a new session unless it leads one already.
    pub fn lead_group(&self) -> io::Result<u32> {
        if getpgrp() != getpid() {
            setsid()?;
        }
        Ok(std::process::id())
    }

    /// Runs `file`, which is mostly the first of the `words`. It returns only if that cannot be done.
    pub fn exec(&self, file: &OsStr, words: &[OsString], variables: &[(&str, OsString)]) -> io::Error {
        for (name, value) in variables {
            // SAFETY: no other thread reads the environment.
            unsafe { env::set_var(name, value) };
        }
        let ours: Vec<_> = self.handlers.iter().map(|(which, given)| (*which, set(*which, *given))).collect();
        // What came from C has no NUL in it.
        let for_c = |word: &OsStr| CString::new(word.as_bytes()).unwrap_or_default();
        let (file, words): (_, Vec<_>) = (for_c(file), words.iter().map(|word| for_c(word)).collect());
        let Err(mut error) = execvp(&file, &words);
        if error == Errno::ENOEXEC {
            // A script with no #! line. Other C libraries than musl give it to the shell themselves.
            let shell = [c"sh", c"-c", c"exec \"$0\" \"$@\""].map(CString::from);
            Err(error) = execvp(c"/bin/sh", &[&shell[..], &[file], &words[1..]].concat());
        }
        ours.into_iter().for_each(|(which, handler)| _ = set(which, handler));
        error.into()
    }
}

/// A file of ours would otherwise get the number of a closed stream, and with it our messages.
pub(super) fn fill_standard_streams() {
    // SAFETY: this command takes no pointer.
    for _ in (0..=2).filter(|stream| unsafe { libc::fcntl(*stream, libc::F_GETFD) } < 0) {
        // A sandbox may have no /dev/null.
        let _ = open("/", OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty()).map(IntoRawFd::into_raw_fd);
    }
}

/// Returns the handler that it had.
pub(super) fn set(which: Signal, handler: SigHandler) -> SigHandler {
    // SAFETY: each function among the handlers makes only calls that are safe in a handler.
    unsafe { signal(which, handler) }.unwrap_or(SigHandler::SigDfl)
}

extern "C" fn exit_as_killed(number: c_int) {
    // SAFETY: `_exit` may be called from a handler.
    unsafe { libc::_exit(128 + number) }
}
