//! The subcommands that are written in Python.

use std::env;
use std::ffi::OsString;

use spawngate_system::Launcher;

use crate::exit::CommandError;
use crate::program::{Program, replace_self};

/// A script that the installer puts beside this executable, and that names the right interpreter.
const SCRIPT: &str = "_spawngate_py";

pub fn hand_over(launcher: &Launcher, words: &[OsString]) -> Result<i32, CommandError> {
    let beside = || Some(env::current_exe().ok()?.canonicalize().ok()?.with_file_name(SCRIPT));
    let found = beside().map(|it| it.with_extension(env::consts::EXE_EXTENSION)).filter(|it| it.exists());
    let script = found.map_or(SCRIPT.into(), OsString::from);
    let words = [&[script], words].concat();
    replace_self(launcher, &Program { file: &words[0], words: &words, variables: Vec::new() }).map_err(
        |failure| CommandError {
            message: format!(
                "{}; all but `run` needs the Python package beside this executable",
                failure.message
            ),
            ..failure
        },
    )
}
