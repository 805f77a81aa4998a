//! Finding and running the program as `subprocess` does. `execvp` would give a file with no #! line to the shell.

use core::ffi::{CStr, c_char, c_int};

use crate::c;

/// Python's `os.defpath`.
const DEFAULT_PATH: &[u8] = b"/bin:/usr/bin";
/// The daemon puts this before the names of the program's variables that would affect how a launcher is loaded.
const PREFIX: &[u8] = b"SPAWNGATE_FOR_PROGRAM_";

/// Returns the errno, if it returns at all.
///
/// # Safety
/// Both are lists of strings that end in a null pointer, and nothing else uses `variables`.
pub unsafe fn exec(program: &CStr, words: *const *const c_char, variables: *mut *const c_char) -> c_int {
    // SAFETY: the caller's promise.
    let each_variable =
        (0..).map(|index| unsafe { &mut *variables.add(index) }).take_while(|it| !it.is_null());
    let mut path = None;
    for variable in each_variable {
        // SAFETY: the caller's promise.
        let text = unsafe { CStr::from_ptr(*variable) }.to_bytes();
        path = path.or(text.strip_prefix(b"PATH="));
        if text.starts_with(PREFIX) {
            *variable = variable.wrapping_add(PREFIX.len());
        }
    }
    // A name with a slash is tried as it stands, which is what one empty folder gives.
    let path = if program.to_bytes().contains(&b'/') { b"" } else { path.unwrap_or(DEFAULT_PATH) };
    // Most folders simply lack the program, so the first error of another kind is the one to report.
    let (mut first_unusual, mut last) = (None, libc::ENOENT);
    for folder in path.split(|byte| *byte == b':') {
        last = join(folder, program).map_or(libc::ENAMETOOLONG, |file| {
            // SAFETY: `file` ends in a NUL, and the caller's promise covers the lists.
            unsafe { c::execve(file.as_ptr().cast(), words, variables) };
            c::errno()
        });
        first_unusual =
            first_unusual.or(Some(last).filter(|errno| ![libc::ENOENT, libc::ENOTDIR].contains(errno)));
    }
    first_unusual.unwrap_or(last)
}

/// `None` if the path is longer than any that the system takes. An empty folder is the current one.
fn join(folder: &[u8], name: &CStr) -> Option<[u8; libc::PATH_MAX as usize]> {
    let separator: &[u8] = if folder.is_empty() { b"" } else { b"/" };
    let mut file = [0; libc::PATH_MAX as usize];
    for (index, byte) in folder.iter().chain(separator).chain(name.to_bytes_with_nul()).enumerate() {
        *file.get_mut(index)? = *byte;
    }
    Some(file)
}
