//! The launcher's part in a start on a terminal, which would otherwise take a full fork of the daemon.
//!
//! The daemon sends one byte on a socket once this pid is in the ledger. With it come a pipe for the error of the
//! `exec`, and the terminal unless that has been taken already. The byte is a dot if the launcher is known to have no
//! spare copies of the terminal. A daemon may run on while its package is upgraded, so none of this may change.

use std::env;
use std::ffi::{CStr, CString, OsStr, OsString, c_char};
use std::io::IoSliceMut;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigHandler, Signal};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::sys::stat::fstat;
use nix::unistd::execve;

use super::program::{open_descriptors, set};

/// Python's `os.defpath`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";
/// The daemon puts this before the names of the program's variables that would affect how this launcher is loaded.
const PREFIX: &[u8] = b"SPAWNGATE_FOR_PROGRAM_";

/// Becomes `program`. It returns if the daemon has given up or died, or has been told why that failed.
///
/// `own` are the descriptors that the program must not inherit, with the socket first.
pub fn start_on_terminal(own: &[RawFd], program: &OsStr, words: &[OsString]) {
    let (byte, given) = own.first().and_then(|socket| receive(*socket)).unwrap_or_default();
    let Some((&errors, terminal)) = given.split_first() else { return };
    let copies =
        terminal.first().filter(|_| byte != b'.').map(|terminal| spare_copies(*terminal)).unwrap_or_default();
    for descriptor in own.iter().chain(&given).chain(&copies) {
        // SAFETY: this command takes no pointer.
        unsafe { libc::fcntl(*descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    let error = terminal.first().and_then(|it| take(*it).err()).unwrap_or_else(|| exec(program, words));
    let text = (error as i32).to_string();
    // SAFETY: the kernel reads only `text`.
    unsafe { libc::write(errors, text.as_ptr().cast(), text.len()) };
}

fn receive(socket: RawFd) -> Option<(u8, Vec<RawFd>)> {
    let (mut byte, mut space) = ([0], nix::cmsg_space!([RawFd; 2]));
    let mut into = [IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(socket, &mut into, Some(&mut space), MsgFlags::empty()).ok()?;
    let descriptors = message.cmsgs().ok()?.find_map(|part| match part {
        ControlMessageOwned::ScmRights(descriptors) => Some(descriptors),
        _ => None,
    })?;
    Some((byte[0], descriptors))
}

/// uvloop leaves a child a spare copy of each stream. A detached job would keep the terminal open by them.
fn spare_copies(terminal: RawFd) -> Vec<RawFd> {
    // SAFETY: `fstat` only looks, and fails for a number that is not open.
    let file =
        |number| fstat(unsafe { BorrowedFd::borrow_raw(number) }).ok().map(|it| (it.st_dev, it.st_ino));
    let wanted = file(terminal);
    open_descriptors().unwrap_or_default().into_iter().filter(|it| *it > 2 && file(*it) == wanted).collect()
}

fn take(terminal: RawFd) -> nix::Result<()> {
    // A daemon started with & or nohup ignores some of these, and its terminals must not.
    for signal in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTSTP] {
        set(signal, SigHandler::SigDfl);
    }
    // SAFETY: this request takes no pointer.
    Errno::result(unsafe { libc::ioctl(terminal, libc::TIOCSCTTY as _, 0) }).map(drop)
}

/// As `subprocess` does it. `execvp` would give a file with no #! line to the shell.
fn exec(program: &OsStr, words: &[OsString]) -> Errno {
    // What came from C has no NUL in it.
    let to_c = |word: OsString| CString::new(word.into_vec()).unwrap_or_default();
    let words: Vec<_> = words.iter().cloned().map(to_c).collect();
    // SAFETY: nothing in this process changes its environment.
    let variables: Vec<_> = unsafe { environment() }.map(without_prefix).collect();
    let path = env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
    let places: Vec<OsString> = if program.as_bytes().contains(&b'/') {
        vec![program.into()]
    } else {
        env::split_paths(&path).map(|folder| folder.join(program).into()).collect()
    };
    let errors: Vec<_> =
        places.into_iter().filter_map(|place| execve(&to_c(place), &words, &variables).err()).collect();
    let telling = errors.iter().find(|error| !matches!(error, Errno::ENOENT | Errno::ENOTDIR));
    *telling.or(errors.last()).unwrap_or(&Errno::ENOENT)
}

fn without_prefix(variable: &CStr) -> &CStr {
    if variable.to_bytes().starts_with(PREFIX) { &variable[PREFIX.len()..] } else { variable }
}

/// Each `NAME=value` in place, which is faster than the copies that `env::vars_os` makes.
///
/// # Safety
/// The environment must not change.
unsafe fn environment() -> impl Iterator<Item = &'static CStr> {
    unsafe extern "C" {
        static environ: *const *const c_char;
    }
    // SAFETY: it is a list of strings that ends in a null pointer.
    unsafe {
        (0..).map(|index| *environ.add(index)).take_while(|it| !it.is_null()).map(|it| CStr::from_ptr(it))
    }
}
