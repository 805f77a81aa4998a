//! The launcher's part in a start on a terminal, which would otherwise take a full fork of the daemon.
//!
//! Its command line is `NAME --start-on-terminal DESCRIPTORS PROGRAM WORD...`. The descriptors, joined by commas, are
//! those that the program must not inherit, and the first is a socket. The daemon sends one byte on it once this pid is
//! in the ledger. With it come a pipe for the error of the `exec`, and the terminal unless that has been taken already.
//! The byte is a dot if the launcher is known to have no spare copies of the terminal. A daemon may run on while its
//! package is upgraded, so none of this may change.
#![cfg(unix)]
#![cfg_attr(no_libc, no_std)]
#![allow(unsafe_code)]

#[cfg_attr(no_libc, path = "c/system_calls.rs")]
#[cfg_attr(not(no_libc), path = "c/library.rs")]
mod c;
mod exec;

use core::ffi::{CStr, c_char, c_int};
use core::{mem, slice};

#[cfg(no_libc)]
pub use self::c::exit;

/// As a shell's, for a program that could not be run.
const CANNOT_RUN: c_int = 126;

struct Message {
    may_have_copies: bool,
    errors: c_int,
    terminal: Option<c_int>,
}

/// Becomes the program. It returns an exit code if the daemon has given up or died, or has been told why that failed.
///
/// # Safety
/// These are the arguments of C's `main`, and nothing else uses the environment from here on.
pub unsafe fn main(count: c_int, words: *const *const c_char, variables: *mut *const c_char) -> c_int {
    // SAFETY: the caller's promise.
    let &[_, _, own, program, _, ..] = (unsafe { slice::from_raw_parts(words, count as usize) }) else {
        return CANNOT_RUN;
    };
    // SAFETY: each word is a string.
    let (own, program) = unsafe { (CStr::from_ptr(own), CStr::from_ptr(program)) };
    let own = own.to_bytes().split(|byte| *byte == b',').filter_map(number);
    let Some(Message { may_have_copies, errors, terminal }) = own.clone().next().and_then(receive) else {
        return CANNOT_RUN;
    };
    own.chain([errors]).chain(terminal).for_each(close_at_exec);
    let failure = terminal.and_then(|terminal| take(terminal, may_have_copies).err());
    // SAFETY: the program's words are the last of ours, so they end in a null pointer, as the variables do.
    report(errors, failure.unwrap_or_else(|| unsafe { exec::exec(program, words.add(4), variables) }));
    CANNOT_RUN
}

fn number(digits: &[u8]) -> Option<c_int> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn receive(socket: c_int) -> Option<Message> {
    let (mut byte, mut space) = (0u8, [0usize; 8]);
    let mut into = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    // SAFETY: all zeroes are a valid header. The kernel writes only within `byte` and `space`, and the descriptors are
    // read only as far as it says that it wrote them.
    let descriptors = unsafe {
        let mut header: libc::msghdr = mem::zeroed();
        (header.msg_iov, header.msg_iovlen) = (&raw mut into, 1);
        (header.msg_control, header.msg_controllen) = (space.as_mut_ptr().cast(), size_of_val(&space) as _);
        let part = (c::recvmsg(socket, &mut header, 0) == 1).then(|| libc::CMSG_FIRSTHDR(&header))?;
        let length = part.as_ref().filter(|part| part.cmsg_type == libc::SCM_RIGHTS)?.cmsg_len;
        let bytes = (length as usize).checked_sub(libc::CMSG_LEN(0) as usize)?;
        slice::from_raw_parts(libc::CMSG_DATA(part).cast::<c_int>(), bytes / size_of::<c_int>())
    };
    let (&errors, rest) = descriptors.split_first()?;
    Some(Message { may_have_copies: byte != b'.', errors, terminal: rest.first().copied() })
}

fn close_at_exec(descriptor: c_int) {
    // SAFETY: this command takes no pointer.
    unsafe { c::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
}

fn take(terminal: c_int, may_have_copies: bool) -> Result<(), c_int> {
    if may_have_copies {
        // uvloop leaves a child a spare copy of each stream. A detached job would keep the terminal open by them.
        let wanted = file_of(terminal);
        c::for_each_open_descriptor(|descriptor| {
            if descriptor > 2 && file_of(descriptor) == wanted {
                close_at_exec(descriptor);
            }
        });
    }
    // A daemon started with & or nohup ignores some of these, and its terminals must not.
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP] {
        // SAFETY: the default action is no function of ours.
        unsafe { c::signal(signal, libc::SIG_DFL) };
    }
    // SAFETY: this request takes no pointer.
    if unsafe { c::ioctl(terminal, libc::TIOCSCTTY as _, 0) } < 0 { Err(c::errno()) } else { Ok(()) }
}

fn file_of(descriptor: c_int) -> Option<(libc::dev_t, libc::ino_t)> {
    // SAFETY: all zeroes are a valid `stat`, and the kernel writes only within it.
    unsafe {
        let mut found = mem::zeroed();
        (c::fstat(descriptor, &mut found) == 0).then_some((found.st_dev, found.st_ino))
    }
}

/// In decimal. The daemon reads it with `int`, which allows zeroes in front.
fn report(errors: c_int, errno: c_int) {
    let digits = [1000, 100, 10, 1].map(|unit| b'0' + (errno / unit % 10) as u8);
    // SAFETY: the kernel reads only `digits`.
    unsafe { c::write(errors, digits.as_ptr().cast(), digits.len()) };
}
