//! `spawngate run`: wait for a slot, and run a program in it.

mod flags;
mod jobs;
mod notice;
mod values;
mod waiting;

use std::ffi::OsString;
use std::io::{self, Write};

use spawngate::{Blocking, Gate, Keeper, LogRecords, Origin, SLOTS_VARIABLE, Settings};
use spawngate_protocol::SlotName;
use spawngate_system::{Clock, Environment, Launcher, System};

use self::flags::{Flags, Parsed};
use self::jobs::Share;
use crate::exit::{CommandError, FAILED};
use crate::output;
use crate::program::{Program, run_in_slot};

pub fn run(launcher: &Launcher, words: &[OsString]) -> Result<i32, CommandError> {
    let host = System::unthreaded();
    let flags = match flags::parse(&host, words)? {
        Parsed::Run(flags) => flags,
        Parsed::Help(text) => return Ok(io::stdout().write_all(text.as_bytes()).map_or(FAILED, |()| 0)),
    };
    let mut log = LogRecords::default();
    let settings = Settings::resolve(&host, flags.options.clone(), &mut log)?;
    output::warn(log);
    // The gate holds the keeper for as long as it is open.
    let gate = Gate::join(&Keeper::new(host), &settings, Origin::New, |_| ())?;
    let ended = run_in(&gate, launcher, &flags);
    gate.close();
    ended
}

fn run_in(gate: &Gate<System>, launcher: &Launcher, flags: &Flags) -> Result<i32, CommandError> {
    gate.check_ledger()?;
    let mut request = flags.request;
    if let Some(jobs) = flags.jobs {
        (request.weight, request.max_weight) = jobs.weights(gate.limit(&Blocking));
    }
    let (slot, weight) = waiting::acquire(gate, request, gate.host().instant(), flags)?;
    let mut words = flags.program.clone();
    let share = flags.jobs.map(|_| Share { jobs: weight, cores: gate.host().cpus() });
    let mut variables = share.map(|share| jobs::tell(&mut words, share)).unwrap_or_default();
    variables.push((SLOTS_VARIABLE, SlotName::join(&gate.slots_around(slot)).into()));
    run_in_slot(
        launcher,
        gate,
        slot,
        &Program { words: &words, variables, follows_group: flags.follows_group },
    )
}
