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

/// `words` begin with the executable's name. Returns the exit code.
pub fn main(words: &[OsString]) -> i32 {
    let tool = words.first().and_then(shim::tool_of);
    // For `spawn_pty`, whose program must find everything as the daemon left it.
    #[cfg(unix)]
    if let (None, [_, flag, own, program, words @ ..]) = (&tool, words)
        && flag == "--start-on-terminal"
    {
        let own: Vec<_> = own.to_string_lossy().split(',').filter_map(|it| it.parse().ok()).collect();
        spawngate_system::start_on_terminal(&own, program, words);
        return exit::CANNOT_RUN;
    }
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
