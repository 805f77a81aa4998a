//! This executable under the name of a build tool. It runs a parallel call as `run --jobs auto`, and any other as it is.

mod search;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use spawngate_system::Launcher;

use crate::exit::CommandError;
use crate::jobs::{Call, name_of};
use crate::program::{Program, replace_self};
use crate::{output, run};

/// `spawngate shims install` has the same list.
const TOOLS: [&str; 6] = ["cargo", "cmake", "go", "make", "ninja", "pytest"];

/// The tool that the executable stands in for, if it was started under this name.
pub fn tool_of(called: &OsString) -> Option<String> {
    name_of(called).filter(|name| TOOLS.contains(&name.as_str()))
}

/// `words` begin with the name that it was started under.
pub fn run(launcher: &Launcher, tool: &str, words: &[OsString]) -> Result<i32, CommandError> {
    let found = search::find(tool, words)
        .ok_or_else(|| CommandError::cannot_start(tool.as_ref(), &ErrorKind::NotFound.into()))?;
    // CMake looks its name up on PATH to find its own files. make calls itself by its name, which should come here again.
    let keeps_name = tool == "make" && Path::new(&words[0]).components().count() == 1;
    let name = if keeps_name { &words[0] } else { found.file.as_os_str() };
    let words = [&[name.into()], &words[1..]].concat();
    let program =
        || Program { file: found.file.as_ref(), words: &words, variables: vec![found.note.clone()] };
    // Only whether a number is above 1 matters here, and counting the cores takes several files.
    if !found.is_wrapped && Call::read(&words, u32::MAX).is_some_and(|call| call.is_parallel) {
        match catch_unwind(AssertUnwindSafe(|| run::run_for_shim(launcher, program()))) {
            Ok(Err(trouble)) if !trouble.is_about_the_program() => {
                output::complain(&format!("{tool} runs without a share: {}", trouble.message));
            }
            Ok(ended) => return ended,
            Err(_) => {}
        }
    }
    replace_self(launcher, &program())
}
