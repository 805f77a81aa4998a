//! `spawngate`. It does `run` itself, and hands every other subcommand to Python.
#![forbid(unsafe_code)]

mod exit;
mod operator;
mod output;
mod program;
mod run;

use std::ffi::OsString;

use spawngate_system::Launcher;

/// `words` are without the executable's name. The answer is the exit code.
pub fn main(words: &[OsString]) -> i32 {
    let launcher = Launcher::prepare();
    let ended = match words {
        [subcommand, rest @ ..] if subcommand == "run" => run::run(&launcher, rest),
        others => operator::hand_over(&launcher, others),
    };
    ended.unwrap_or_else(|failure| {
        output::complain(&failure.message);
        failure.code
    })
}
