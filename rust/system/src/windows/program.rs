//! Starting another program in this one's place. Windows has no `exec`, so this process stays beside it.

use std::ffi::{OsStr, OsString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{env, io};

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};

pub struct Launcher;

/// # Safety
/// None is needed here, where C's arguments have lost what the code page cannot spell.
pub unsafe fn arguments(_count: c_int, _words: *const *const c_char) -> Vec<OsString> {
    env::args_os().collect()
}

impl Launcher {
    pub fn prepare() -> Self {
        Self
    }

    pub fn spawn(
        &self,
        file: &OsStr,
        words: &[OsString],
        variables: &[(&str, OsString)],
    ) -> io::Result<Child> {
        // The console gives Ctrl-C to the program too. It takes a handler, because a child would inherit an ignored one.
        unsafe extern "system" fn outlast(event: u32) -> i32 {
            matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT).into()
        }
        // SAFETY: the handler touches nothing.
        unsafe { SetConsoleCtrlHandler(Some(outlast), 1) };
        let program = with_extension(file).unwrap_or_else(|| file.into());
        Command::new(program).args(&words[1..]).envs(variables.iter().cloned()).spawn()
    }
}

/// Windows itself would not find `npm`, which is npm.cmd. A bare name is looked for only on `PATH`, as on Unix: cmd.exe
/// tries the working directory first, where a checkout could have put a `git.bat`.
fn with_extension(program: &OsStr) -> Option<PathBuf> {
    let (path, extensions) = (env::var_os("PATH").unwrap_or_default(), env::var("PATHEXT").ok()?);
    let folders: Vec<_> = if Path::new(program).components().count() == 1 {
        env::split_paths(&path).filter(|folder| !folder.as_os_str().is_empty()).collect()
    } else {
        vec![PathBuf::from(".")]
    };
    folders.iter().find_map(|folder| {
        let names = extensions
            .split_terminator(';')
            .map(|extension| [program, extension.as_ref()].join(OsStr::new("")));
        names.map(|name| folder.join(name)).find(|file| file.is_file())
    })
}
