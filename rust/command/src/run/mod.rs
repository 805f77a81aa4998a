//! `spawngate run`: wait for a slot, and run a program in it.

mod flags;
mod notice;
mod waiting;

use std::ffi::OsString;
use std::io::{self, Write};

use spawngate::arguments::cores;
use spawngate::{
    Blocking, Error, Gate, ITEMS_VARIABLE, Keeper, LogRecords, MEMORY_PER_JOB_VARIABLE, Origin,
    SLOTS_VARIABLE, Settings,
};
use spawngate_protocol::{PerJob, SlotName};
use spawngate_system::{Clock, Launcher, System};

use self::flags::{Flags, Parsed};
use crate::build::{Build, Wish};
use crate::exit::{CommandError, FAILED};
use crate::jobs::{Call, Caller};
use crate::output;
use crate::program::{Granted, Program, run_in_slot};

/// `words` come after `run`.
pub fn run(launcher: &Launcher, words: &[OsString]) -> Result<i32, CommandError> {
    let host = System::unthreaded();
    let flags = match flags::parse(&host, words)? {
        Parsed::Run(flags) => flags,
        Parsed::Help(text) => return Ok(io::stdout().write_all(text.as_bytes()).map_or(FAILED, |()| 0)),
    };
    let program = Program { file: &flags.program[0], words: &flags.program, variables: Vec::new() };
    run_with(launcher, host, &flags, program, Caller::Run)
}

/// As `run --jobs auto`.
pub fn run_for_shim(launcher: &Launcher, program: Program<'_>) -> Result<i32, CommandError> {
    let (host, words) = (System::unthreaded(), ["--jobs", "auto", "--"].map(OsString::from));
    match flags::parse(&host, &[&words, program.words].concat())? {
        Parsed::Run(flags) => run_with(launcher, host, &flags, program, Caller::Shim),
        Parsed::Help(_) => unreachable!("no option follows --"),
    }
}

fn run_with(
    launcher: &Launcher,
    host: System,
    flags: &Flags,
    program: Program<'_>,
    caller: Caller,
) -> Result<i32, CommandError> {
    let mut log = LogRecords::default();
    let settings = Settings::resolve(&host, flags.options.clone(), &mut log)?;
    output::warn(log);
    let per_job = match caller {
        Caller::Run => flags.memory_per_job.map(|bytes| PerJob { bytes, is_optional: false }),
        Caller::Shim => {
            Some(PerJob { bytes: settings.memory_per_job, is_optional: true }).filter(|it| it.bytes > 0)
        }
    };
    let wish = flags.jobs.map(|jobs| {
        let (cores, has_items) = (cores(&host), flags.options.items.is_some());
        Wish { jobs, cores, call: Call::read(program.words, cores), caller, per_job, has_items }
    });
    // The gate holds the keeper for as long as it is open.
    let gate = Gate::join(&Keeper::new(host), &settings, Origin::New, |_| ())?;
    let ended = run_in(&gate, launcher, flags, program, wish);
    gate.close();
    ended
}

fn run_in<'a>(
    gate: &Gate<System>,
    launcher: &Launcher,
    flags: &'a Flags,
    mut program: Program<'a>,
    wish: Option<Wish>,
) -> Result<i32, CommandError> {
    gate.check_ledger()?;
    let build = wish.map(|wish| Build::new(wish, program.words, gate.limit(&Blocking)));
    let request = build.map_or(flags.request, |build| build.request(flags.request));
    let made = gate.host().instant();
    gate.begin_command(made, build.map(|it| it.fair_most.min(it.cores.unwrap_or(u32::MAX))));
    let (slot, weight) = waiting::acquire(gate, request, made, flags).map_err(|error| match error {
        Error::TooLarge { .. } if flags.memory_per_job.is_some() => CommandError::usage(format!(
            "argument --memory-per-job: for a share of {}, {error}",
            request.weight
        )),
        error => error.into(),
    })?;
    program.variables.push((SLOTS_VARIABLE, SlotName::join(&gate.slots_around(slot)).into()));
    // For the shims inside it, whose jobs are this build's.
    program
        .variables
        .extend(flags.memory_per_job.map(|it| (MEMORY_PER_JOB_VARIABLE, format!("{it}B").into())));
    if flags.options.items.is_some() {
        let names = gate.details(&Blocking, slot).0.join(",");
        let variables = [ITEMS_VARIABLE].into_iter().chain(flags.item_variable.as_deref());
        program.variables.extend(variables.map(|variable| (variable, names.as_str().into())));
    }
    run_in_slot(
        launcher,
        &Granted { gate, slot, weight, build, follows_group: flags.follows_group },
        &program,
    )
}
