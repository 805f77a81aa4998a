//! C's `main`, because Rust's own ignores SIGPIPE and opens closed streams, and the program would inherit both.
//! Windows has no terminals to start.
#![cfg_attr(unix, no_main)]
#![cfg_attr(no_libc, no_std)]
#![allow(unsafe_code)]

#[cfg(no_libc)]
mod runtime;

#[cfg(all(unix, not(no_libc)))]
#[unsafe(no_mangle)]
extern "C" fn main(
    count: libc::c_int,
    words: *const *const libc::c_char,
    variables: *mut *const libc::c_char,
) -> libc::c_int {
    // SAFETY: they come from the C runtime.
    unsafe { spawngate_launcher::main(count, words, variables) }
}

#[cfg(windows)]
fn main() {}
