//! `spawngate`. It does `run` itself, and hands every other subcommand to Python.
#![forbid(unsafe_code)]

mod exit;
mod operator;
mod output;
mod program;
mod run;

use std::ffi::OsString;

use spawngate_system::Launcher;

/// `words` are without the executable's name. Returns the exit code.
pub fn main(words: &[OsString]) -> i32 {
    // For `spawn_pty`, whose program must find everything as the daemon left it.
    #[cfg(unix)]
    if let [flag, own, program, words @ ..] = words
        && flag == "--start-on-terminal"
    {
        let own: Vec<_> = own.to_string_lossy().split(',').filter_map(|it| it.parse().ok()).collect();
        spawngate_system::start_on_terminal(&own, program, words);
        return exit::CANNOT_RUN;
    }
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
