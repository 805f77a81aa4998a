//! Running a program in this command's place. Returns its exit code, where there is anyone left to give it to.

use std::ffi::{OsStr, OsString};

use spawngate::{Gate, SlotId};
use spawngate_system::System;

use crate::build::Build;

#[cfg(unix)]
pub use self::unix::{replace_self, run_in_slot};
#[cfg(windows)]
pub use self::windows::{replace_self, run_in_slot};

pub struct Program<'a> {
    /// The first of the words, unless a shim has found it.
    pub file: &'a OsStr,
    pub words: &'a [OsString],
    pub variables: Vec<(&'a str, OsString)>,
}

/// The slot that a program is to run in.
pub struct Granted<'a> {
    pub gate: &'a Gate<System>,
    pub slot: SlotId,
    pub weight: u32,
    pub build: Option<Build>,
    pub follows_group: bool,
}

#[cfg(unix)]
mod unix {
    use std::time::Duration;

    use spawngate::{Gate, SlotId};
    use spawngate_system::{Clock, Interruption, Launcher, System, leave_helper};

    use super::{Granted, Program};
    use crate::build::ShareKeeper;
    use crate::exit::CommandError;
    use crate::output;

    /// A service manager sends SIGTERM to the program and its helper together, and most programs end within this long.
    const AFTER_SIGTERM: Duration = Duration::from_secs(1);

    pub fn replace_self(launcher: &Launcher, program: &Program<'_>) -> Result<i32, CommandError> {
        Err(CommandError::cannot_start(
            program.file,
            &launcher.exec(program.file, program.words, &program.variables),
        ))
    }

    /// The slot is in the ledger under this pid before the program is, so no instant leaves the program uncounted.
    pub fn run_in_slot(
        launcher: &Launcher,
        granted: &Granted<'_>,
        program: &Program<'_>,
    ) -> Result<i32, CommandError> {
        let Granted { gate, slot, weight, build, follows_group } = *granted;
        let failure = |error| CommandError::cannot_start(program.file, &error);
        let group = follows_group.then(|| launcher.lead_group()).transpose().map_err(failure)?;
        let mut share = build.map(|build| ShareKeeper::new(gate, slot, weight, build));
        gate.become_program(slot, group);
        output::warn(gate.take_log_records());
        if let Err(error) = leave_helper(|| keep_slot(gate, slot, share.as_mut())) {
            output::complain(&format!(
                "cannot start its helper, so other pid namespaces will not count it: {error}"
            ));
            share.iter_mut().for_each(ShareKeeper::finish);
        }
        let mut words = program.words.to_vec();
        let variables =
            [share.map(|it| it.tell(&mut words)).unwrap_or_default(), program.variables.clone()].concat();
        replace_self(launcher, &Program { file: program.file, words: &words, variables })
            .inspect_err(|_| gate.void_run(slot))
    }

    /// The helper's work. It lasts until the slot has ended, or until a little after a SIGTERM. A jobserver stays, since
    /// its build would go on with one job.
    fn keep_slot(gate: &Gate<System>, slot: SlotId, mut share: Option<&mut ShareKeeper<'_>>) {
        let (host, mut deadline) = (gate.host(), None);
        let interruption =
            share.as_ref().is_none_or(|it| !it.has_jobserver()).then(Interruption::catch_termination);
        share.iter().for_each(|share| share.start_in_helper());
        host.keep(|| {
            // There is no stream left to say them on.
            gate.take_log_records();
            let (next_look, now) = (share.as_mut().map_or(Duration::MAX, |it| it.look()), host.instant());
            deadline =
                deadline.or(interruption.as_ref().filter(|it| it.has_come()).map(|_| now + AFTER_SIGTERM));
            let left = deadline.map_or(next_look, |deadline| deadline.since(now));
            Some(left).filter(|left| !left.is_zero() && !gate.is_closed())
        });
        share.into_iter().for_each(ShareKeeper::finish);
        if !gate.is_closed() {
            gate.leave_program(slot);
        }
    }
}

#[cfg(windows)]
mod windows {
    use std::process::Child;
    use std::time::Duration;

    use spawngate::{Blocking, Tie};
    use spawngate_system::Launcher;

    use super::{Granted, Program};
    use crate::exit::{CommandError, FAILED};
    use crate::output;

    /// The keeper hears of the program's end, but not while the program's group keeps the slot.
    const LOOK_FOR_EXIT: Duration = Duration::from_millis(250);

    pub fn replace_self(launcher: &Launcher, program: &Program<'_>) -> Result<i32, CommandError> {
        start(launcher, program).map(exit_code)
    }

    pub fn run_in_slot(
        launcher: &Launcher,
        granted: &Granted<'_>,
        program: &Program<'_>,
    ) -> Result<i32, CommandError> {
        let Granted { gate, slot, weight, build, follows_group } = *granted;
        let mut words = program.words.to_vec();
        let told = build.map(|build| build.tell(&mut words, weight)).unwrap_or_default();
        let variables = [told, program.variables.clone()].concat();
        let mut child = start(launcher, &Program { file: program.file, words: &words, variables })?;
        gate.tie(&Blocking, slot, child.id(), Tie { group: follows_group, ..Tie::default() })?;
        gate.host().keep(|| {
            output::warn(gate.take_log_records());
            matches!(child.try_wait(), Ok(None)).then_some(LOOK_FOR_EXIT)
        });
        Ok(exit_code(child))
    }

    fn start(launcher: &Launcher, program: &Program<'_>) -> Result<Child, CommandError> {
        let started = launcher.spawn(program.file, program.words, &program.variables);
        started.map_err(|error| CommandError::cannot_start(program.file, &error))
    }

    fn exit_code(mut child: Child) -> i32 {
        child.wait().ok().and_then(|status| status.code()).unwrap_or(FAILED)
    }
}
