//! C's `main`, because Rust's own ignores SIGPIPE and opens closed streams, and the program would inherit both.
#![no_main]

use std::ffi::{c_char, c_int};

// The command runs with its program's `LD_LIBRARY_PATH`, which may hold a libgcc_s that cannot be loaded. With the
// unwinder linked in, it needs only the C library, as `nice` does.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "it declares nothing")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

#[expect(unsafe_code, reason = "the entry point")]
#[unsafe(no_mangle)]
extern "C" fn main(count: c_int, words: *const *const c_char) -> c_int {
    // SAFETY: they come from the C runtime.
    let words = unsafe { spawngate_system::arguments(count, words) };
    spawngate_command::main(&words)
}
