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
#[cfg_attr(windows, expect(unused_variables))]
extern "C" fn main(count: c_int, words: *const *const c_char, variables: *mut *const c_char) -> c_int {
    // SAFETY: they come from the C runtime.
    let arguments = unsafe { spawngate_system::arguments(count, words) };
    #[cfg(unix)]
    if spawngate_command::is_run_as_launcher(&arguments) {
        // SAFETY: as above, and there is no other thread.
        return unsafe { spawngate_launcher::main(count, words, variables) };
    }
    spawngate_command::main(&arguments)
}
