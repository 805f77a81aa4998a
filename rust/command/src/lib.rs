//! `spawngate`. It does `run` and the shims itself, and hands every other subcommand to Python.
#![forbid(unsafe_code)]

mod build;
mod exit;
mod jobs;
mod operator;
mod output;
mod program;
mod run;
mod shim;

use std::ffi::OsString;

use spawngate_system::Launcher;

/// A daemon of release 0.2 starts its terminals through this executable, and may run on through an upgrade.
pub fn is_run_as_launcher(words: &[OsString]) -> bool {
    matches!(words, [name, flag, ..] if flag == "--start-on-terminal" && shim::tool_of(name).is_none())
}

/// `words` begin with the executable's name. Returns the exit code.
pub fn main(words: &[OsString]) -> i32 {
    let tool = words.first().and_then(shim::tool_of);
    let launcher = Launcher::prepare();
    let ended = match (tool, words.get(1..).unwrap_or_default()) {
        (Some(tool), _) => shim::run(&launcher, &tool, words),
        (None, [subcommand, rest @ ..]) if subcommand == "run" => run::run(&launcher, rest),
        (None, others) => operator::hand_over(&launcher, others),
    };
    ended.unwrap_or_else(|failure| {
        output::complain(&failure.message);
        failure.code
    })
}
