//! Running a program in this command's place. Returns its exit code, where there is anyone left to give it to.

use std::ffi::OsString;

use spawngate::{Gate, SlotId};
use spawngate_system::{Launcher, System};

use crate::exit::CommandError;

#[cfg(unix)]
pub use self::unix::{replace_self, run_in_slot};
#[cfg(windows)]
pub use self::windows::{replace_self, run_in_slot};

pub struct Program<'a> {
    pub words: &'a [OsString],
    pub variables: Vec<(&'static str, OsString)>,
    pub follows_group: bool,
}

#[cfg(unix)]
mod unix {
    use std::time::Duration;

    use spawngate_system::{Clock, Interruption, leave_helper};

    use super::{CommandError, Gate, Launcher, OsString, Program, SlotId, System};
    use crate::output;

    /// A service manager sends SIGTERM to the program and its helper together, and most programs end within this long.
    const AFTER_SIGTERM: Duration = Duration::from_secs(1);

    pub fn replace_self(launcher: &Launcher, words: &[OsString]) -> Result<i32, CommandError> {
        Err(CommandError::cannot_start(&words[0], &launcher.exec(words, &[])))
    }

    /// The slot is in the ledger under this pid before the program is, so no instant leaves the program uncounted.
    pub fn run_in_slot(
        launcher: &Launcher,
        gate: &Gate<System>,
        slot: SlotId,
        program: &Program<'_>,
    ) -> Result<i32, CommandError> {
        let failure = |error| CommandError::cannot_start(&program.words[0], &error);
        let group = program.follows_group.then(|| launcher.lead_group()).transpose().map_err(failure)?;
        gate.become_program(slot, group);
        output::warn(gate.take_log_records());
        if let Err(error) = leave_helper(|| keep_slot(gate, slot)) {
            output::complain(&format!(
                "cannot start its helper, so other pid namespaces will not count it: {error}"
            ));
        }
        Err(failure(launcher.exec(program.words, &program.variables)))
    }

    /// The helper's work. It lasts until the slot has ended, or until a little after a SIGTERM.
    fn keep_slot(gate: &Gate<System>, slot: SlotId) {
        let (host, interruption, mut deadline) = (gate.host(), Interruption::catch_termination(), None);
        host.keep(|| {
            // There is no stream left to say them on.
            gate.take_log_records();
            let now = host.instant();
            deadline = deadline.or(interruption.has_come().then(|| now + AFTER_SIGTERM));
            let left = deadline.map_or(Duration::MAX, |deadline| deadline.since(now));
            Some(left).filter(|left| !left.is_zero() && !gate.is_closed())
        });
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

    use super::{CommandError, Gate, Launcher, OsString, Program, SlotId, System};
    use crate::exit::FAILED;
    use crate::output;

    /// The keeper hears of the program's end, but not while the program's group keeps the slot.
    const LOOK_FOR_EXIT: Duration = Duration::from_millis(250);

    pub fn replace_self(launcher: &Launcher, words: &[OsString]) -> Result<i32, CommandError> {
        launcher
            .spawn(words, &[])
            .map(exit_code)
            .map_err(|error| CommandError::cannot_start(&words[0], &error))
    }

    pub fn run_in_slot(
        launcher: &Launcher,
        gate: &Gate<System>,
        slot: SlotId,
        program: &Program<'_>,
    ) -> Result<i32, CommandError> {
        let started = launcher.spawn(program.words, &program.variables);
        let mut child = started.map_err(|error| CommandError::cannot_start(&program.words[0], &error))?;
        gate.tie(&Blocking, slot, child.id(), Tie { group: program.follows_group, ..Tie::default() })?;
        gate.host().keep(|| {
            output::warn(gate.take_log_records());
            matches!(child.try_wait(), Ok(None)).then_some(LOOK_FOR_EXIT)
        });
        Ok(exit_code(child))
    }

    fn exit_code(mut child: Child) -> i32 {
        child.wait().ok().and_then(|status| status.code()).unwrap_or(FAILED)
    }
}
